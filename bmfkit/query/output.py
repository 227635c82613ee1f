"""An answer as a file."""

import re
from contextlib import suppress
from pathlib import Path

import polars as pl

from bmfkit.core.errors import BmfError, UsageError
from bmfkit.datasets.registry import DATASETS
from bmfkit.formats.archive import members
from bmfkit.formats.write import check_format, write_table
from bmfkit.lookups import NAMES
from bmfkit.transforms.dictionary import described
from bmfkit.workspace import catalog
from bmfkit.workspace.paths import FOLDERS, Workspace
from bmfkit.workspace.settings import read_settings

# What no command writes over: its input, a workspace's files, lookups, or a workbook that a person has saved.


#: By the shape of their paths, so that another workspace's files are safe too, and checkpoints wherever they are.
MONTH = rf"(?:{'|'.join(DATASETS)})_[0-9]{{4}}_[0-9]{{2}}(?:_nccs)?"
OUTPUT = "|".join(re.escape(name).replace(r"\.", r"(?:_failed)?\.") for name in FOLDERS)
OWNED = re.compile(
    rf"/data/raw/{MONTH}(?:/.*|\.json)$"
    rf"|/(?:{'|'.join(set(FOLDERS.values()))})/{MONTH}_(?:{OUTPUT})$"
    rf"|/{MONTH}_0[0-9]_[a-z]\w*\.(?:parquet|json)$"
    r"|/data/unified/bmf_unified\.parquet$|/docs/quality-reports/index\.html$",
    re.IGNORECASE,
)


def check_output(workspace: Workspace, target: Path, *inputs: Path | None) -> None:
    """Refuse to write a table to `target` if that is in no format, or would destroy anything that is protected."""
    check_format(target)
    check_untouchable(workspace, target, *inputs)


def check_page(workspace: Workspace, target: Path, *inputs: Path | None) -> None:
    if target.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--html writes a page, so it would overwrite {target} with one. End the name with .html.")
    check_untouchable(workspace, target, *inputs)


def check_untouchable(workspace: Workspace, target: Path, *inputs: Path | None) -> None:
    check_not_owned(workspace, target)
    if not target.exists():
        return
    if any(source and source.exists() and target.samefile(source) for source in inputs):
        raise UsageError(f"The output would overwrite your file {target}. Give it another name.")
    if target.is_dir():
        raise UsageError(f"{target} is a folder. Give the output another name.")
    if _holds_lookups(workspace, target):
        raise UsageError(f"The output would overwrite the lookups in {target}. Give it another name.")
    if _is_their_workbook(target):
        raise UsageError(
            f"{target} is a workbook that you have saved. Give the output another name, or delete it first."
        )


def _is_their_workbook(target: Path) -> bool:
    with suppress(BmfError):
        if members(target)[0].kind == "xlsx":
            from bmfkit.formats.excel_writer import is_as_written

            return not is_as_written(target)
    return False


def check_not_owned(workspace: Workspace, target: Path) -> None:
    real = target.resolve()
    paths = [real, target.absolute()]
    for folder in ("data/raw", *FOLDERS.values()):  # it may be a link to another disk
        if real.is_relative_to(linked := (workspace.root / folder).resolve()):
            paths.append(workspace.root / folder / real.relative_to(linked))
    if any(OWNED.search(path.as_posix()) for path in paths):
        raise UsageError(f"{target} is a place for a workspace's own files. Give the output another name.")


def _holds_lookups(workspace: Workspace, target: Path) -> bool:
    """Whether it is a workbook of lookup tables, or a table that the settings or the user's transforms read."""
    real, used = target.resolve(), []
    with suppress(BmfError):
        if any(member.kind == "xlsx" and member.inner in NAMES for member in members(target)):
            return True
    with suppress(BmfError):
        used += [
            table for each in catalog.manifests(workspace) for table in each.rules.lookups or () if table not in NAMES
        ]
        if named := read_settings(workspace).lookups:
            used += [named, *(f"{named}/{table}.csv" for table in NAMES)]
    return any(workspace.resolve(name).resolve() == real for name in set(used))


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
    write_table(table, path, verbatim=verbatim, labels=lambda: variable_labels(workspace))


def variable_labels(workspace: Workspace) -> dict[str, str]:
    recorded = {each["name"]: each["description"] for built in catalog.manifests(workspace) for each in built.columns}
    return LABELS | dict(described().select("name", "description").rows()) | recorded
