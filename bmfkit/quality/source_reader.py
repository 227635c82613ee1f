"""The account of what was read from a source, and of what was left out."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from bmfkit.core.layout import Layout
from bmfkit.core.parquet import scan_file, write_checkpoint
from bmfkit.core.unstable import stream_batches
from bmfkit.formats.csv_reader import LINE, Exclusion
from bmfkit.quality.measurements import Finding, Reading, Row

# Rows that occur twice, as when eo_pr.csv is added to eo4.csv.


EXACT_REPEAT = "exact repeat"


def exact_repeats(raw: pl.LazyFrame, fields: Sequence[str]) -> pl.DataFrame:
    """The `row` number and EIN of each row that equals an earlier one in all of these fields."""
    # Comparing whole rows is slow, and only rows that share an EIN can be equal.
    eins = raw.select(pl.col("EIN").hash()).collect().to_series()
    if eins.n_unique() == len(eins):
        return pl.DataFrame(schema={"row": pl.UInt32, "EIN": pl.String})
    shared = eins.filter(eins.is_duplicated()).unique().implode()
    candidates = raw.with_row_index("row").filter(pl.col("EIN").hash().is_in(shared))
    hashed = candidates.select("row", "EIN", content=pl.struct(fields).hash()).collect()
    return hashed.filter(~pl.struct("EIN", "content").is_first_distinct()).drop("content")


def without_rows(raw: pl.LazyFrame, repeats: pl.DataFrame) -> pl.LazyFrame:
    return raw.with_row_index("row").filter(~pl.col("row").is_in(repeats["row"].implode())).drop("row")


EXCLUSIONS = pl.Schema(
    {"file": pl.String, "line": pl.Int64, "reason": pl.String, "detail": pl.String, "text": pl.String}
)


@dataclass
class FileAccount:
    """What was read from one file. `lines` equals `rows` plus the lines that were not rows."""

    name: str
    layout: str
    fields: list[str]
    lines: int = 0
    rows: int = 0


class Reader(ABC):
    """Streams a dataset's files as batches of text, and keeps an account of every line."""

    def __init__(self, fields: Sequence[str], extras: Sequence[str] = ()) -> None:
        self.fields = fields
        self.schema = pl.Schema(dict.fromkeys((*fields, *extras), pl.String))
        self.accounts: list[FileAccount] = []
        self.exclusions: list[Exclusion] = []
        self.passed_over: list[Row] = []
        self.sound_fields: set[str] = set()  # always empty
        self._line_numbers: list[pl.DataFrame] = []

    @abstractmethod
    def batches(self) -> Iterator[pl.DataFrame]:
        """Adds an account for each file, and passes each batch through `counted`."""

    def counted(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Enter a batch, which has its line numbers, in the last account. Gives it in the reader's schema."""
        account = self.accounts[-1]
        account.rows += batch.height
        account.fields = [name for name in self.fields if name in batch.columns]
        self._line_numbers.append(batch.select(line=LINE, file=pl.lit(len(self.accounts) - 1, pl.UInt16)))
        return batch.select(
            name if name in batch.columns else pl.lit(None, pl.String).alias(name) for name in self.schema
        )

    def read(self) -> pl.LazyFrame:
        """Every row, in memory."""
        return pl.concat([pl.DataFrame(schema=self.schema), *self.batches()]).lazy()

    def places(self, rows: pl.Series) -> pl.DataFrame:
        """The file and line of each of these row numbers."""
        names = {index: account.name for index, account in enumerate(self.accounts)}
        found = pl.concat(self._line_numbers)[rows]
        return found.select(pl.col("file").replace_strict(names, return_dtype=pl.String), pl.col("line").cast(pl.Int64))


def spool(reader: Reader, path: Path) -> tuple[str, Reading, pl.DataFrame]:
    """Stream the rows into a file, without exact repeats. Gives its checksum, the account and the excluded lines."""
    checksum = stream_batches(partial(write_checkpoint, path), reader.batches, reader.schema)
    repeats = exact_repeats(scan_file(path), reader.fields)
    if repeats.height:  # rare enough to be worth a second pass
        checksum = write_checkpoint(path, without_rows(scan_file(path), repeats))
    return checksum, *_account_of(reader, repeats)


def _account_of(reader: Reader, repeats: pl.DataFrame) -> tuple[Reading, pl.DataFrame]:
    """The account of a finished reader, and a row for each excluded line."""
    exclusions = pl.DataFrame(reader.exclusions, EXCLUSIONS, orient="row")
    if repeats.height:
        detail = "an earlier row of EIN " + repeats["EIN"].fill_null("(blank)") + " is the same in every column"
        repeated = reader.places(repeats["row"]).with_columns(reason=pl.lit(EXACT_REPEAT), detail=detail)
        exclusions = pl.concat([exclusions, repeated], how="diagonal")
    excluded: dict[str, Finding] = {
        str(reason): {"count": lines.height, "examples": lines.head(5).drop("reason").to_dicts()}
        for (reason,), lines in exclusions.group_by("reason", maintain_order=True)
    }
    left_out = dict(exclusions.group_by("file").len().rows())
    layouts = [account.layout for account in reader.accounts]
    reading: Reading = {
        "layout": str(Layout.LEGACY if Layout.LEGACY in layouts else layouts[0]),
        "fields": [name for name in reader.fields if all(name in account.fields for account in reader.accounts)],
        "files": [
            {
                "name": each.name,
                "layout": str(each.layout),
                "lines": each.lines,
                "rows": each.lines - left_out.get(each.name, 0),
            }
            for each in reader.accounts
        ],
        "lines_read": sum(account.lines for account in reader.accounts),
        "rows": sum(account.rows for account in reader.accounts) - repeats.height,
        "excluded": excluded,
        "passed_over": reader.passed_over,
    }
    return reading, exclusions
