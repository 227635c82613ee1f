"""The base class of every dataset's reader, which accounts for each line of a source as either kept or excluded."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

import polars as pl

from bmfkit.core.layout import Layout
from bmfkit.core.parquet import scan_file, write_checkpoint
from bmfkit.core.unstable import stream_batches
from bmfkit.formats.csv_reader import LINE, Exclusion
from bmfkit.quality.measurements import EXAMPLES, EinRange, Finding, Reading, Row

#: The reason for excluding a row that occurs twice, as when a source has both eo_pr.csv and eo4.csv.
EXACT_REPEAT = "exact repeat"
#: A file counts as sorted if at most this share of its EINs are lower than the one before.
MAX_OUT_OF_ORDER = 0.01
#: The columns of the exclusions file.
EXCLUSIONS_SCHEMA = pl.Schema(
    {"file": pl.String, "line": pl.Int64, "reason": pl.String, "detail": pl.String, "text": pl.String}
)


@dataclass
class FileAccount:
    """What was read from one file. `lines` equals `rows` plus the lines that the reader excluded."""

    name: str
    layout: str
    fields: list[str]
    lines: int = 0
    rows: int = 0


class Reader(ABC):
    """Streams a dataset's files as batches of text columns, and accounts for every line."""

    def __init__(self, fields: Sequence[str], extras: Sequence[str] = ()) -> None:
        """`extras` are further columns to keep. They are ignored when looking for repeated rows."""
        self.fields = fields
        self.schema = pl.Schema(dict.fromkeys((*fields, *extras), pl.String))
        self.accounts: list[FileAccount] = []
        self.exclusions: list[Exclusion] = []
        self.passed_over: list[Row] = []  # the sheets, and files in a zip, that were skipped
        self._line_numbers: list[pl.DataFrame] = []

    @abstractmethod
    def batches(self) -> Iterator[pl.DataFrame]:
        """Yield the rows. Append a `FileAccount` before each file, and pass each batch through `counted`."""

    def counted(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Add a batch to the current file's account, and return it in the reader's schema.

        The batch must have its line numbers in the column `LINE`. A field that it lacks becomes null.
        """
        account = self.accounts[-1]
        account.rows += batch.height
        account.fields = [name for name in self.fields if name in batch.columns]
        self._line_numbers.append(batch.select(line=LINE, file=pl.lit(len(self.accounts) - 1, pl.UInt16)))
        missing = [pl.lit(None, pl.String).alias(name) for name in self.schema if name not in batch.columns]
        return batch.with_columns(missing).select(self.schema.names())

    def read(self) -> pl.LazyFrame:
        """Read every row into memory."""
        return pl.concat([pl.DataFrame(schema=self.schema), *self.batches()]).lazy()

    def places(self, row_numbers: pl.Series) -> pl.DataFrame:
        """Return the file and the line that each of these rows came from."""
        names = {index: account.name for index, account in enumerate(self.accounts)}
        found = pl.concat(self._line_numbers)[row_numbers]
        return found.select(pl.col("file").replace_strict(names, return_dtype=pl.String), pl.col("line").cast(pl.Int64))


def write_raw_rows(reader: Reader, path: Path) -> tuple[str, Reading, pl.DataFrame]:
    """Stream a reader's rows into a parquet file, leaving out exact repeats.

    Returns the file's checksum, the summary of what was read, and a row for each excluded line.
    """
    checksum = stream_batches(partial(write_checkpoint, path), reader.batches, reader.schema)
    exclusions = pl.DataFrame(reader.exclusions, EXCLUSIONS_SCHEMA, orient="row")
    sorted_files = _sorted_files(scan_file(path), reader.accounts)
    repeats = _exact_repeats(scan_file(path), reader.fields)
    if repeats.height:  # repeats are rare, so a second pass costs less than looking for them while streaming
        kept = scan_file(path).with_row_index("row").filter(~pl.col("row").is_in(repeats["row"].implode()))
        checksum = write_checkpoint(path, kept.drop("row"))
        detail = "an earlier row of EIN " + repeats["EIN"].fill_null("(blank)") + " is the same in every column"
        repeated_lines = reader.places(repeats["row"]).with_columns(reason=pl.lit(EXACT_REPEAT), detail=detail)
        exclusions = pl.concat([exclusions, repeated_lines], how="diagonal")
    reading = _summarize(reader, exclusions, repeats.height)
    reading["sorted_files"] = sorted_files
    reading["checksum"] = checksum
    return checksum, reading, exclusions


def _sorted_files(raw: pl.LazyFrame, accounts: Sequence[FileAccount]) -> list[EinRange]:
    """Return the range of EINs in each file that is sorted. `raw` must still have any repeated rows."""
    every_ein = raw.select(pl.col("EIN").cast(pl.Int32, strict=False)).collect().to_series()
    ranges: list[EinRange] = []
    start = 0
    for account in accounts:
        eins = every_ein.slice(start, account.rows).drop_nulls()
        start += account.rows
        if len(eins) and (eins.diff() < 0).sum() <= MAX_OUT_OF_ORDER * len(eins):
            lowest, highest = cast(tuple[int, int], (eins.min(), eins.max()))
            ranges.append({"file": account.name, "rows": len(eins), "lowest": lowest, "highest": highest})
    return ranges


def _exact_repeats(raw: pl.LazyFrame, fields: Sequence[str]) -> pl.DataFrame:
    """Return the `row` number and EIN of each row that equals an earlier row in all of these fields."""
    # Comparing whole rows is slow, and only rows that share an EIN can be equal.
    eins = raw.select(pl.col("EIN").hash()).collect().to_series()
    if eins.n_unique() == len(eins):
        return pl.DataFrame(schema={"row": pl.UInt32, "EIN": pl.String})
    shared = eins.filter(eins.is_duplicated()).unique().implode()
    candidates = raw.with_row_index("row").filter(pl.col("EIN").hash().is_in(shared))
    hashed = candidates.select("row", "EIN", content=pl.struct(fields).hash()).collect()
    return hashed.filter(~pl.struct("EIN", "content").is_first_distinct()).drop("content")


def _summarize(reader: Reader, exclusions: pl.DataFrame, repeated_rows: int) -> Reading:
    excluded: dict[str, Finding] = {
        str(reason): {"count": lines.height, "examples": lines.head(EXAMPLES).drop("reason").to_dicts()}
        for (reason,), lines in exclusions.group_by("reason", maintain_order=True)
    }
    excluded_by_file = dict(exclusions.group_by("file").len().rows())
    files: list[Row] = []
    for account in reader.accounts:
        rows = account.lines - excluded_by_file.get(account.name, 0)
        files.append({"name": account.name, "layout": str(account.layout), "lines": account.lines, "rows": rows})
    layouts = [account.layout for account in reader.accounts]
    return {
        "layout": str(Layout.LEGACY if Layout.LEGACY in layouts else layouts[0]),
        "fields": [name for name in reader.fields if all(name in account.fields for account in reader.accounts)],
        "files": files,
        "lines_read": sum(account.lines for account in reader.accounts),
        "rows": sum(account.rows for account in reader.accounts) - repeated_rows,
        "excluded": excluded,
        "passed_over": reader.passed_over,
    }
