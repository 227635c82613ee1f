"""Reading the BMF in any of its layouts: the IRS's, NCCS's mirror, and NCCS's legacy files.

The reader matches each file's header to the IRS's columns, converts legacy fields and words for null, and then restores
the IRS's spelling of each value.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import polars as pl

from bmfkit.core.arguments import option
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
from bmfkit.formats.archive import TableLocation, list_files, list_tables
from bmfkit.formats.csv_reader import LINE, CsvReader, refuse_malformed
from bmfkit.formats.header import HeaderSpec, normal_name
from bmfkit.formats.tables import ReadOptions, TableMismatch, TableSelection, choose_tables
from bmfkit.lookups import bundled
from bmfkit.quality.source_reader import FileAccount, Reader
from bmfkit.transforms.numbers import is_canonical, restored, spelled
from bmfkit.transforms.text import filed, only

#: Raise a layout's version when the same file would be read as different values.
VERSIONS: dict[str, int] = {Layout.IRS: 2, Layout.MIRROR: 2, Layout.LEGACY: 2}
LEGACY_ACTIVITIES = ("ACTIV1", "ACTIV2", "ACTIV3")
NULL_MARKERS = ["NA", "NaN", "nan", "NULL", "null", "None", "<NA>", "N/A", "#N/A", "\\N"]
FIXED_WIDTH_ROW = re.compile("[0-9]{9}.{200,}")
#: Tables that people mistake for a month of the BMF, each under a column that only it has.
LOOKALIKES = {
    "EIN2": "NCCS's unified table, with a row for every EIN ever seen",
    "ORG_NAME_RAW": "a processed table, made by bmfkit or NCCS",
}


@dataclass(frozen=True)
class HeaderMatch:
    """How a table's header maps to the IRS's columns."""

    layout: Layout
    headings: list[str]  # as the file has them
    positions: dict[str, int]  # of each field in the header, by the IRS's name


def read_raw(
    source: PathLike | Sequence[PathLike],
    *,
    strict: bool = True,
    sheet: str | Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
) -> pl.DataFrame:
    """Read BMF files into the IRS's 28 raw columns, without transforming them.

    The files can be in the IRS's layout, or in NCCS's mirror or legacy layout. Values are trimmed, blanks become null,
    and leading zeros that a spreadsheet dropped are restored.

    Args:
        source: One or more files or folders. A file can be CSV, gzip, zip, xlsx or parquet. A folder's files are read
            in name order.
        strict: Whether a missing column is an error. If False, the column is null.
        sheet: The sheets to read from a workbook. By default, every visible sheet that looks like the BMF is read.
        columns: The IRS column that each unrecognized heading holds, such as `{"Postal code": "ZIP"}`.

    Returns:
        Every row, in order, with every column as text. A mirror file also keeps its REGION, RYEAR and ID.

    Raises:
        DataError: A file is not a BMF, is truncated, has a malformed line, or lacks a required column.
        UsageError: A file, sheet, heading or IRS column that you named does not exist.

    Example:
        >>> raw = bmfkit.read_raw("months/2026-04.csv")
        >>> raw.width
        28
        >>> raw.select("EIN", "STATE", "SUBSECTION").row(0)
        ('070000001', 'PA', '03')
    """
    reader = RawReader(list_files(source), ReadOptions.of(sheet, columns), strict=strict)
    rows = reader.read()
    refuse_malformed(reader.exclusions)
    return rows.collect()


def check_header(path: Path, read_options: ReadOptions | None = None) -> Layout:
    """Return a file's layout. Raise DataError unless the file starts like a Business Master File."""
    tables = _tables_in(path, read_options or ReadOptions())
    return next(iter(tables.read.values())).layout


