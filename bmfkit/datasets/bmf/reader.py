"""One reader for every layout of the file."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

import polars as pl

from bmfkit.core.errors import DataError, unknown_value
from bmfkit.core.files import PathLike
from bmfkit.core.layout import (
    AMOUNTS,
    DIGIT_COLUMNS,
    EIN_CELL,
    IRS_COLUMNS,
    MIRROR_COLUMNS,
    NUMERIC_COLUMNS,
    Layout,
    required_columns,
)
from bmfkit.core.wording import listed
from bmfkit.formats.archive import Member, list_files, members
from bmfkit.formats.csv_reader import LINE, Records, refuse_malformed
from bmfkit.formats.header import Expected, normal_name
from bmfkit.formats.tables import Choice, ReadOptions, TableMismatch, choose_tables
from bmfkit.lookups import bundled
from bmfkit.quality.source_reader import FileAccount, Reader
from bmfkit.transforms.numbers import is_canonical, restored, spelled
from bmfkit.transforms.text import filed, only

# Matching a file's header to the IRS's columns.


LEGACY_ACTIVITIES = ("ACTIV1", "ACTIV2", "ACTIV3")
FIXED_WIDTH_ROW = re.compile("[0-9]{9}.{200,}")
#: Tables that people take for a month of the file, by columns that only they have.
LOOKALIKES = {
    "EIN2": "NCCS's unified table, with a row for every EIN ever seen",
    "ORG_NAME_RAW": "a processed table, made by bmfkit or NCCS",
}


@dataclass(frozen=True)
class HeaderMatch:
    layout: Layout
    positions: dict[str, int]  # by IRS name


def expected(renamed: Mapping[str, str]) -> Expected:
    names = {*IRS_COLUMNS, *_table("legacy_column"), *_table("header_alias"), *map(normal_name, renamed)}
    return Expected(names, key_value=EIN_CELL)


def match_header(file: str, header: list[str], renamed: Mapping[str, str]) -> HeaderMatch:
    """`renamed` is the user's word on which field a heading holds. It beats the names that bmfkit knows."""
    places: dict[str, list[int]] = defaultdict(list)
    for position, name in enumerate(header):
        places[normal_name(name)].append(position)
    given = {
        _field(field): normal_name(heading) for heading, field in renamed.items() if normal_name(heading) in places
    }
    aliases = {name: alias for alias, name in reversed(_table("header_alias").items()) if alias in places}
    wanted = aliases | {name: name for name in IRS_COLUMNS if name in places}
    if "SUBSECTION" not in wanted | given and ("SUBSECCD" in places or "NTEECC" in places):
        layout = Layout.LEGACY
        wanted |= {name: old for old, name in _table("legacy_column").items() if old in places}  # so ZIP5 beats ZIP
        wanted |= {name: name for name in LEGACY_ACTIVITIES if name in places}
    elif all(name in places for name in MIRROR_COLUMNS):
        layout = Layout.MIRROR
        wanted |= {name: name for name in MIRROR_COLUMNS}
    else:
        layout = Layout.IRS
    wanted = {name: source for name, source in wanted.items() if source not in given.values()} | given
    _check_kind(file, header, wanted)

    def choose(name: str) -> int:
        as_spelled = [position for position in places[name] if header[position].strip() == name]
        if len(candidates := as_spelled or places[name]) > 1:
            raise DataError(f"{file} has {len(candidates)} columns named {name}. Keep one of them.")
        return candidates[0]

    return HeaderMatch(layout, {name: choose(source) for name, source in wanted.items()})


def _table(name: str) -> dict[str, str]:
    return dict(bundled(name).rows())


def _field(name: str) -> str:
    if normal_name(name) not in IRS_COLUMNS:
        raise unknown_value("IRS column in --column:", name, IRS_COLUMNS)
    return normal_name(name)


