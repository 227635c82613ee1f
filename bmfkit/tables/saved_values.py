"""Putting back the values that a workbook had saved for its formulas.

openpyxl writes each formula without one. Excel would work it out on opening, but a preview, pandas or bmfkit itself
would find the cell blank.
"""

import datetime as dt
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile

from openpyxl.utils.datetime import to_excel

from bmfkit.tables.sheet_reading import opened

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
