"""Writing a copy of a user's workbook, with columns added to the right of its tables.

openpyxl keeps the cells, formulas and formats. It drops the saved results of formulas, which this module restores, and
some other contents, which this module reports in a warning. Import this module only when it is needed, because it
imports openpyxl.
"""

import datetime as dt
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import polars as pl
from openpyxl.comments import Comment
from openpyxl.packaging.relationship import get_dependents
from openpyxl.styles import Font, PatternFill
from openpyxl.utils import get_column_letter, range_boundaries
from openpyxl.utils.datetime import to_excel
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.worksheet.table import Table, TableColumn

from bmfkit.core.errors import UsageError, warn
from bmfkit.formats.excel_reader import explaining_damage, open_xlsx
from bmfkit.formats.excel_writer import (
    MAX_ROWS,
    WorkbookExtras,
    add_sheet,
    check_table_fits,
    column_width,
    excel_value,
    set_cell,
)
from bmfkit.formats.header import MAX_COLUMNS
from bmfkit.formats.overwrite import keeping_earlier
from bmfkit.formats.tables import SheetTable

#: A formula cell as openpyxl writes it, with an empty value. The groups are its coordinate, attributes and formula.
FORMULA_CELL = re.compile(r'<c r="(\w+)"([^>]*)>(<f(?: [^>]*)?(?:/>|>[^<]*</f>))<v\s*(?:/>|></v>)')
#: Maps openpyxl's cell types (Boolean, error, number, date) to those of a formula's result in XML. The rest are "str".
XML_TYPES = {"b": "b", "e": "e", "n": "n", "d": "n"}
#: The start of text that begins or ends with a space. openpyxl does not mark text that has only spaces as preserved.
UNPRESERVED_SPACE = re.compile(r"<t>(?=\s|[^<]*\s</t>)")
#: A range that is merged, or that has one hyperlink.
EXPANDED_RANGE = re.compile(rb"""<(?:\w+:)?(?:mergeCell|hyperlink)\s[^<>]*?\bref=["']([\w$]+:[\w$]+)""")
MAX_MERGED_CELLS = 500_000
#: The line that an earlier run put in a comment.
OWN_REMARK = re.compile(r"(?m)^\w+ by bmfkit .*\n?")

#: The contents that openpyxl may drop, by the start of their file names in the workbook's zip.
FRAGILE_FILES = {
    "xl/charts/chart": "charts",
    "xl/media/": "pictures",
    "xl/pivotTables/pivot": "pivot tables",
    "xl/slicers/": "slicers",
    "xl/timelines/": "timelines",
    "xl/threadedComments/": "threaded comments",
    "xl/embeddings/": "embedded files",
    "xl/ctrlProps/": "buttons and other controls",
    "xl/activeX/": "buttons and other controls",
    "xl/connections": "data connections",
    "xl/model/": "data model",
    "xl/richData/": "pictures and linked data in cells",
    "xl/metadata": "spilling formulas, which become fixed arrays",
    "xl/vbaProject": "macros",
}
#: Shapes have no files of their own, so they are counted by these tags in the drawings.
SHAPE_TAGS = (b":sp>", b":cxnSp>", b"</sp>")


@dataclass(frozen=True)
class AddedColumns:
    """The columns to add to one sheet."""

    table: SheetTable
    key: str  # the table's column that identifies a row
    columns: pl.DataFrame  # one row for each row of the table. A column that the table already has is overwritten
    comment: str  # is attached to the heading of the first added column
    emptied: Mapping[str, Iterable[int]] = field(default_factory=dict)  # for other columns, the sheet rows to clear
    skipped: Collection[int] = ()  # the sheet rows to leave as they are