def _check_kind(file: str, header: list[str], wanted: Mapping[str, str]) -> None:
    def refuse(reason: str, problem: str) -> TableMismatch:
        return TableMismatch(reason, DataError(f"{file} {problem}"))

    if FIXED_WIDTH_ROW.fullmatch(",".join(header)):
        problem = "is in the IRS's fixed-width layout from before 2014, which bmfkit does not read."
        raise refuse("fixed-width text", f"{problem} NCCS has those years as CSV: use --source nccs.")
    for column, kind in LOOKALIKES.items():
        if column in map(normal_name, header) and wanted.get("NAME") != "NAME":
            raise refuse(kind, f"is {kind}, not a month of the IRS's file. It can be given to `bmfkit enrich`.")
    if "EIN" not in wanted:
        raise refuse(
            "no column EIN",
            f"is not a Business Master File: it lacks the column EIN. Its header reads: {listed(header, most=6)}. "
            'If one of those is the EIN, say so with --column "HEADING=EIN".',
        )


# What can only be decided for a file as a whole: how it writes a blank, and which legacy forms it uses.


NULL_MARKERS = ["NA", "NaN", "nan", "NULL", "null", "None", "<NA>", "N/A", "#N/A", "\\N"]


def null_markers(batch: pl.DataFrame) -> list[str] | None:
    """The words that mean null, or None if these rows cannot tell.

    NA is real text in IRS files, so it means null only where it also stands in for a number.
    """
    numbers = [batch[name] for name in NUMERIC_COLUMNS if name in batch.columns]
    found = {marker for column in numbers for marker in column.filter(column.is_in(NULL_MARKERS)).unique()}
    leaves_blanks = any(column.has_nulls() for column in numbers if column.name in AMOUNTS)
    return sorted(found) if found or leaves_blanks else None


def legacy_fields(batch: pl.DataFrame) -> dict[str, pl.Expr]:
    """Expressions that give legacy fields the IRS's form."""
    fields = {}
    if "TAX_PERIOD" in batch.columns:  # YYMM before 1997
        fields["TAX_PERIOD"] = filed("TAX_PERIOD").str.replace(r"^([6-9][0-9](?:0[1-9]|1[0-2]))(?:\.0)?$", "19$1")
    if "RULING" in batch.columns:  # YYMM throughout the files of 1995 and 1996, where 0312 may have lost its zero
        ruling = _digits("RULING")
        short = only(ruling.str.len_bytes() <= 4, ruling.str.zfill(4)).str.extract("^([0-9]{2}(?:0[1-9]|1[0-2]))$")
        if batch.select(short.count() > ruling.str.contains("^[0-9]{6}$").sum()).item():
            fields["RULING"] = pl.coalesce("19" + short, "RULING")
    if parts := [_digits(name).str.zfill(3) for name in LEGACY_ACTIVITIES if name in batch.columns]:
        packed = pl.concat_str(part.fill_null("000") for part in parts).str.pad_end(9, "0")
        fields["ACTIVITY"] = only(pl.any_horizontal(part.is_not_null() for part in parts), packed)
    if "FILING_REQ_CD" in batch.columns and "PF_FILING_REQ_CD" not in batch.columns and _packs_pf_digit(batch):
        code = _digits("FILING_REQ_CD").str.zfill(3)
        fields |= {"FILING_REQ_CD": code.str.head(-1), "PF_FILING_REQ_CD": code.str.tail(1)}
    return fields


def _digits(name: str) -> pl.Expr:
    return filed(name).str.strip_suffix(".0")


def _packs_pf_digit(batch: pl.DataFrame) -> bool:
    """Whether FRCD ends in a third digit for the 990-PF. Zeros may be lost, so the values vote."""
    code = _digits("FILING_REQ_CD")
    for_three = code.str.contains("^(?:[0-9]{3}|[1-9]0)$")
    for_two = code.str.contains("^(?:0[0-9]|[4-9]|1[34])$")
    if "FOUNDATION" in batch.columns:  # a bare 1 or 2 is the 990-PF digit only for a private foundation
        is_private = restored("FOUNDATION").is_in(["02", "03", "04"])
        for_three |= code.is_in(["1", "2", "3"]) & is_private
        for_two |= code.is_in(["1", "2", "3"]) & ~is_private
    return bool(batch.select(for_three.sum() > for_two.sum()).item())


