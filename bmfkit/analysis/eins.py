"""EINs as people give them."""

import re
from collections.abc import Sequence

import polars as pl

from bmfkit.analysis.headings import named_column, role_of, their_own
from bmfkit.errors import UsageError
from bmfkit.layout import EIN_CELL
from bmfkit.tables.choosing import NoFit
from bmfkit.tables.headers import normal_name
from bmfkit.transforms.identity.identifiers import formatted_ein
from bmfkit.transforms.numbers import restored
from bmfkit.wording import clipped, listed

EIN_HEADING = re.compile(
    "(?:^|[^A-Z])(?:F?EINS?|TIN|TAX_?ID|TAX_IDENTIFICATION_NUMBER|EMPLOYER_ID(?:ENTIFICATION_NUMBER)?)(?:[^A-Z]|$)"
)
MATCHED_EIN = "bmf_ein"
LARGEST_EXACT_FLOAT32 = 2**24


def normal_eins(values: pl.Series) -> pl.Series:
    """04-2104327 for each value of any type or spelling; null for one that is not an EIN."""
    if values.dtype == pl.Float32:  # too few digits: what looks like an EIN is its neighbour
        values = values.cast(pl.Float64).set(values.abs().fill_null(0) > LARGEST_EXACT_FLOAT32, None)
    if values.dtype == pl.Object or values.dtype.is_nested() or values.dtype in (pl.Duration, pl.Binary):
        values = pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
    raw = values.alias("EIN").to_frame().lazy().select(restored("EIN").alias("ein"))
    return raw.select(formatted_ein(pl.col("ein"))).collect().to_series()


def parse_eins(values: Sequence[object]) -> list[str]:
    eins = normal_eins(pl.Series([str(value) for value in values], dtype=pl.String))
    if eins.has_nulls():
        first = clipped(repr(values[eins.is_null().arg_true()[0]]))
        raise UsageError(f"{first} is not an EIN. Write it like 04-2104327 or 042104327.")
    return eins.to_list()


def ein_column(table: pl.DataFrame, on: str | None = None) -> str:
    """The column `on`; or the one that is named like an EIN, or else full of them. Raises NoFit if there is none."""
    if on is not None:
        return named_column(table, on)
    if any(EIN_CELL.fullmatch(name) for name in table.columns):
        error = UsageError("The table's first row holds an EIN, so it has no header. Add one, such as `ein`.")
        raise NoFit("no header", error)
    theirs = their_own(table.columns)
    fits = [name for name in theirs if EIN_HEADING.search(normal_name(name))]
    fits = fits or [name for name in table.columns if name == MATCHED_EIN]
    if not (fits := fits or [name for name in theirs if not role_of(name) and _is_full_of_eins(table[name])]):
        error = UsageError(f"None of {listed(table.columns)} looks like an EIN. Name the column with --on (on=).")
        raise NoFit("no EIN column", error)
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
