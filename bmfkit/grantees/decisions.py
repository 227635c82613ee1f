"""A person's decisions about grantees that bmfkit cannot clear alone: reading them, and finding each row's."""

import datetime as dt
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from bmfkit.core.arguments import option
from bmfkit.core.errors import UsageError, warn
from bmfkit.core.files import sha256
from bmfkit.core.wording import clipped, counted
from bmfkit.formats.cells import column_as_text
from bmfkit.formats.csv_reader import EmptyTable
from bmfkit.formats.header import HeaderSpec, normal_name
from bmfkit.formats.tables import open_tables
from bmfkit.lists.user_list import is_pandas
from bmfkit.matching.normalize import normalize_text, parse_addresses
from bmfkit.query.records import normalize_eins

CONFIRMED = "confirmed"
REJECTED = "rejected"
REQUIRED_COLUMNS = ("name", "ein", "decision")
#: `city` and `state` are optional. They tell apart rows that have the same name and no EIN.
COLUMNS = (*REQUIRED_COLUMNS, "decided_by", "decided_on", "expires", "note", "city", "state")
DATE_FORMATS = (
    "%Y-%m-%d",
    "%m/%d/%y",
    "%m/%d/%Y",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%B %d, %Y",
    "%b %d, %Y",
    "%d %B %Y",
    "%Y%m%d",
)