# Raw values in the IRS's own spelling: trimmed, with their zeros, and null where blank.


def in_irs_spelling(batch: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """The rows, and the columns that had to be respelled. A clean file pays for no more than a look."""
    text = batch.cast(pl.String)
    odd = [flag.name for flag in text.select(_is_odd(name).any() for name in text.columns) if flag[0]]
    mended = {name: spelled(name) for name in odd}
    return text.lazy().with_columns(**mended).collect() if odd else text, odd


def _is_odd(name: str) -> pl.Expr:
    if name in DIGIT_COLUMNS:
        return ~is_canonical(name, pl.col(name))
    size = pl.col(name).str.len_bytes()
    return (size == 0) | (pl.col(name).str.strip_chars().str.len_bytes() != size)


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
    reader = RawReader(list_files(source), ReadOptions.of(sheet, columns), strict=strict)
    rows = reader.read()
    refuse_malformed(reader.exclusions)
    return rows.collect()


class RawReader(Reader):
    """Gives the rows under the IRS's column names, and in its spelling."""

    def __init__(self, files: Sequence[Path], hints: ReadOptions | None = None, *, strict: bool = False) -> None:
        self._strict, self._hints = strict, hints or ReadOptions()
        self._tables: list[tuple[Member, HeaderMatch]] = []
        passed_over, headings = [], set[str]()
        for path in files:
            choice = _tables_in(path, self._hints)
            choice.tell()
            self._tables += [(member, match) for member, (match, _) in choice.read.items()]
            passed_over += [{"name": member.name, "reason": reason} for member, reason in choice.passed_over.items()]
            headings.update(name for _, names in choice.read.values() for name in names)
        for heading in self._hints.columns:
            if normal_name(heading) not in map(normal_name, headings):
                raise unknown_value("heading in --column:", heading, sorted(headings))
        super().__init__(IRS_COLUMNS, MIRROR_COLUMNS if self._tables[0][1].layout == Layout.MIRROR else ())
        self.passed_over = passed_over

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
                rows, _ = in_irs_spelling(self.counted(batch))
                yield rows
            account.lines = records.lines_read
            self.exclusions += records.exclusions


def _tables_in(path: Path, hints: ReadOptions) -> Choice[tuple[HeaderMatch, list[str]]]:
    """Each table that is to be read, with its headings."""

    @cache
    def look_at(member: Member) -> tuple[HeaderMatch, list[str]]:
        names = Records(member, expected(hints.columns), peek=True).header.names
        try:
            return match_header(member.name, names, hints.columns), names
        except TableMismatch as misfit:
            if member.kind == "xlsx":
                raise
            raise misfit.error from None  # a packed file may be a state that has lost its header

    found = members(path)
    first = choose_tables(found, look_at, hints.sheets)
    most = max(len(match.positions) for match, _ in first.read.values())

    def unless_a_summary(member: Member) -> tuple[HeaderMatch, list[str]]:
        match, names = look_at(member)
        if member.kind == "xlsx" and not hints.sheets and len(match.positions) * 2 < most:
            raise TableMismatch(f"only {len(match.positions)} of the IRS's columns", DataError(member.name))
        return match, names

    return choose_tables(found, unless_a_summary, hints.sheets)


def _in_irs_form(records: Records, match: HeaderMatch) -> Iterator[pl.DataFrame]:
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


def check_header(path: Path, hints: ReadOptions | None = None) -> Layout:
    """The file's layout. Raises DataError unless it starts like a Business Master File."""
    match, _ = next(iter(_tables_in(path, hints or ReadOptions()).read.values()))
    return match.layout
