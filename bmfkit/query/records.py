"""Organizations' rows, by EIN."""

import datetime as dt
from collections.abc import Sequence

import polars as pl

from bmfkit.query.fields import COMPUTED, Names, select
from bmfkit.query.geography import PLACE_COLUMNS
from bmfkit.transforms.recipe import Frame
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace

# What the revocation list says of some EINs.


REVOKED = {
    "ein": pl.String(),
    "org_name": pl.String(),
    "dba_name": pl.String(),
    "city": pl.String(),
    "state": pl.String(),
    "revocation_date": pl.Date(),
    "effective_date": pl.Date(),
    "posting_date": pl.Date(),
    "reinstatement_date": pl.Date(),
    "is_reinstated": pl.Boolean(),
}


def revocations_of(
    workspace: Workspace, revocations: Manifest | None, eins: pl.Series, day: dt.date | None = None
) -> pl.DataFrame:
    """Each EIN's rows by date, which is not their order in the file. One whose date is unreadable counts as latest.

    Of a list from after `day`, only what had been posted by then.
    """
    if not revocations:
        return pl.DataFrame(schema=REVOKED)
    rows = catalog.scan_processed(workspace, revocations).filter(pl.col("ein").is_in(eins.drop_nulls().implode()))
    if day and catalog.parse_date(revocations.release_date) > day:
        rows = rows.remove(pl.col("posting_date") > day)
    rows = rows.with_columns(pl.col("is_reinstated") & (pl.col("reinstatement_date") <= dt.date.today()))
    order = ("ein", "revocation_date", "posting_date", "is_reinstated")
    return rows.select(*REVOKED).sort(order, nulls_last=True).collect()


def latest_revocations(
    workspace: Workspace, revocations: Manifest | None, eins: pl.Series, day: dt.date | None = None
) -> pl.DataFrame:
    return revocations_of(workspace, revocations, eins, day).unique("ein", keep="last", maintain_order=True)


def is_recognized_again() -> pl.Expr:
    """A ruling in a later month than the revocation makes that history."""
    return (pl.col("ruling_date") > pl.col("effective_date")).fill_null(False)


def is_open() -> pl.Expr:
    """For an EIN's latest revocation, beside its BMF `ruling_date`. False without one."""
    return (~pl.col("is_reinstated") & ~is_recognized_again()).fill_null(False)


def in_words(date: pl.Expr) -> pl.Expr:
    return date.dt.strftime("%-d %B %Y").fill_null("an unknown date")


def revocation_story() -> pl.Expr:
    """For a revocation, beside its BMF `ruling_date`. Null without one."""
    dates = [in_words(pl.col(name)) for name in ("effective_date", "posting_date", "reinstatement_date")]
    since = (
        pl.when("is_reinstated")
        .then(pl.format("and reinstated as of {}", dates[2]))
        .when(is_recognized_again())
        .then(pl.format("and recognized again in {}", pl.col("ruling_date").dt.strftime("%B %Y")))
        .when(pl.col("reinstatement_date").is_not_null())
        .then(pl.format("with a reinstatement dated {}, which does not count", dates[2]))
        .when(~pl.col("is_reinstated"))
        .then(pl.lit("and not reinstated"))
    )
    return pl.format("revoked as of {} (posted {}), {}", dates[0], dates[1], since)


DATES = ("bmf_vintage", "bmf_release_date")


def first_row_per_ein(table: Frame) -> Frame:
    """Keep the first row of each EIN, in the table's order, and drop the rows that have no EIN.

    A month can list an EIN twice. Every answer that needs one row for each organization uses the first row.
    """
    return table.filter(pl.col("ein").is_first_distinct(), pl.col("ein").is_not_null())


def months_searched(workspace: Workspace, manifest: Manifest, last_known: bool) -> Sequence[Manifest]:
    """This vintage, and with `last_known` those before it, newest first."""
    history = catalog.history(workspace) if last_known else []
    return [manifest, *(each for each in reversed(history) if each.order < manifest.order)]


def find_records(
    workspace: Workspace, manifest: Manifest, eins: pl.Series, columns: Names, last_known: bool
) -> pl.DataFrame:
    """The first row for each EIN that is found, under `_ein`, with the vintage that it was found in."""
    wanted, found = eins.drop_nulls().unique(), []
    asked = select(catalog.scan_processed(workspace, manifest), columns).collect_schema()
    for each in months_searched(workspace, manifest, last_known):
        table = catalog.scan_processed(workspace, each)
        names = [name for name in asked if name in (*table.collect_schema(), *PLACE_COLUMNS, *COMPUTED)]
        matching = table.filter(pl.col("ein").is_in(wanted.implode())).with_columns(_ein="ein")
        rows = select(matching, [*names, "_ein"]).collect()
        dated = {
            "bmf_vintage": pl.lit(each.vintage),
            "bmf_release_date": pl.lit(dt.date.fromisoformat(each.release_date)),
        }
        found.append(rows.filter(pl.col("_ein").is_first_distinct()).with_columns(**dated))
        if (wanted := wanted.filter(~wanted.is_in(rows["_ein"].implode()))).is_empty():
            break
    return pl.concat(found, how="diagonal_relaxed")


def records_beside(
    workspace: Workspace, manifest: Manifest, eins: pl.Series, columns: Names, last_known: bool
) -> pl.DataFrame:
    """A row for each of `eins`, in their order. It is null but for `_ein` if that is not found."""
    records = find_records(workspace, manifest, eins, columns, last_known)
    return eins.alias("_ein").to_frame().join(records, on="_ein", how="left", maintain_order="left")
