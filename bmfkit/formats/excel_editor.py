"""A user's workbook, given back as theirs, with columns added to the right of its tables."""

import datetime as dt
import re
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import polars as pl
from openpyxl.comments import Comment
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import to_excel
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.worksheet.table import Table, TableColumn

from bmfkit.core.errors import UsageError, warn
from bmfkit.core.files import atomic
from bmfkit.formats.excel_reader import opened, readable
from bmfkit.formats.excel_writer import (
    SIGNATURE,
    WorkbookExtras,
    add_sheet,
    check_table,
    colour,
    put,
    storable,
    width_of,
)
from bmfkit.formats.header import MAX_COLUMNS
from bmfkit.formats.tables import SheetTable

# Putting back the values that a workbook had saved for its formulas.
#
# openpyxl writes each formula without one. Excel would work it out on opening, but a preview, pandas or bmfkit itself
# would find the cell blank.


#: A formula's cell, as openpyxl writes it.
BARE_FORMULA = re.compile(r'<c r="(\w+)"([^>]*)>(<f(?: [^>]*)?(?:/>|>[^<]*</f>))<v\s*(?:/>|></v>)')


def copy_with_saved_values(original: Path, written: Path, sheet_files: Mapping[str, str], target: Path) -> None:
    """`written` is openpyxl's copy of `original`, and `sheet_files` names the sheet that each file in it holds."""
    with opened(original) as book, ZipFile(written) as source, ZipFile(target, "w", ZIP_DEFLATED) as copy:
        for name in source.namelist():
            content = source.read(name)
            if name in sheet_files and book.formulas:
                restore = partial(_with_value, book.saved_values(sheet_files[name]), book.values.epoch)
                content = BARE_FORMULA.sub(restore, content.decode()).encode()
            copy.writestr(name, content)


def _with_value(cells: Mapping[str, Any], epoch: dt.datetime, formula: re.Match[str]) -> str:
    place, attributes, text = formula.groups()
    cell = cells.get(place)
    if cell is None or (cell.value is None and cell.data_type == "n"):
        return formula[0]
    kind = {"b": "b", "e": "e", "n": "n", "d": "n"}.get(cell.data_type, "str")
    value = int(cell.value) if kind == "b" else cell.value
    if cell.data_type == "d":
        value = to_excel(value, epoch)  # type: ignore[no-untyped-call]
    others = re.sub(r' t="\w+"', "", attributes)
    return f'<c r="{place}"{others} t="{kind}">{text}<v>{"" if value is None else escape(str(value))}</v>'


#: What openpyxl may drop, by how its files in the workbook's zip begin, or by a tag in its drawings.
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
SHAPE_TAGS = (b":sp>", b":cxnSp>", b"</sp>")


@dataclass(frozen=True)
class Addition:
    part: SheetTable
    key: str  # its column that says what each row is
    columns: pl.DataFrame  # a row for each of the part's. One with the name of a column of the part replaces that
    remark: str  # for the first heading


def extend_workbook(source: Path, target: Path, additions: Sequence[Addition], extras: WorkbookExtras) -> None:
    """Says what of the workbook could not be kept."""
    with readable(source), source.open("rb") as file, warnings.catch_warnings(record=True, action="always") as remarks:
        workbook = openpyxl.load_workbook(file, rich_text=True)
    theirs = workbook.worksheets
    for addition in additions:
        check_table(addition.columns)
        _extend(workbook[str(addition.part.member.inner)], addition, extras)
    for name, table in extras.sheets.items():
        check_table(table)
        add_sheet(workbook, name, table, extras)  # beside an earlier run's, which may hold notes, it gets a number
    for sheet in workbook.worksheets:
        _size_comments(sheet)
    workbook.properties.lastModifiedBy = SIGNATURE
    with atomic(target) as draft, TemporaryDirectory() as scratch:
        workbook.save(written := Path(scratch, "written.xlsx"))
        sheet_files = {sheet.path.lstrip("/"): sheet.title for sheet in theirs}
        copy_with_saved_values(source, written, sheet_files, draft)
    had, has = _fragile_contents(source), _fragile_contents(target)
    dropped = [str(each.message).partition(" is not supported")[0].rstrip(".") for each in remarks if _is_a_loss(each)]
    if lost := [*(had - has), *dict.fromkeys(dropped)]:
        warn(f"{target.name} could not keep all of {source.name}, which is unchanged. Not kept: {'; '.join(lost)}.")
    if has["charts"]:
        warn(f"The charts in {target.name} were redrawn, and may have lost some of their formatting.")