def extend_workbook(
    source: Path,
    target: Path,
    additions: Sequence[AddedColumns],
    extras: WorkbookExtras,
    superseded: Sequence[str] = (),
) -> None:
    """Write a copy of `source` with added columns and sheets. Warn about any contents that the copy lacks.

    `superseded` names the sheets of earlier runs that the added sheets replace, newest first.
    """
    with (
        explaining_damage(source),
        source.open("rb") as file,
        warnings.catch_warnings(record=True, action="always") as load_warnings,
    ):
        _check_merged_cells(source)
        workbook = openpyxl.load_workbook(file, rich_text=True)
        _fix_external_links(source, workbook)
    active_title = workbook.active.title if workbook.active else ""
    for name in takewhile(lambda name: not _has_annotations(workbook[name]), superseded):
        del workbook[name]
    original_sheets = workbook.worksheets

    for addition in additions:
        check_table_fits(addition.columns)
        _add_columns(workbook[str(addition.table.location.inner)], addition, extras)
    for name, table in extras.sheets.items():
        check_table_fits(table)
        # A sheet from an earlier run may hold the user's notes. openpyxl keeps it, and numbers the new sheet's name.
        add_sheet(workbook, name, table, extras)
    if superseded:  # the active sheet is stored by position, which has changed
        workbook.active = workbook[active_title] if active_title in workbook else workbook.worksheets[-1]
    for sheet in workbook.worksheets:
        _resize_comments(sheet)
        _disconnect(sheet)

    with keeping_earlier(target) as temporary, TemporaryDirectory() as scratch:
        edited = Path(scratch, "edited.xlsx")
        workbook.save(edited)
        sheet_names = {sheet.path.lstrip("/"): sheet.title for sheet in original_sheets}  # saving sets `path`
        _finish_xml(source, edited, sheet_names, temporary)
    _warn_about_losses(source, target, load_warnings)


def _has_annotations(sheet: Any) -> bool:
    """Test whether the user has added comments, links, formulas, pictures or charts to a sheet that bmfkit wrote."""
    cells = sheet._cells.values()
    return bool(sheet._images or sheet._charts) or any(c.comment or c.hyperlink or c.data_type == "f" for c in cells)


def _check_merged_cells(path: Path) -> None:
    """Refuse a workbook with whole columns merged or linked, because openpyxl creates every cell of such a range."""
    cells = 0
    with ZipFile(path) as archive:
        for name in archive.namelist():
            if not name.endswith(".xml"):
                continue
            for reference in EXPANDED_RANGE.findall(archive.read(name)):
                left, top, right, bottom = range_boundaries(reference.decode())
                width = right - left + 1 if left and right else MAX_COLUMNS  # a range like 1:2 has no columns
                height = bottom - top + 1 if top and bottom else MAX_ROWS
                cells += width * height
                if cells > MAX_MERGED_CELLS:
                    raise UsageError(
                        f"{path.name} cannot be copied, because over {MAX_MERGED_CELLS:,} cells are merged or share a "
                        f"link, as in {reference.decode()}. Unmerge them, or write CSV or parquet."
                    )


def _fix_external_links(path: Path, workbook: Any) -> None:
    """Give each link to another workbook the address that it names. openpyxl keeps only the first of its addresses."""
    with ZipFile(path) as archive:
        parts = [name for name in archive.namelist() if re.fullmatch(r"xl/externalLinks/_rels/.+\.rels", name)]
        address_lists = [get_dependents(archive, name) for name in parts]
    for link in workbook._external_links:
        if link.externalBook is None:  # openpyxl would write an empty link, and formulas refer to links by position
            raise UsageError(f"{path.name} cannot be copied, because it has a DDE or OLE link. Write CSV or parquet.")
        for addresses in address_lists:
            if addresses and addresses[0] == link.file_link:
                link.file_link = next((each for each in addresses if each.Id == link.externalBook.id), link.file_link)
                break
        link.externalBook.id = link.file_link.Id


def _disconnect(sheet: Any) -> None:
    """Remove what refers to a query, an XML map or a data connection, none of which openpyxl keeps."""
    for table in sheet.tables.values():
        table.tableType = None
        table.connectionId = None
        for column in table.tableColumns:
            column.uniqueName = None
            column.queryTableFieldId = None
            column.xmlColumnPr = None
    sheet._pivots = [pivot for pivot in sheet._pivots if not pivot.cache.cacheSource.connectionId]