class RawReader(Reader):
    """Reads BMF files, and gives their rows with the IRS's column names and spelling."""

    def __init__(self, files: Sequence[Path], read_options: ReadOptions | None = None, *, strict: bool = False) -> None:
        self._strict = strict
        self._options = read_options or ReadOptions()
        self._tables: list[tuple[TableLocation, HeaderMatch]] = []
        skipped = []
        for path in files:
            choice = _tables_in(path, self._options)
            choice.announce()
            self._tables += choice.read.items()
            skipped += [{"name": member.name, "reason": reason} for member, reason in choice.skipped.items()]
        self._check_named_headings()
        _, first_header = self._tables[0]
        super().__init__(IRS_COLUMNS, MIRROR_COLUMNS if first_header.layout == Layout.MIRROR else ())
        self.passed_over = skipped

    def _check_named_headings(self) -> None:
        """Raise UsageError if the user mapped a heading that no table has."""
        headings = {heading for _, header in self._tables for heading in header.headings}
        for heading in self._options.columns:
            if normal_name(heading) not in map(normal_name, headings):
                raise unknown_value(f"heading in {_columns_option()}:", heading, sorted(headings))

    def batches(self) -> Iterator[pl.DataFrame]:
        for member, header in self._tables:
            records = CsvReader(member, _expected_header(self._options.columns))
            fields = [name for name in IRS_COLUMNS if name in header.positions]
            missing = [name for name in required_columns(header.layout) if name not in fields]
            if missing and self._strict:
                raise DataError(
                    f"{member.name} lacks the required columns {', '.join(missing)}. If they have other headings, "
                    f"name them with {_columns_option()}. To continue with nulls, use {option('strict', False)}."
                )
            account = FileAccount(member.name, header.layout, fields)
            self.accounts.append(account)
            for batch in _converted_batches(records, header):
                yield in_irs_spelling(self.counted(batch))
            account.lines = records.lines_read
            self.exclusions += records.exclusions


def _columns_option() -> str:
    return option("columns", flag="--column")


def _tables_in(path: Path, options: ReadOptions) -> TableSelection[HeaderMatch]:
    """Choose which of a file's sheets or zipped files to read, and match the header of each."""

    @cache
    def match_table(member: TableLocation) -> HeaderMatch:
        headings = CsvReader(member, _expected_header(options.columns), peek=True).header.names
        try:
            return _match_header(member.name, headings, options.columns)
        except TableMismatch as mismatch:
            if member.kind == "xlsx":
                raise
            # Only a sheet may be skipped. A file in a zip could be a state's file that has lost its header.
            raise mismatch.error from None

    tables = list_tables(path)
    candidates = choose_tables(tables, match_table, options.sheets)
    most_fields = max(len(header.positions) for header in candidates.read.values())

    def match_unless_summary(member: TableLocation) -> HeaderMatch:
        """Also skip a sheet with under half as many of the IRS's columns as the fullest: it is probably a summary."""
        header = match_table(member)
        if member.kind == "xlsx" and not options.sheets and len(header.positions) * 2 < most_fields:
            raise TableMismatch(f"only {len(header.positions)} of the IRS's columns", DataError(member.name))
        return header

    return choose_tables(tables, match_unless_summary, options.sheets)


def _expected_header(user_columns: Mapping[str, str]) -> HeaderSpec:
    """Return the headings by which the CSV reader recognizes the header line."""
    known = {*IRS_COLUMNS, *_fields_by_heading("legacy_column"), *_fields_by_heading("header_alias")}
    return HeaderSpec(known | set(map(normal_name, user_columns)), key_value=EIN_CELL)


def _fields_by_heading(lookup_table: str) -> dict[str, str]:
    return dict(bundled(lookup_table).rows())


