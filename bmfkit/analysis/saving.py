"""An answer as a file."""

from pathlib import Path

import polars as pl

from bmfkit.analysis.protection import check_output
from bmfkit.store import catalog
from bmfkit.store.workspace import Workspace
from bmfkit.tables.writing import write_table
from bmfkit.transforms.dictionary import described

#: For Stata's variable labels: the columns that answers add to the table's own.
LABELS = {
    "count": "Organizations",
    "total_assets": "Total assets, in dollars",
    "total_income": "Total income, in dollars",
    "total_revenue": "Total revenue, in dollars",
    "with_assets": "Organizations that report assets",
    "with_income": "Organizations that report income",
    "with_revenue": "Organizations that report revenue",
    "population": "Census Bureau's estimate of the population",
    "per_10000": "Organizations for 10,000 people",
    "is_partial": "The metro area reaches into a state that is left out",
    "county_name": "County, by ZIP",
    "county_fips": "FIPS code of the county",
    "cbsa_code": "Code of the metropolitan or micropolitan area",
    "cbsa_name": "Metropolitan or micropolitan area",
    "latitude": "Latitude of the ZIP's centre",
    "longitude": "Longitude of the ZIP's centre",
    "year": "Year of the IRS's release",
    "vintage": "Month of the list that the row is from",
    "tax_year": "Year in which the period of the return ends",
    "is_entry": "Not listed in the panel's previous year",
    "is_exit": "Not listed in the panel's next year",
    "is_active": "Still listed",
    "first_vintage_ym": "First month in which it was listed",
    "last_vintage_ym": "Last month in which it was listed",
    "exit_vintage_ym": "First month without it, if it has not come back",
    "bmf_match": "Whether the row's EIN was found",
}


def save(
    table: pl.DataFrame | pl.LazyFrame, path: Path, workspace: Workspace, *inputs: Path | None, verbatim: bool
) -> None:
    """Write the table in the format that its name asks for, unless that would overwrite something protected."""
    check_output(workspace, path, *inputs)
    write_table(table, path, verbatim=verbatim, labels=lambda: _labels(workspace))


def _labels(workspace: Workspace) -> dict[str, str]:
    recorded = {each["name"]: each["description"] for built in catalog.manifests(workspace) for each in built.columns}
    return LABELS | dict(described().select("name", "description").rows()) | recorded
