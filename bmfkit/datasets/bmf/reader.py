"""One reader for every layout of the file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import polars as pl

from bmfkit.datasets.bmf.dialects import legacy_fields, null_markers
from bmfkit.datasets.bmf.header import known_names, match_header
from bmfkit.datasets.bmf.spelling import in_irs_spelling
from bmfkit.errors import DataError, UsageError
from bmfkit.files import PathLike, code_digest
from bmfkit.layout import IRS_COLUMNS, MIRROR_COLUMNS, Layout, required_columns
from bmfkit.tables.records import LINE, Exclusion, Records, refuse_malformed
from bmfkit.tables.unpacking import DATA_SUFFIXES, Member, is_data_name, members

CODE = code_digest("tables/*.py", "datasets/bmf/*.py", "quality/accounts.py", "quality/repeats.py", "layout.py")
#: Raise a layout's version when the same file would be read as other values.
VERSIONS = {Layout.IRS: 1, Layout.MIRROR: 1, Layout.LEGACY: 1}


@dataclass
class FileAccount:
    """What was read from one file. `lines` equals `rows` plus the lines that were not rows."""

    name: str
    layout: str
    fields: list[str]
    lines: int = 0
    rows: int = 0


def read_raw(source: PathLike | Sequence[PathLike], *, strict: bool = True) -> pl.DataFrame:
    """Read files, or folders in name order, into the IRS's 28 columns as text, with lost zeros restored.

    Takes the IRS's layout, NCCS's mirror (whose three extra columns are kept) and its legacy layout, as CSV, gzip,
    zip, xlsx or parquet. Every row is kept, in order. A malformed line raises DataError, and so does a missing column,
    unless `strict=False` fills it with nulls.
    """
    reader = RawReader(list_files(source), strict=strict)
    rows = reader.read()
    refuse_malformed(reader.exclusions)
    return rows.collect()


def list_files(source: PathLike | Sequence[PathLike]) -> list[Path]:
    paths = [Path(source)] if isinstance(source, str) or not isinstance(source, Sequence) else list(map(Path, source))
    files = []
    for path in map(Path.expanduser, paths):
        if not path.exists():
            raise UsageError(f"No such file or folder: {path}")
        found = (
            sorted(file for file in path.iterdir() if file.is_file() and is_data_name(file.name))
            if path.is_dir()
            else [path]
        )
        if not found:
            raise UsageError(f"{path} holds no data file ({', '.join(DATA_SUFFIXES)}). Subfolders are not searched.")
        files += found
    if not files:
        raise UsageError("No source was given. Name a file or a folder.")
    return files


class RawReader:
    """Streams files as batches under the IRS's column names, and keeps an account of every line."""

    def __init__(self, files: Sequence[Path], *, strict: bool) -> None:
        self.accounts: list[FileAccount] = []
        self.exclusions: list[Exclusion] = []
        self._strict = strict
        self._line_numbers: list[pl.DataFrame] = []
        self._files = iter(_OpenFile(member) for path in files for member in members(path))
        self._first = next(self._files)
        extras = MIRROR_COLUMNS if self._first.match.layout == Layout.MIRROR else ()
        self.schema = pl.Schema(dict.fromkeys((*IRS_COLUMNS, *extras), pl.String))

    def read(self) -> pl.LazyFrame:
        """Every row, in memory."""
        return pl.concat([pl.DataFrame(schema=self.schema), *self.batches()]).lazy()

    def batches(self) -> Iterator[pl.DataFrame]:
        for file in chain([self._first], self._files):
            account = FileAccount(
                file.records.name, file.match.layout, [n for n in IRS_COLUMNS if n in file.match.positions]
            )
            missing = [name for name in required_columns(account.layout) if name not in account.fields]
            if missing and self._strict:
                raise DataError(
                    f"{account.name} lacks the required columns {', '.join(missing)}. "
                    "Get the whole file, or carry on with nulls: --no-strict, or strict=False."
                )
            self.accounts.append(account)
            for batch in file.batches():
                account.rows += batch.height
                account.fields = [name for name in IRS_COLUMNS if name in batch.columns]
                self._line_numbers.append(batch.select(line=LINE, file=pl.lit(len(self.accounts) - 1, pl.UInt16)))
                yield in_irs_spelling(
                    batch.select(
                        name if name in batch.columns else pl.lit(None, pl.String).alias(name) for name in self.schema
                    )
                )
            account.lines = file.records.lines_read
            self.exclusions += file.records.exclusions

    def places(self, rows: pl.Series) -> pl.DataFrame:
        """The file and line of each of these row numbers."""
        names = {index: account.name for index, account in enumerate(self.accounts)}
        found = pl.concat(self._line_numbers)[rows]
        return found.select(pl.col("file").replace_strict(names, return_dtype=pl.String), pl.col("line").cast(pl.Int64))


class _OpenFile:
    def __init__(self, member: Member) -> None:
        self.records = Records(member, known_names())
        self.match = match_header(member.name, self.records.header.names)

    def batches(self) -> Iterator[pl.DataFrame]:
        names = {str(position): name for name, position in self.match.positions.items()}
        parsed = self.records.batches(list(self.match.positions.values()), key=self.match.positions["EIN"])
        batches = (batch.rename(names) for batch in parsed)
        held, markers = [], None
        for batch in batches:  # nearly always, the first tells
            held.append(batch)
            if (markers := null_markers(batch)) is not None:
                break
        legacy = None
        for batch in chain((held.pop(0) for _ in range(len(held))), batches):
            if markers:
                batch = batch.with_columns(pl.exclude(LINE).replace(markers, None))
            if self.match.layout == Layout.LEGACY:
                legacy = legacy_fields(batch) if legacy is None else legacy
                batch = batch.with_columns(**legacy)
            yield batch


def check_header(path: Path) -> None:
    """Raise DataError unless the file starts like a Business Master File."""
    _OpenFile(members(path)[0])