def _match_header(file: str, headings: list[str], user_columns: Mapping[str, str]) -> HeaderMatch:
    """Find the layout and the position of each field. The user's mapping overrides the names that bmfkit knows."""
    present = set(map(normal_name, headings))
    # Each of these dicts maps an IRS field to the normalized heading that holds it.
    from_user = {}
    for heading, field in user_columns.items():
        if normal_name(heading) in present:
            from_user[_irs_field(field)] = normal_name(heading)
    aliases = _fields_by_heading("header_alias")
    recognized = {field: alias for alias, field in reversed(aliases.items()) if alias in present}  # the first wins
    recognized |= {field: field for field in IRS_COLUMNS if field in present}

    has_subsection = "SUBSECTION" in recognized or "SUBSECTION" in from_user
    if not has_subsection and ("SUBSECCD" in present or "NTEECC" in present):
        layout = Layout.LEGACY
        # A legacy heading overrides the IRS's name, so that ZIP5 is used rather than ZIP.
        recognized |= {field: old for old, field in _fields_by_heading("legacy_column").items() if old in present}
        recognized |= {field: field for field in LEGACY_ACTIVITIES if field in present}
    elif present.issuperset(MIRROR_COLUMNS):
        layout = Layout.MIRROR
        recognized |= {field: field for field in MIRROR_COLUMNS}
    else:
        layout = Layout.IRS

    matched = {field: heading for field, heading in recognized.items() if heading not in from_user.values()}
    matched |= from_user
    _check_is_bmf(file, headings, matched)
    positions = {field: _position_of(heading, headings, file) for field, heading in matched.items()}
    return HeaderMatch(layout, headings, positions)


def _irs_field(name: str) -> str:
    if normal_name(name) not in IRS_COLUMNS:
        raise unknown_value(f"IRS column in {_columns_option()}:", name, IRS_COLUMNS)
    return normal_name(name)


def _position_of(name: str, headings: list[str], file: str) -> int:
    """Find a normalized heading. If several match, as "ein" and "EIN" do, use the one that is spelled exactly so."""
    positions = [position for position, heading in enumerate(headings) if normal_name(heading) == name]
    exact = [position for position in positions if headings[position].strip() == name]
    candidates = exact or positions
    if len(candidates) > 1:
        raise DataError(f"{file} has {len(candidates)} columns named {name}. Keep one of them.")
    return candidates[0]


def _check_is_bmf(file: str, headings: list[str], matched: Mapping[str, str]) -> None:
    """Raise TableMismatch if the table is something other than a month of the BMF."""
    if FIXED_WIDTH_ROW.fullmatch(",".join(headings)):
        message = (
            f"{file} is in the IRS's fixed-width layout from before 2014, which bmfkit does not read. "
            f"NCCS has those years as CSV: use {option('source', 'nccs')}."
        )
        raise TableMismatch("fixed-width text", DataError(message))
    for column, kind in LOOKALIKES.items():
        if column in map(normal_name, headings) and matched.get("NAME") != "NAME":
            message = f"{file} is {kind}, not a month of the IRS's file. To add IRS data to it, use `bmfkit enrich`."
            raise TableMismatch(kind, DataError(message))
    if "EIN" not in matched:
        message = (
            f"{file} is not a Business Master File: it lacks the column EIN. Its header reads: "
            f"{listed(headings, most=6)}. If one of those columns is the EIN, name it with {_columns_option()}."
        )
        raise TableMismatch("no column EIN", DataError(message))


def _converted_batches(records: CsvReader, header: HeaderMatch) -> Iterator[pl.DataFrame]:
    """Yield a table's rows under the IRS's names, with words for null removed and legacy fields converted.

    Both conversions are decided once, from the start of the table, so that all of its rows are treated alike.
    """
    names = {str(position): name for name, position in header.positions.items()}
    parsed = records.batches(list(header.positions.values()), key=header.positions["EIN"])
    markers, batches = _detect_null_markers(batch.rename(names) for batch in parsed)
    conversions = None
    for batch in batches:
        if markers:
            batch = batch.with_columns(pl.exclude(LINE).replace(markers, None))
        if header.layout == Layout.LEGACY:
            if conversions is None:
                conversions = _legacy_conversions(batch)
            batch = batch.with_columns(**conversions)
        yield batch


def _detect_null_markers(batches: Iterator[pl.DataFrame]) -> tuple[list[str], Iterator[pl.DataFrame]]:
    """Read ahead until a batch shows how the file writes null. Return the words that it uses, and all the batches.

    "NA" is real text in IRS files, so a word means null only if it also appears in a numeric column. A blank amount
    shows that the file uses no word. The first batch nearly always settles it.
    """
    read_ahead = []
    markers: set[str] = set()
    for batch in batches:
        read_ahead.append(batch)
        numbers = [batch[name] for name in NUMERIC_COLUMNS if name in batch.columns]
        for column in numbers:
            markers.update(column.filter(column.is_in(NULL_MARKERS)).unique())
        if markers or any(column.has_nulls() for column in numbers if column.name in AMOUNTS):
            break

    def replay() -> Iterator[pl.DataFrame]:
        while read_ahead:
            yield read_ahead.pop(0)  # popping lets each batch be freed
        yield from batches

    return sorted(markers), replay()