@dataclass(frozen=True)
class Decisions:
    table: pl.DataFrame  # COLUMNS, with the latest decision for each name, EIN and place
    origin: str | None = None  # where they came from, for the record

    @classmethod
    def read(cls, source: Any) -> "Decisions":
        """Read a frame, a list of dicts, or a file. None gives no decisions."""
        if source is None:
            return cls(_parse(pl.DataFrame(schema=dict.fromkeys(COLUMNS, pl.String))))
        if isinstance(source, str | PathLike):
            path = Path(source).expanduser()
            tables = _read_file(path)
            origin = f"{path.name}, SHA-256 {sha256(path)}"
        else:
            tables = [_to_polars(source)]
            origin = "a table in memory"
        tables = [table.rename({name: normal_name(name).lower() for name in table.columns}) for table in tables]
        tables = [table for table in tables if set(REQUIRED_COLUMNS) <= set(table.columns)]
        if not tables:
            raise UsageError(
                f"{option('decisions')} needs a table with the columns name, ein and decision, "
                "or a workbook that `check` wrote."
            )
        return cls(_parse(pl.concat(_as_text(table) for table in tables)), origin)

    def supply_eins(self, rows: pl.DataFrame) -> pl.Series:
        """Return the EIN that a person has confirmed for each row that has a name but no EIN of its own."""
        has_no_ein = pl.col("given_ein").is_null()
        towns = pl.struct("city", "state").n_unique().over("key")
        unnamed = rows.filter(has_no_ein).with_columns(key=_name_key()).with_columns(has_namesakes=towns > 1)
        pairs = self._pair_with(unnamed.drop_nulls("key"), ["key"]).filter(~pl.col("is_expired"), decision=CONFIRMED)
        # If the list has one name in several towns, a decision without a town could be about any of them.
        is_specific = pl.coalesce("decided_city", "decided_state").is_not_null()
        pairs = pairs.filter(~pl.col("has_namesakes") | is_specific | (pl.col("decided_ein") == pl.col("best_ein")))
        eins = pairs.select("row", "decided_ein").unique().unique("row", keep="none")
        return rows.select("row").join(eins, "row", "left", maintain_order="left")["decided_ein"]

    def apply(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add the decision about each row's name and EIN, and the flags `is_confirmed` and `is_rejected`."""
        keyed = rows.with_columns(key=_name_key(), decided_ein=pl.coalesce("ein", "best_ein"))
        exact = self._pair_with(keyed, ["key", "decided_ein"])
        without_ein = self._pair_with(
            keyed.filter(pl.col("ein").is_null()).with_columns(decided_ein=None), ["key", "decided_ein"]
        )
        pairs = pl.concat([without_ein, exact], how="vertical_relaxed").sort("order").unique("row", keep="last")
        details = pairs.select("row", "decision", "decided_by", "decided_on", "expires", "note", "is_expired")
        decision = pl.when(~pl.col("is_expired")).then("decision")
        return rows.join(details, "row", "left", maintain_order="left").with_columns(
            is_confirmed=decision.eq_missing(CONFIRMED) & pl.col("ein").is_not_null(),
            is_rejected=decision.eq_missing(REJECTED),
        )

    def _pair_with(self, rows: pl.DataFrame, on: list[str]) -> pl.DataFrame:
        places = parse_addresses(self.table.select("city", "state"))
        decisions = self.table.with_row_index("order").select(
            pl.exclude("name", "ein", "city", "state"),
            key=_name_key(),
            decided_ein="ein",
            decided_city=places["city"],
            decided_state=places["state"],
        )
        pairs = rows.cast(dict.fromkeys(on, pl.String)).join(decisions, on, nulls_equal=True)
        is_elsewhere = (pl.col("city") != pl.col("decided_city")) | (pl.col("state") != pl.col("decided_state"))
        pairs = pairs.remove(pl.col("given_ein").is_null() & is_elsewhere)
        return pairs.with_columns(is_expired=(pl.col("expires") < pl.col("day")).fill_null(False))


def _name_key() -> pl.Expr:
    """A decision is about a name as it was typed, apart from case and punctuation. "X LLC" is not "X"."""
    return normalize_text(pl.col("name")).replace("", None)


def _to_polars(source: Any) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source.lazy().collect()
    if is_pandas(source):
        source = source.astype(str).mask(source.isna(), "").to_dict("list")
    return pl.DataFrame(source, strict=False, infer_schema_length=None)


def _read_file(path: Path) -> list[pl.DataFrame]:
    header = HeaderSpec({name.upper() for name in COLUMNS})
    tables = []
    with open_tables(path) as (locations, read):
        for location in locations:
            with suppress(EmptyTable):
                tables.append(read(location, header).rows)
    return tables


def _as_text(table: pl.DataFrame) -> pl.DataFrame:
    blank = pl.repeat(None, table.height, dtype=pl.String, eager=True)
    text = pl.DataFrame({name: column_as_text(table.get_column(name, default=blank)) for name in COLUMNS})
    return text.select(pl.all().str.strip_chars().replace("", None))


def _parse(text: pl.DataFrame) -> pl.DataFrame:
    """Convert the cells, refusing any that could make a decision apply more widely than was meant."""
    text = text.drop_nulls("decision")  # a line of a review sheet that nobody has filled in yet
    table = text.with_columns(
        ein=normalize_eins(text["ein"]),
        decision=pl.col("decision")
        .str.to_lowercase()
        .replace_strict({CONFIRMED: CONFIRMED, REJECTED: REJECTED}, default=None, return_dtype=pl.String),
        decided_on=parse_dates(text["decided_on"]),
        expires=parse_dates(text["expires"]),
    )
    expected = {
        "decision": f"{CONFIRMED} or {REJECTED}",
        "ein": "an EIN like 04-2104327",
        "decided_on": "a date like 2026-04-30",
        "expires": "a date like 2026-04-30",
    }
    for column, form in expected.items():
        if (unreadable := text.filter(text[column].is_not_null() & table[column].is_null())).height:
            row = unreadable.row(0, named=True)
            subject = clipped(row["name"] or row["ein"] or "a grantee")
            raise UsageError(f"The decision about {subject} has {clipped(row[column])!r} under {column}. Write {form}.")
    lacks_ein = (pl.col("decision") == CONFIRMED) & pl.col("ein").is_null()
    if (unusable := table.filter(lacks_ein)).height:
        warn(
            f"Ignored {counted(unusable.height, 'confirmation')} with no EIN, such as that of {unusable['name'][0]}. "
            "Without an EIN, a revocation cannot be ruled out."
        )
    # An undated decision counts as the latest, so that an undated rejection is never overruled.
    table = table.remove(lacks_ein).sort(pl.col("decided_on").fill_null(dt.date.max), maintain_order=True)
    return table.filter(pl.struct(_name_key(), "ein", "city", "state").is_last_distinct())


def parse_dates(cells: pl.Series) -> pl.Series:
    """Read dates as spreadsheets and grants systems write them, month first. Any other value becomes null."""
    text = column_as_text(cells).str.strip_chars().str.replace(r"[ T][0-9]{1,2}:[0-9]{2}.*", "")
    day_first = text.filter(text.str.contains(r"^(?:1[3-9]|[23][0-9])/[0-9]{1,2}/"))
    if len(day_first):
        raise UsageError(
            f"The date {day_first[0]} has the day first, so a date like 03/04/2026 beside it would be misread. "
            "Write the dates like 2026-04-30."
        )
    attempts = [pl.first().str.to_date(form, strict=False) for form in DATE_FORMATS]
    plausible = [pl.when(date.dt.year().is_between(1900, 9999)).then(date) for date in attempts]
    return text.to_frame().select(pl.coalesce(plausible)).to_series()
