"""An answer as a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from bmfkit.analysis.lists import UserList, for_cells
from bmfkit.analysis.protection import check_output
from bmfkit.errors import UsageError
from bmfkit.store import catalog
from bmfkit.store.workspace import Workspace
from bmfkit.tables.extras import NO_EXTRAS, Extras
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
    "bmf_match": "Whether the row's organization was found",
    "bmf_name_agrees": "Whether the row's name fits its EIN",
    "bmf_suggested_ein": "An EIN one slip away, whose name fits",
    "bmf_ein": "EIN of the organization that the name matched",
    "bmf_standing": "Whether a gift to it is in order, by the IRS's lists",
    "bmf_score": "Estimated chance that the best candidate is right",
}


def save(
    table: pl.DataFrame | pl.LazyFrame, path: Path, workspace: Workspace, *inputs: Path | None, verbatim: bool
) -> None:
    """Write the table in the format that its name asks for, unless that would overwrite something protected."""
    check_output(workspace, path, *inputs)
    write_table(table, path, verbatim=verbatim, labels=lambda: _labels(workspace))


def check_destination(given: UserList, output: Path | None, workspace: Workspace) -> None:
    """Before the work, so that none is wasted."""
    if output and not isinstance(given.table, pl.DataFrame | pl.LazyFrame):
        raise UsageError("For a pandas frame, leave out `output`, and save the result with pandas.")
    if output:
        check_output(workspace, output, given.path)


def hand_back(
    given: UserList,
    added: pl.DataFrame,
    output: Path | None,
    workspace: Workspace,
    *,
    remark: str,
    verbatim: bool,
    earlier: Mapping[str, str] | None = None,
    extras: Extras = NO_EXTRAS,
) -> Any:
    """The user's table with these columns, also written to any `output` that has passed `check_destination`."""
    if output and given.can_be_extended_as(output):
        return given.extend_workbook(added, earlier or {}, output, remark, extras)
    result = given.with_columns(added)
    if output:
        table = result.lazy().collect()
        table = table if output.suffix.lower() == ".parquet" else for_cells(table)
        write_table(table, output, verbatim=verbatim, labels=lambda: _labels(workspace), extras=extras)
    return result


def _labels(workspace: Workspace) -> dict[str, str]:
    recorded = {each["name"]: each["description"] for built in catalog.manifests(workspace) for each in built.columns}
    return LABELS | dict(described().select("name", "description").rows()) | recorded
