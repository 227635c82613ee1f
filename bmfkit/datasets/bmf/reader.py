"""One reader for every layout of the file."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from pathlib import Path

import polars as pl

from bmfkit.datasets.bmf.dialects import legacy_fields, null_markers
from bmfkit.datasets.bmf.header import Match, expected, match_header
from bmfkit.datasets.bmf.spelling import in_irs_spelling
from bmfkit.errors import DataError, unknown
from bmfkit.files import PathLike
from bmfkit.layout import IRS_COLUMNS, MIRROR_COLUMNS, Layout, required_columns
from bmfkit.quality.accounts import FileAccount, Reader
from bmfkit.tables.choosing import Choice, NoFit, choose
from bmfkit.tables.headers import normal_name
from bmfkit.tables.hints import Hints
from bmfkit.tables.records import LINE, Records, refuse_malformed
from bmfkit.tables.unpacking import Member, list_files, members

#: Raise a layout's version when the same file would be read as other values.
VERSIONS: dict[str, int] = {Layout.IRS: 2, Layout.MIRROR: 2, Layout.LEGACY: 2}


def read_raw(
    source: PathLike | Sequence[PathLike],
    *,
    strict: bool = True,
    sheet: str | Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
) -> pl.DataFrame:
    """Read the IRS's 28 columns as text, with lost zeros restored. Every row is kept, in order.

    Takes the IRS's layout, NCCS's mirror (whose three extra columns are kept) and its legacy layout. A malformed line
    raises DataError.

    Args:
        source: Files, or folders in name order: CSV, gzip, zip, xlsx or parquet.
        strict: With False, a missing column is null instead of an error.
        sheet: A workbook's sheets to read. With None, every visible one that fits.
        columns: The field that a heading holds, as in `{"Postal code": "ZIP"}`.
    """
    reader = RawReader(list_files(source), Hints.of(sheet, columns), strict=strict)
    rows = reader.read()
    refuse_malformed(reader.exclusions)
    return rows.collect()


class RawReader(Reader):
    """Gives the rows under the IRS's column names, and in its spelling."""

    def __init__(self, files: Sequence[Path], hints: Hints | None = None, *, strict: bool = False) -> None:
        self._strict, self._hints = strict, hints or Hints()
        self._tables: list[tuple[Member, Match]] = []
        passed_over, headings = [], set[str]()
        for path in files:
            choice = _tables_in(path, self._hints)
            choice.tell()
            self._tables += [(member, match) for member, (match, _) in choice.read.items()]
            passed_over += [{"name": member.name, "reason": reason} for member, reason in choice.passed_over.items()]
            headings.update(name for _, names in choice.read.values() for name in names)
        for heading in self._hints.columns:
            if normal_name(heading) not in map(normal_name, headings):
                raise unknown("heading in --column:", heading, sorted(headings))
        super().__init__(IRS_COLUMNS, MIRROR_COLUMNS if self._tables[0][1].layout == Layout.MIRROR else ())
        self.passed_over, self.sound_fields = passed_over, set(IRS_COLUMNS)

    def batches(self) -> Iterator[pl.DataFrame]:
        for member, match in self._tables:
            records = Records(member, expected(self._hints.columns))
            fields = [name for name in IRS_COLUMNS if name in match.positions]
            account = FileAccount(member.name, match.layout, fields)
            missing = [name for name in required_columns(account.layout) if name not in fields]
            if missing and self._strict:
                raise DataError(
                    f"{account.name} lacks the required columns {', '.join(missing)}. "
                    'Name a renamed one with --column "HEADING=NAME", or carry on with nulls: strict=False.'
                )
            self.accounts.append(account)
            for batch in _in_irs_form(records, match):
                rows, odd = in_irs_spelling(self.counted(batch))
                self.sound_fields.difference_update(odd)
                yield rows
            account.lines = records.lines_read
            self.exclusions += records.exclusions


def _tables_in(path: Path, hints: Hints) -> Choice[tuple[Match, list[str]]]:
    """Each table that is to be read, with its headings."""

    @cache
    def look_at(member: Member) -> tuple[Match, list[str]]:
        names = Records(member, expected(hints.columns), peek=True).header.names
        try:
            return match_header(member.name, names, hints.columns), names
        except NoFit as misfit:
            if member.kind == "xlsx":
                raise
            raise misfit.error from None  # a packed file may be a state that has lost its header

    found = members(path)
    first = choose(found, look_at, hints.sheets)
    most = max(len(match.positions) for match, _ in first.read.values())

    def unless_a_summary(member: Member) -> tuple[Match, list[str]]:
        match, names = look_at(member)
        if member.kind == "xlsx" and not hints.sheets and len(match.positions) * 2 < most:
            raise NoFit(f"only {len(match.positions)} of the IRS's columns", DataError(member.name))
        return match, names

    return choose(found, unless_a_summary, hints.sheets)


def _in_irs_form(records: Records, match: Match) -> Iterator[pl.DataFrame]:
    names = {str(position): name for name, position in match.positions.items()}
    parsed = records.batches(list(match.positions.values()), key=match.positions["EIN"])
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
        if match.layout == Layout.LEGACY:
            legacy = legacy_fields(batch) if legacy is None else legacy
            batch = batch.with_columns(**legacy)
        yield batch


def check_header(path: Path, hints: Hints | None = None) -> Layout:
    """The file's layout. Raises DataError unless it starts like a Business Master File."""
    match, _ = next(iter(_tables_in(path, hints or Hints()).read.values()))
    return match.layout