def _size_comments(sheet: Any) -> None:
    """openpyxl forgets the size of each box, and its default hides a long text."""
    for cell in sheet._cells.values():  # the public ways would make a cell of every gap
        if cell.comment:
            lines = sum(1 + len(line) // 45 for line in cell.comment.text.splitlines())
            cell.comment.width, cell.comment.height = 320, max(80, 20 * (lines + 1))


def _is_a_loss(remark: warnings.WarningMessage) -> bool:
    """These are openpyxl's own words for what it drops, such as sparklines. Its stylesheet only mends."""
    return remark.category is UserWarning and Path(remark.filename).stem != "stylesheet"


def _fragile_contents(path: Path) -> Counter[str]:
    with ZipFile(path) as archive:
        names = archive.namelist()
        found = Counter(what for name in names for start, what in FRAGILE_FILES.items() if name.startswith(start))
        drawings = [archive.read(name) for name in names if name.startswith("xl/drawings/drawing")]
    found["shapes and text boxes"] = sum(drawing.count(tag) for drawing in drawings for tag in SHAPE_TAGS)
    return found


def _extend(sheet: Any, addition: Addition, extras: WorkbookExtras) -> None:
    part, added = addition.part, addition.columns
    places = {name: at + 1 for name, at in zip(part.rows.columns, part.columns, strict=True)}
    if new := [name for name in added.columns if name not in places]:
        last_heading, first = _free_columns(sheet, part, len(new))
        places |= {name: column for column, name in enumerate(new, first)}
        for name in new:
            heading = put(sheet.cell(part.header_number, places[name]), storable(name))
            _style_like(heading, sheet.cell(part.header_number, last_heading))
        _set_widths(sheet, first, added.select(new))
        _widen_filters(sheet, part.header_number, places[addition.key], first, first + len(new) - 1)
    sheet.cell(part.header_number, places[added.columns[0]]).comment = Comment(addition.remark, SIGNATURE)
    for values in added:
        colours = extras.colours_of(values.name)
        for number, value in zip(part.numbers, values, strict=True):
            if value is not None or values.name not in new:
                cell = colour(put(sheet.cell(number, places[values.name]), storable(value)), colours)
                if values.name.endswith("_amount") and cell.number_format == "General":
                    cell.number_format = "#,##0"


def _style_like(heading: Any, model: Any) -> None:
    if model.has_style:
        for aspect in ("font", "fill", "border", "alignment"):
            setattr(heading, aspect, copy(getattr(model, aspect)))
    else:
        heading.font = Font(name=model.font.name, size=model.font.size, bold=True)


def _free_columns(sheet: Any, part: SheetTable, count: int) -> tuple[int, int]:
    """The last column with a heading, and the first of enough empty ones to its right. Both are from 1."""
    used = {at + 1 for at in part.columns}
    for area in [*sheet.merged_cells.ranges, *(CellRange(table.ref) for table in sheet.tables.values())]:
        if area.max_row >= part.header_number:
            used.update(range(area.min_col, area.max_col + 1))
    headed = [column for column in used if sheet.cell(part.header_number, column).value is not None]
    last_heading = max(headed, default=min(used))
    for first in range(last_heading + 1, MAX_COLUMNS - count + 2):
        if used.isdisjoint(range(first, first + count)):
            return last_heading, first
    raise UsageError(f"The sheet {sheet.title!r} has no room for {count} more columns. Write CSV or parquet.")


def _set_widths(sheet: Any, first: int, added: pl.DataFrame) -> None:
    """One record can size many columns, and Excel refuses records that overlap, so those in the way are cut around."""
    last, records = first + added.width - 1, sheet.column_dimensions
    for letter, record in list(records.items()):
        if record.min and record.min <= last and first <= record.max:
            if record.max > last:
                beyond = records[get_column_letter(last + 1)] = copy(record)
                beyond.index, beyond.min = get_column_letter(last + 1), last + 1
            record.max = first - 1
            if record.min >= first:
                del records[letter]
    for column, values in enumerate(added, first):
        records[get_column_letter(column)].width = width_of(values)


def _widen_filters(sheet: Any, header: int, key: int, first: int, last: int) -> None:
    """Sorting by a filter moves only the columns that it spans, and would part ours from their rows."""
    for owner in (sheet.auto_filter, *sheet.tables.values()):
        area = CellRange(owner.ref or "A1")
        if not (owner.ref and area.min_row == header and area.min_col <= key <= area.max_col) or area.max_col >= last:
            continue
        if area.max_col < first - 1:  # it would take in whatever lies between
            warn(
                f"On the sheet {sheet.title!r}, the added columns start at {get_column_letter(first)}, apart from the "
                f"filter over {area.coord}. Widen it before you sort, or they will not move with their rows."
            )
            continue
        ranged = [owner]
        if isinstance(owner, Table):
            next_id = max(column.id for column in owner.tableColumns) + 1
            names = [sheet.cell(header, column).value for column in range(first, last + 1)]
            owner.tableColumns += [TableColumn(id=number, name=name) for number, name in enumerate(names, next_id)]
            ranged += filter(None, (owner.autoFilter, owner.sortState))
        for each in ranged:
            widened = CellRange(each.ref)
            widened.max_col = last
            each.ref = widened.coord