def _add_columns(sheet: Any, addition: AddedColumns, extras: WorkbookExtras) -> None:
    table = addition.table
    added = addition.columns
    header_row = table.header_number
    # openpyxl numbers columns from 1.
    column_numbers = {name: position + 1 for name, position in zip(table.rows.columns, table.positions, strict=True)}

    new_names = [name for name in added.columns if name not in column_numbers]
    if new_names:
        last_heading, first = _find_free_columns(sheet, table, len(new_names))
        for column, name in enumerate(new_names, first):
            column_numbers[name] = column
            heading = sheet.cell(header_row, column)
            set_cell(heading, excel_value(name))
            _copy_heading_style(sheet.cell(header_row, last_heading), heading)
        _set_widths(sheet, first, added.select(new_names))
        _widen_filters(sheet, header_row, column_numbers[addition.key], first, first + len(new_names) - 1)
    outcome_column = column_numbers[added.columns[0]]
    _set_remark(sheet.cell(header_row, outcome_column), addition.comment)
    # No earlier run wrote these rows, so a formula in one, such as a total, is the user's.
    unwritten = {row for row in table.numbers if sheet.cell(row, outcome_column).value is None}

    for name, rows in addition.emptied.items():
        for row in rows:
            cell = sheet.cell(row, column_numbers[name])
            cell.value = None
            cell.fill = PatternFill()

    for values in added:
        column = column_numbers[values.name]
        colors = extras.colors_of(values.name)
        is_new = values.name in new_names
        is_amount = values.name.endswith("_amount")
        for row, value in zip(table.numbers, values, strict=True):
            if value is None and is_new:  # in an existing column, a null has to clear the old value
                continue
            cell = sheet.cell(row, column)
            if row in addition.skipped or (row in unwritten and cell.data_type == "f"):
                continue
            if str(cell.value) in colors:
                cell.fill = PatternFill()  # the color belongs to the old value
            set_cell(cell, excel_value(value), colors)
            if is_amount and cell.number_format == "General":
                cell.number_format = "#,##0"


def _set_remark(heading: Any, remark: str) -> None:
    """Put the remark in a heading's comment, after anything that the user wrote there."""
    users_text = OWN_REMARK.sub("", heading.comment.text).strip() if heading.comment else ""
    if users_text:
        heading.comment = Comment(f"{users_text}\n{remark}", heading.comment.author)
    else:
        heading.comment = Comment(remark, "bmfkit")


def _find_free_columns(sheet: Any, table: SheetTable, count: int) -> tuple[int, int]:
    """Return the number of the last column with a heading, and of the first of `count` empty columns to its right."""
    used = {position + 1 for position in table.positions}
    excel_tables = [CellRange(excel_table.ref) for excel_table in sheet.tables.values()]
    for area in [*sheet.merged_cells.ranges, *excel_tables]:
        if area.max_row >= table.header_number:
            used.update(range(area.min_col, area.max_col + 1))
    with_heading = [column for column in used if sheet.cell(table.header_number, column).value is not None]
    last_heading = max(with_heading, default=min(used))
    for first in range(last_heading + 1, MAX_COLUMNS - count + 2):
        if used.isdisjoint(range(first, first + count)):
            return last_heading, first
    raise UsageError(f"The sheet {sheet.title!r} has no room for {count} more columns. Write CSV or parquet.")


def _copy_heading_style(model: Any, heading: Any) -> None:
    if model.has_style:
        for attribute in ("font", "fill", "border", "alignment"):
            setattr(heading, attribute, copy(getattr(model, attribute)))
    else:
        heading.font = Font(name=model.font.name, size=model.font.size, bold=True)


def _set_widths(sheet: Any, first: int, added: pl.DataFrame) -> None:
    """Set the widths of the added columns.

    One width setting can span many columns, and Excel refuses a file in which two spans overlap. So any span that
    covers the added columns is first cut into the part before them and the part after them.
    """
    last = first + added.width - 1
    spans = sheet.column_dimensions
    for letter, span in list(spans.items()):
        overlaps = span.min and span.min <= last and first <= span.max
        if not overlaps:
            continue
        if span.max > last:
            after = copy(span)
            after.index = get_column_letter(last + 1)
            after.min = last + 1
            spans[after.index] = after
        span.max = first - 1
        if span.min >= first:
            del spans[letter]
    for column, values in enumerate(added, first):
        spans[get_column_letter(column)].width = column_width(values)


