"""Helpers that write the kinds of file that users bring."""

from pathlib import Path

import openpyxl
import polars as pl
from factory import TESTS, write
from openpyxl.styles import Font, PatternFill

import bmfkit

FILES = TESTS / "files"
#: Three EINs that are in the sample, and in `factory.organizations()`.
A, B, C = "07-0000002", "07-0000003", "07-0000004"


def workbook(name, hidden=(), **sheets):
    """Save and return a workbook. Each sheet is a frame or a list of rows."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, content in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        rows = [content.columns, *content.rows()] if isinstance(content, pl.DataFrame) else content
        for row in rows:
            sheet.append(list(row))
    book.active = next(index for index, title in enumerate(sheets) if title not in hidden)
    book.save(name)
    return book


def grants_workbook():
    """Save g.xlsx, and return its workbook with a merged title and formats that are not yet saved."""
    lines = [["Grants 2026"], [], ["Name", "Tax ID", "Sum", "Twice"], ["One", A, 5, "=C4*2"], [], ["Two", None, 6]]
    book = workbook("g.xlsx", Grants=lines, Notes=[["Keep me"]])
    sheet = book["Grants"]
    sheet.merge_cells("A1:H1")
    sheet["D3"].font = Font(bold=True, color="FFFFFF")
    sheet["D3"].fill = PatternFill("solid", fgColor="003366")
    sheet["C4"].number_format = '"$"#,##0'
    return book


def text_file(text, name="mine.csv"):
    return write(text.encode() if isinstance(text, str) else text, Path(name).resolve())


def own_columns(source, **options):
    """Enrich a list, and return only the user's own columns."""
    table = bmfkit.enrich(source, name="", columns="org_kind", **options)
    return table.drop("bmf_match", "org_kind")
