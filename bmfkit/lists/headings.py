"""Which of a table's columns holds the name, and which the parts of the address, by their usual headings."""

import re
from collections.abc import Collection, Sequence
from functools import cache
from itertools import takewhile

import polars as pl

from bmfkit.core.errors import UsageError, unknown_value
from bmfkit.core.layout import EIN_CELL
from bmfkit.core.wording import listed
from bmfkit.formats.header import BYTE_ORDER_MARK, normal_name
from bmfkit.formats.tables import TableMismatch
from bmfkit.lookups import bundled
from bmfkit.query.filters import normal_eins

FIRST_ADDED = MATCH, STANDING = "bmf_match", "bmf_standing"
ROLES = {"ein": "EIN", "name": "name", "street": "street", "city": "city", "state": "state", "zip": "ZIP"}
WORDS: dict[str, str] = dict(bundled("list_heading").rows())
NAME_MARKS = ("legal", "owner", "name")  # surest first: a bare "Name" may be a person's
#: For a heading as `normal_name` spells it.
NAME_HEADING = "^(?:(?:{})[^A-Z0-9]*)+$".format(
    "|".join(
        word for word, role in WORDS.items() if role in NAME_MARKS or word in ("OF", "NON", "FULL", "DISPLAY", "TO")
    )
)


def their_own(columns: Sequence[str]) -> list[str]:
    """Those before any that an earlier run added."""
    return list(takewhile(lambda name: name not in FIRST_ADDED, columns)) or list(columns)


def named_column(table: pl.DataFrame, name: str) -> str:
    fits = (
        [name] if name in table.columns else [each for each in table.columns if normal_name(each) == normal_name(name)]
    )
    if len(fits) != 1:
        raise TableMismatch(f"no column {name}", unknown_value("column", name, table.columns))
    return fits[0]


@cache
def _marks(heading: str) -> set[str | None]:
    """What each word stands for. A word that is not listed, like CONTACT or EMAIL, makes it something else."""
    text = re.sub(r"['\u2019]s\b|\(required\)", "", re.sub(BYTE_ORDER_MARK, "", heading), flags=re.IGNORECASE)
    words = re.findall("[A-Z0-9]+", re.sub("([a-z])([A-Z])", r"\1 \2", text).upper())
    return {WORDS.get(word) or ("name" if re.fullmatch(NAME_HEADING, word) else None) for word in words}


def role_of(heading: str) -> str | None:
    marks = _marks(heading)
    roles = [role for role in ("city", "state", "zip", "street") if role in marks]
    return (
        None if None in marks or "?" in heading else roles[0] if roles else "name" if marks & set(NAME_MARKS) else None
    )


def column_for(table: pl.DataFrame, role: str, name: str | None, needed: Collection[str]) -> str:
    """The column `name`, or the one whose heading fits the role. Raises NoFit if there is none."""
    if name is not None:
        return named_column(table, name)
    fits = [heading for heading in their_own(table.columns) if role_of(heading) == role]
    if role == "name":
        fits = [heading for heading in fits if _has_words(table[heading])]
        surest = next((mark for mark in NAME_MARKS if any(mark in _marks(heading) for heading in fits)), None)
        fits = [heading for heading in fits if surest in _marks(heading)]
    advice = f"Give the column with --{role} ({role}=)."
    if not fits:
        raise TableMismatch(
            f"no {role} column", UsageError(f"None of {listed(table.columns)} looks like the {role}. {advice}")
        )
    if len(fits) > 1 and role in needed:
        raise UsageError(f"{listed(fits).replace(', ', ' and ')} could each be the {role}. {advice}")
    return fits[0]


def _has_words(column: pl.Series) -> bool:
    """A column called Vendor may hold only their numbers."""
    filled = column.drop_nulls().head(1000)
    is_text = filled.dtype in (pl.String, pl.Categorical, pl.Enum)
    return filled.is_empty() or (is_text and filled.cast(pl.String).str.contains(r"^[^0-9]*\p{L}|\p{L}{2}").any())


EIN_HEADING = re.compile(
    "(?:^|[^A-Z])(?:F?EINS?|TIN|TAX_?ID|TAX_IDENTIFICATION_NUMBER|EMPLOYER_ID(?:ENTIFICATION_NUMBER)?)(?:[^A-Z]|$)"
)


MATCHED_EIN = "bmf_ein"


def ein_column(table: pl.DataFrame, on: str | None = None) -> str:
    """The column `on`; or the one that is named like an EIN, or else full of them. Raises NoFit if there is none."""
    if on is not None:
        return named_column(table, on)
    if any(EIN_CELL.fullmatch(name) for name in table.columns):
        error = UsageError("The table's first row holds an EIN, so it has no header. Add one, such as `ein`.")
        raise TableMismatch("no header", error)
    theirs = their_own(table.columns)
    fits = [name for name in theirs if EIN_HEADING.search(normal_name(name))]
    fits = fits or [name for name in table.columns if name == MATCHED_EIN]
    if not (fits := fits or [name for name in theirs if not role_of(name) and _is_full_of_eins(table[name])]):
        error = UsageError(f"None of {listed(table.columns)} looks like an EIN. Name the column with --on (on=).")
        raise TableMismatch("no EIN column", error)
    # One that has every EIN of the others will do, as where a table has two spellings, or "EIN checked?" beside it.
    eins = {name: normal_eins(table[name]) for name in fits} if len(fits) > 1 else {}
    for name in fits:
        if all((other.is_null() | other.eq_missing(eins[name])).all() for other in eins.values()):
            return name
    raise UsageError(f"{listed(fits).replace(', ', ' and ')} could each be the EIN. Name the column with --on (on=).")


def earlier_matches(table: pl.DataFrame) -> pl.DataFrame:
    """For each row, whether `match` has `seen` it, its `ein` as a person left it, and whether that `was_offered`.

    The first match that saw a row counts, since that is the one which a person reviewed.
    """
    found = pl.DataFrame(schema={"ein": pl.String}).clear(table.height).with_columns(seen=False, was_offered=False)
    for suffix in (
        name.removeprefix("bmf_reason") for name in table.columns if re.fullmatch("bmf_reason(_bmf)*", name)
    ):
        if MATCHED_EIN + suffix in table:
            eins, offers = (
                normal_eins(table[MATCHED_EIN + suffix]),
                table.get_column(f"bmf_candidates{suffix}", default=None),
            )
            offers = pl.Series(
                [str(each) for each in ([""] * table.height if offers is None else offers.to_list())], dtype=pl.String
            )
            was_offered = pl.lit(offers).str.contains(pl.lit(eins), literal=True).fill_null(False)
            found = found.select(
                ein=pl.when("seen").then("ein").otherwise(eins),
                seen=pl.col("seen") | table[f"bmf_reason{suffix}"].is_not_null() | eins.is_not_null(),
                was_offered=pl.when("seen").then("was_offered").otherwise(was_offered),
            )
    return found


def _is_full_of_eins(column: pl.Series) -> bool:
    if column.dtype.is_temporal() or column.dtype == pl.Binary:
        return False
    eins = normal_eins(column.drop_nulls().head(1000))
    return eins.str.contains("^(?:0[1-9]|[1-9])").sum() > 0.7 * len(eins)  # no real EIN starts 00, but small numbers do