def _widen_filters(sheet: Any, header_row: int, key_column: int, first: int, last: int) -> None:
    """Extend the filter or Excel table that has the key column over the added columns, `first` to `last`.

    Sorting moves only the columns inside the filter, so it would otherwise separate the added values from their rows.
    """
    for filtered in (sheet.auto_filter, *sheet.tables.values()):
        if not filtered.ref:
            continue
        area = CellRange(filtered.ref)
        has_key = area.min_row == header_row and area.min_col <= key_column <= area.max_col
        if not has_key or area.max_col >= last:
            continue
        if area.max_col < first - 1:  # widening would take in whatever is between the filter and the added columns
            warn(
                f"On the sheet {sheet.title!r}, the added columns start at {get_column_letter(first)}, and are not "
                "next to the "
                f"filter over {area.coord}. Widen the filter before you sort, or they will not move with their rows."
            )
            continue
        to_widen = [filtered]
        if isinstance(filtered, Table):
            next_id = max(column.id for column in filtered.tableColumns) + 1
            names = [sheet.cell(header_row, column).value for column in range(first, last + 1)]
            filtered.tableColumns += [TableColumn(id=number, name=name) for number, name in enumerate(names, next_id)]
            to_widen += filter(None, (filtered.autoFilter, filtered.sortState))
        for item in to_widen:
            widened = CellRange(item.ref)
            widened.max_col = last
            item.ref = widened.coord


def _resize_comments(sheet: Any) -> None:
    """Fit each comment box to its text. openpyxl loses the original size, and its default size hides long text."""
    for cell in sheet._cells.values():  # the public iterators would create a cell for every gap
        if cell.comment:
            lines = sum(1 + len(line) // 45 for line in cell.comment.text.splitlines())
            cell.comment.width = 320
            cell.comment.height = max(80, 20 * (lines + 1))


def _finish_xml(original: Path, edited: Path, sheet_names: Mapping[str, str], target: Path) -> None:
    """Copy `edited` to `target`, marking spaces as preserved and giving each formula its result from `original`.

    Excel would calculate the results on opening the file, but a preview, pandas or bmfkit would find blank cells.
    `sheet_names` maps the files in the zip of `edited` to the sheets of `original`.
    """
    with open_xlsx(original) as workbook, ZipFile(edited) as source, ZipFile(target, "w", ZIP_DEFLATED) as output:
        for name in source.namelist():
            content = source.read(name)
            if name in sheet_names or name.startswith(("xl/sharedStrings", "xl/comments/")):
                content = UNPRESERVED_SPACE.sub('<t xml:space="preserve">', content.decode()).encode()
            if name in sheet_names and workbook.formulas:
                results = workbook.formula_results(sheet_names[name])
                add_result = partial(_formula_with_result, results, workbook.values.epoch)
                content = FORMULA_CELL.sub(add_result, content.decode()).encode()
            output.writestr(name, content)


def _formula_with_result(results: Mapping[str, Any], epoch: dt.datetime, match: re.Match[str]) -> str:
    """Return the XML of the formula cell in `match`, with its saved result if it has one."""
    coordinate, attributes, formula = match.groups()
    cell = results.get(coordinate)
    if cell is None or (cell.value is None and cell.data_type == "n"):
        return match[0]
    value = cell.value
    if cell.data_type == "b":
        value = int(value)
    elif cell.data_type == "d":
        value = to_excel(value, epoch)  # type: ignore[no-untyped-call]
    text = "" if value is None else escape(str(value))
    xml_type = XML_TYPES.get(cell.data_type, "str")
    other_attributes = re.sub(r' t="\w+"', "", attributes)
    return f'<c r="{coordinate}"{other_attributes} t="{xml_type}">{formula}<v>{text}</v>'


def _warn_about_losses(source: Path, target: Path, load_warnings: Sequence[warnings.WarningMessage]) -> None:
    kept = _count_fragile_contents(target)
    lost = list(_count_fragile_contents(source) - kept)
    for warning in load_warnings:
        # openpyxl warns about what it drops, such as sparklines. Its warnings about the stylesheet are only repairs.
        if warning.category is UserWarning and Path(warning.filename).stem != "stylesheet":
            feature = str(warning.message).partition(" is not supported")[0].rstrip(".")
            if feature not in lost:
                lost.append(feature)
    if lost:
        warn(
            f"{target.name} is missing some features of {source.name}, which is unchanged. Not kept: {'; '.join(lost)}."
        )
    if kept["charts"]:
        warn(f"The charts in {target.name} were redrawn, and may have lost some of their formatting.")


def _count_fragile_contents(path: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    shapes = 0
    with ZipFile(path) as archive:
        for name in archive.namelist():
            counts.update(content for prefix, content in FRAGILE_FILES.items() if name.startswith(prefix))
            if name.startswith("xl/drawings/drawing"):
                drawing = archive.read(name)
                shapes += sum(drawing.count(tag) for tag in SHAPE_TAGS)
    counts["shapes and text boxes"] = shapes
    return counts