def _legacy_conversions(batch: pl.DataFrame) -> dict[str, pl.Expr]:
    """Return the expressions that convert a legacy file's fields to the IRS's form."""
    fields = {}
    if "TAX_PERIOD" in batch.columns:  # YYMM before 1997
        fields["TAX_PERIOD"] = filed("TAX_PERIOD").str.replace(r"^([6-9][0-9](?:0[1-9]|1[0-2]))(?:\.0)?$", "19$1")
    if "RULING" in batch.columns:  # YYMM throughout the files of 1995 and 1996, where 0312 may have lost its zero
        ruling = _digits("RULING")
        short = only(ruling.str.len_bytes() <= 4, ruling.str.zfill(4)).str.extract("^([0-9]{2}(?:0[1-9]|1[0-2]))$")
        is_mostly_short = batch.select(short.count() > ruling.str.contains("^[0-9]{6}$").sum()).item()
        if is_mostly_short:
            fields["RULING"] = pl.coalesce("19" + short, "RULING")
    activities = [_digits(name).str.zfill(3) for name in LEGACY_ACTIVITIES if name in batch.columns]
    if activities:
        packed = pl.concat_str(code.fill_null("000") for code in activities).str.pad_end(9, "0")
        fields["ACTIVITY"] = only(pl.any_horizontal(code.is_not_null() for code in activities), packed)
    if "FILING_REQ_CD" in batch.columns and "PF_FILING_REQ_CD" not in batch.columns and _includes_pf_digit(batch):
        code = _digits("FILING_REQ_CD").str.zfill(3)
        fields["FILING_REQ_CD"] = code.str.head(-1)
        fields["PF_FILING_REQ_CD"] = code.str.tail(1)
    return fields


def _digits(name: str) -> pl.Expr:
    return filed(name).str.strip_suffix(".0")


def _includes_pf_digit(batch: pl.DataFrame) -> bool:
    """Check whether the legacy filing code (FRCD) has a third digit, which is the Form 990-PF requirement.

    Leading zeros may have been lost, so length alone cannot tell. The form that more of the values fit is chosen.
    """
    code = _digits("FILING_REQ_CD")
    fits_three_digits = code.str.contains("^(?:[0-9]{3}|[1-9]0)$")
    fits_two_digits = code.str.contains("^(?:0[0-9]|[4-9]|1[34])$")
    if "FOUNDATION" in batch.columns:  # a lone 1, 2 or 3 is the 990-PF digit only for a private foundation
        is_private = restored("FOUNDATION").is_in(["02", "03", "04"])
        fits_three_digits |= code.is_in(["1", "2", "3"]) & is_private
        fits_two_digits |= code.is_in(["1", "2", "3"]) & ~is_private
    return bool(batch.select(fits_three_digits.sum() > fits_two_digits.sum()).item())


def in_irs_spelling(batch: pl.DataFrame) -> pl.DataFrame:
    """Trim the values, restore their zeros, and make blanks null.

    Respelling is slow, so each column is tested first, and a clean column is left alone.
    """
    text = batch.cast(pl.String)
    needs_respelling = text.select(_is_misspelled(name).any() for name in text.columns)
    names = [name for name in text.columns if needs_respelling[name].item()]
    if not names:
        return text
    return text.lazy().with_columns(**{name: spelled(name) for name in names}).collect()


def _is_misspelled(name: str) -> pl.Expr:
    if name in DIGIT_COLUMNS:
        return ~is_canonical(name, pl.col(name))
    size = pl.col(name).str.len_bytes()
    return (size == 0) | (pl.col(name).str.strip_chars().str.len_bytes() != size)
