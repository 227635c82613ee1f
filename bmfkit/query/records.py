"""Parsing EINs, and finding their rows in the BMF and in the revocation list."""

import datetime as dt
from collections.abc import Sequence

import polars as pl

from bmfkit.core.errors import UsageError
from bmfkit.core.wording import clipped
from bmfkit.query.fields import OWN_RULING_DATE, UNSTORED, Names, select
from bmfkit.query.filter_spec import LARGEST_EXACT_FLOAT32
from bmfkit.transforms.identity.identifiers import formatted_ein
from bmfkit.transforms.numbers import restored
from bmfkit.transforms.recipe import Frame
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace

#: The columns that say which vintage a record was found in.
VINTAGE_COLUMNS = ("bmf_vintage", "bmf_release_date")
#: The BMF's columns that say whether a revoked organization has a newer ruling of its own.
RULING_COLUMNS = {"ruling_date": pl.Date(), "affiliation_code": pl.Int32()}
REVOCATION_SCHEMA = {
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


def normalize_eins(values: pl.Series) -> pl.Series:
    """Format EINs of any type or spelling like 04-2104327. A value that is not an EIN becomes null."""
    if values.dtype == pl.Float32:
        is_rounded = values.abs().fill_null(0) > LARGEST_EXACT_FLOAT32
        values = values.cast(pl.Float64).set(is_rounded, None)
    if values.dtype in (pl.Object, pl.Duration, pl.Binary) or values.dtype.is_nested():  # these do not cast to text
        values = pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
    digits = values.alias("EIN").to_frame().lazy().select(restored("EIN").alias("ein"))
    return digits.select(formatted_ein(pl.col("ein"))).collect().to_series()


def parse_eins(values: Sequence[object]) -> list[str]:
    """Format EINs like 04-2104327. A value that is not an EIN is an error."""
    eins = normalize_eins(pl.Series([str(value) for value in values], dtype=pl.String))
    if eins.has_nulls():
        first_invalid = values[eins.is_null().arg_true()[0]]
        raise UsageError(f"{clipped(repr(first_invalid))} is not an EIN. Write it like 04-2104327 or 042104327.")
    return eins.to_list()


# Records in the BMF


def first_row_per_ein(table: Frame) -> Frame:
    """Keep the first row of each EIN, in the table's order, and drop the rows that have no EIN.

    A month can list an EIN twice. Every query that needs one row for each organization uses the first row.
    """
    return table.filter(pl.col("ein").is_first_distinct(), pl.col("ein").is_not_null())


def months_searched(workspace: Workspace, manifest: Manifest, last_known: bool) -> Sequence[Manifest]:
    """Return this vintage and, with `last_known`, the earlier vintages, newest first."""
    if not last_known:
        return [manifest]
    earlier = [each for each in catalog.history(workspace) if each.order < manifest.order]
    return [manifest, *reversed(earlier)]


def find_records(
    workspace: Workspace, manifest: Manifest, eins: pl.Series, columns: Names, last_known: bool
) -> pl.DataFrame:
    """Return the newest record of each EIN that is found, with the EIN in `_ein` and the vintage in `DATES`."""
    requested = select(catalog.scan_processed(workspace, manifest), columns, manifest).collect_schema()
    remaining = eins.drop_nulls().unique()
    found = []
    for month in months_searched(workspace, manifest, last_known):
        table = catalog.scan_processed(workspace, month)
        available = {*table.collect_schema(), *UNSTORED}  # an earlier vintage may lack a column
        names = [name for name in requested if name in available]
        matching = table.filter(pl.col("ein").is_in(remaining.implode()))
        rows = first_row_per_ein(select(matching, [*names, "ein"], month).collect())
        rows = rows.select(
            *names,
            _ein="ein",
            bmf_vintage=pl.lit(month.vintage),
            bmf_release_date=pl.lit(dt.date.fromisoformat(month.release_date)),
        )
        found.append(rows)
        remaining = remaining.filter(~remaining.is_in(rows["_ein"].implode()))
        if remaining.is_empty():
            break
    return pl.concat(found, how="diagonal_relaxed")


def records_in_order(
    workspace: Workspace, manifest: Manifest, eins: pl.Series, columns: Names, last_known: bool
) -> pl.DataFrame:
    """Return a record for each of `eins`, in their order. For an EIN that is not found, only `_ein` is filled."""
    records = find_records(workspace, manifest, eins, columns, last_known)
    return eins.alias("_ein").to_frame().join(records, on="_ein", how="left", maintain_order="left")


# Rows of the revocation list


def revocations_of(
    workspace: Workspace, revocations: Manifest | None, eins: pl.Series, day: dt.date | None = None
) -> pl.DataFrame:
    """Return each EIN's revocations in date order, which the file is not in. An unreadable date sorts last.

    If the list was released after `day`, return only the revocations that had been posted by that day.
    """
    if not revocations:
        return pl.DataFrame(schema=REVOCATION_SCHEMA)
    rows = catalog.scan_processed(workspace, revocations).filter(pl.col("ein").is_in(eins.drop_nulls().implode()))
    if day and catalog.parse_date(revocations.release_date) > day:
        rows = rows.remove(pl.col("posting_date") > day)
    rows = rows.with_columns(pl.col("is_reinstated") & (pl.col("reinstatement_date") <= (day or dt.date.today())))
    order = ("ein", "revocation_date", "posting_date", "is_reinstated")
    return rows.select(*REVOCATION_SCHEMA).sort(order, nulls_last=True).collect()


def latest_revocations(workspace: Workspace, revocations: Manifest | None, eins: pl.Series) -> pl.DataFrame:
    """Return each EIN's latest revocation."""
    return revocations_of(workspace, revocations, eins).unique("ein", keep="last", maintain_order=True)


def revocation_stands() -> pl.Expr:
    """Say whether a revocation still stands, or False for no revocation. The frame needs RULING_COLUMNS."""
    return (~pl.col("is_reinstated") & ~_is_recognized_again()).fill_null(False)


def describe_revocation() -> pl.Expr:
    """Describe a revocation in words, or null for no revocation. The frame needs RULING_COLUMNS."""
    reinstated = date_in_words(pl.col("reinstatement_date"))
    outcome = (
        pl.when("is_reinstated")
        .then(pl.format("and reinstated as of {}", reinstated))
        .when(_is_recognized_again())
        .then(pl.format("and recognized again in {}", pl.col("ruling_date").dt.strftime("%B %Y")))
        .when(pl.col("reinstatement_date").is_not_null())
        .then(pl.format("with a reinstatement dated {}, which does not count", reinstated))
        .when(~pl.col("is_reinstated"))
        .then(pl.lit("and not reinstated"))
    )
    effective = date_in_words(pl.col("effective_date"))
    posted = date_in_words(pl.col("posting_date"))
    return pl.format("revoked as of {} (posted {}), {}", effective, posted, outcome)


def date_in_words(date: pl.Expr) -> pl.Expr:
    """Format a date like May 15, 2017."""
    return date.dt.strftime("%B %-d, %Y").fill_null("an unknown date")


def _is_recognized_again() -> pl.Expr:
    """Say whether the IRS granted the organization a new exemption in a later month than the revocation.

    A group's ruling does not count, because it says nothing about whether this subordinate was reinstated.
    """
    return (pl.col("effective_date") < OWN_RULING_DATE).fill_null(False)
