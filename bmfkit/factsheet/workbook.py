"""Laying out a profile's workbook for a reader who does not know bmfkit's column names."""

from collections.abc import Mapping

import polars as pl

from bmfkit.factsheet.sheet import Sheet
from bmfkit.factsheet.subject import KINDS
from bmfkit.formats.excel_writer import WorkbookExtras

DOLLAR_COLUMNS = ("revenue", "assets", "total_revenue", "income", "total_assets", "total_income")
#: The integer columns that are not quantities, and so get no thousands separator.
IDENTIFIERS = ("year", "tax_year", "filing_requirement_code")
#: The headings that are not simply the column's name, capitalized and with spaces.
HEADINGS = {
    "count": "Organizations",
    "per_10000": "Per 10,000 people",
    "income": "Gross receipts",
    "total_income": "Total gross receipts",
    "with_income": "Number reporting gross receipts",
    "with_revenue": "Number reporting revenue",
    "with_assets": "Number reporting assets",
    "is_covered": "Covered by the data",
    "county_fips": "County FIPS code",
    "subsector_estimated": "Field code",
    "subsector_estimated_label": "Field",
    "ein": "EIN",
    "org_name_display": "Name",
    "org_addr_city": "City",
    "org_addr_state": "State",
    "org_addr_country": "Country",
    "vintage": "Month",
    "start_vintage": "First month",
    "end_vintage": "Last month",
    "start": "At start",
    "end": "At end",
}


def sheets_of(tables: Mapping[str, pl.DataFrame], sheet: Sheet) -> tuple[dict[str, pl.DataFrame], WorkbookExtras]:
    """Return the tables under plain headings, and the workbook's number formats and sheet of caveats."""
    notes = [("summary", note) for note in [*sheet.introduction, *sheet.dominance, *sheet.notes]]
    notes += [(name, note) for name, section in sheet.sections.items() for note in section.notes]
    quantities = [name for table in tables.values() for name in table.select(pl.selectors.integer()).columns]
    formats = {name: "#,##0" for name in quantities if name not in IDENTIFIERS}
    formats |= dict.fromkeys(DOLLAR_COLUMNS, "$#,##0") | {"share": "0.0%", "per_10000": "#,##0.0"}
    extras = WorkbookExtras(
        {"notes": pl.DataFrame(notes, ["Table", "Note"], orient="row")},
        number_formats={_heading(name): pattern for name, pattern in formats.items()},
    )
    kinds = pl.selectors.by_name("kind", require_all=False).replace(KINDS)
    return {name: table.with_columns(kinds).rename(_heading) for name, table in tables.items()}, extras


def _heading(column: str) -> str:
    return HEADINGS.get(column, column.replace("_", " ").capitalize())
