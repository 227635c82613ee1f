"""One reader for every layout of the file."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import polars as pl

from bmfkit.datasets.bmf.dialects import legacy_fields, null_markers
from bmfkit.datasets.bmf.header import known_names, match_header
from bmfkit.datasets.bmf.spelling import in_irs_spelling
from bmfkit.errors import DataError
from bmfkit.files import PathLike
from bmfkit.layout import IRS_COLUMNS, MIRROR_COLUMNS, Layout, required_columns
from bmfkit.quality.accounts import FileAccount, Reader
from bmfkit.tables.records import LINE, Records, refuse_malformed
from bmfkit.tables.unpacking import Member, list_files, members

FILES = (
    *(f"datasets/bmf/{name}.py" for name in ("dialects", "header", "reader", "spelling")),
    "layout.py",
    "transforms/numbers.py",
    "transforms/text.py",
)
#: Raise a layout's version when the same file would be read as other values.
VERSIONS: dict[str, int] = {Layout.IRS: 1, Layout.MIRROR: 1, Layout.LEGACY: 2}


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


class RawReader(Reader):
    """Gives the rows under the IRS's column names, and in its spelling."""

    def __init__(self, files: Sequence[Path], *, strict: bool = False) -> None:
        self._strict = strict
        self._files = iter(_OpenFile(member) for path in files for member in members(path))
        self._first = next(self._files)
        super().__init__(IRS_COLUMNS, MIRROR_COLUMNS if self._first.match.layout == Layout.MIRROR else ())

    def batches(self) -> Iterator[pl.DataFrame]:
        for file in chain([self._first], self._files):
            fields = [name for name in IRS_COLUMNS if name in file.match.positions]
            account = FileAccount(file.records.name, file.match.layout, fields)
            missing = [name for name in required_columns(account.layout) if name not in fields]
            if missing and self._strict:
                raise DataError(
                    f"{account.name} lacks the required columns {', '.join(missing)}. "
                    "Get the whole file, or carry on with nulls: --no-strict, or strict=False."
                )
            self.accounts.append(account)
            for batch in file.batches():
                yield in_irs_spelling(self.counted(batch))
            account.lines = file.records.lines_read
            self.exclusions += file.records.exclusions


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


def check_header(path: Path) -> Layout:
    """The file's layout. Raises DataError unless it starts like a Business Master File."""
    member = members(path)[0]
    return match_header(member.name, Records(member, known_names(), peek=True).header.names).layout
