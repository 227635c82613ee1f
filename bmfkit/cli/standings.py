"""A check, for a person at a terminal: the counts, then the rows that need one."""

import textwrap
from typing import Any

import polars as pl

from bmfkit.cli.printing import CITED, added, printable, tally
from bmfkit.standing.checking import PREVIOUS
from bmfkit.standing.rules import GOOD, NOT_DEDUCTIBLE, NOT_LISTED, REVIEW, REVOKED, UNKNOWN
from bmfkit.standing.verdicts import ADDED
from bmfkit.wording import clipped, counted

MOST_SHOWN = 20
URGENCY = (REVOKED, NOT_DEDUCTIBLE, NOT_LISTED, REVIEW, UNKNOWN, GOOD)


def print_standings(table: pl.DataFrame, *, are_all_shown: bool) -> None:
    columns = [added(table, name).alias(name) for name in (*ADDED, *PREVIOUS.values())]
    rows = pl.DataFrame([each for each in columns if len(each) == table.height]).with_columns(label=_labels(table))
    if rows.height != 1:
        print(f"{counted(rows.height, 'row')}: {tally(rows['bmf_standing'])}\n")
    if not are_all_shown:
        needs_a_person = (pl.col("bmf_standing") != GOOD) & (pl.col("bmf_reasons").list.first() != "lists_not_current")
        needs_a_person |= (
            pl.col("bmf_reasons").list.eval(pl.element().is_in(["revocation_due", "classes_differ"])).list.any()
        )
        rows = rows.filter(needs_a_person).sort(pl.col("bmf_standing").cast(pl.Enum(URGENCY)), maintain_order=True)
    for row in rows.head(rows.height if are_all_shown else MOST_SHOWN).iter_rows(named=True):
        print(printable(_card(row, is_whole=are_all_shown)), end="\n\n")
    if not are_all_shown and rows.height > MOST_SHOWN:
        print(f"And {rows.height - MOST_SHOWN:,} more that need a person. --output or --format csv gives every row.")
    print(*CITED, sep="\n")


def _labels(table: pl.DataFrame) -> pl.Expr:
    """The first of the user's own cells, by which they know a row."""
    theirs = [at for at, name in enumerate(table.columns) if not name.startswith("bmf_")][:3]
    cells = [table.to_series(at) for at in theirs if not table.dtypes[at].is_nested() and table.dtypes[at] != pl.Binary]
    return pl.concat_str(pl.lit(None, pl.String), *map(pl.lit, cells), separator=" | ", ignore_nulls=True)


def _card(row: dict[str, Any], *, is_whole: bool) -> str:
    was, now = row.get("bmf_previous_standing"), row["bmf_standing"]
    was_class, now_class = row.get("bmf_previous_class"), row["bmf_grantee_class"]
    standing = now if was in (None, now) else f"{now} (was {was})"
    details = {
        "Your row": row["label"] != row["bmf_checked_ein"] and clipped(row["label"], 100),
        "Class": (is_whole and now_class),
        "Class before": was and was_class != now_class and was_class,
        "A private foundation": is_whole and row["bmf_foundation_giving"],
        "A donor-advised fund": is_whole and row["bmf_daf_giving"],
    }
    lines = [row["bmf_explanation"], *(f"{label}: {text}" for label, text in details.items() if text)]
    heading = "  ".join(filter(None, (standing, row["bmf_checked_ein"], row["bmf_checked_name"])))
    indented = (
        textwrap.fill(line, 116, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False) for line in lines
    )
    return "\n".join([heading, *indented])
