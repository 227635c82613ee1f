"""A user's workbook, given back as theirs, with columns added to the right of its tables."""

import warnings
from collections import Counter
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import openpyxl
import polars as pl
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.worksheet.table import TableColumn

from bmfkit.errors import UsageError, note, warn
from bmfkit.files import atomic
from bmfkit.tables.headers import MAX_COLUMNS
from bmfkit.tables.reading import Part
from bmfkit.tables.sheet_reading import has_formulas, readable
from bmfkit.tables.sheet_writing import check_table, put, storable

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
WIDEST_COLUMN = 45


def extend_workbook(source: Path, target: Path, additions: Sequence[tuple[Part, pl.DataFrame]]) -> None:
    """Each frame has a row for each of its part's. Says what of the workbook could not be kept."""
    with readable(source), source.open("rb") as file, warnings.catch_warnings(record=True, action="always") as remarks:
        workbook = openpyxl.load_workbook(file, rich_text=True)
    for part, added in additions:
        check_table(added)
        _extend(workbook[str(part.member.inner)], part, added)
    with atomic(target) as draft:
        workbook.save(draft)
    had, has = _fragile_contents(source), _fragile_contents(target)
    lost = [*(had - has), *dict.fromkeys(str(each.message).rstrip(".") for each in remarks if _is_a_loss(each))]
    if lost:
        warn(f"{target.name} could not keep all of {source.name}, which is unchanged. Not kept: {'; '.join(lost)}.")
    if has["charts"]:
        warn(f"The charts in {target.name} were redrawn, and may have lost some of their formatting.")
    if has_formulas(target):
        note(f"The formulas in {target.name} show their values once it has been opened in Excel or LibreOffice.")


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


def _extend(sheet: Any, part: Part, added: pl.DataFrame) -> None:
    last_heading, first = _free_columns(sheet, part, added.width)
    _set_widths(sheet, first, added)
    model = sheet.cell(part.header_number, last_heading)
    for column, values in enumerate(added, first):
        heading = put(sheet.cell(part.header_number, column), storable(values.name))
        if model.has_style:
            for aspect in ("font", "fill", "border", "alignment"):
                setattr(heading, aspect, copy(getattr(model, aspect)))
        else:
            heading.font = Font(name=model.font.name, size=model.font.size, bold=True)
        for number, value in zip(part.numbers, values, strict=True):
            if value is not None:
                cell = put(sheet.cell(number, column), storable(value))
                if values.name.endswith("_amount"):
                    cell.number_format = "#,##0"
    _widen_filters(sheet, part.header_number, first, first + added.width - 1)


def _free_columns(sheet: Any, part: Part, count: int) -> tuple[int, int]:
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
        longest = max(len(values.name), *(len(str(value)) + 2 for value in values.head(1000)), 0)
        records[get_column_letter(column)].width = min(longest + 3, WIDEST_COLUMN)


def _widen_filters(sheet: Any, header: int, first: int, last: int) -> None:
    """Sorting by a filter moves only the columns that it spans, and would part ours from their rows."""

    def widened(reference: str) -> str:
        area = CellRange(reference)
        area.max_col = max(area.max_col, last)
        return str(area.coord)

    if sheet.auto_filter.ref and CellRange(sheet.auto_filter.ref).min_row == header:
        sheet.auto_filter.ref = widened(sheet.auto_filter.ref)
    for table in sheet.tables.values():
        area = CellRange(table.ref)
        if (area.min_row, area.max_col) == (header, first - 1):
            next_id = max(column.id for column in table.tableColumns) + 1
            names = [sheet.cell(header, column).value for column in range(first, last + 1)]
            table.tableColumns += [TableColumn(id=number, name=name) for number, name in enumerate(names, next_id)]
            for ranged in filter(None, (table, table.autoFilter, table.sortState)):
                ranged.ref = widened(ranged.ref)
