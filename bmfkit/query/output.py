"""Writing results to files, without overwriting an input, a workspace's files or lookups."""

import datetime as dt
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

import polars as pl

from bmfkit.core.arguments import option
from bmfkit.core.errors import BmfError, UsageError
from bmfkit.core.files import PathLike
from bmfkit.core.provenance import Provenance, current_provenance, recorded
from bmfkit.datasets.registry import DATASETS
from bmfkit.formats.archive import list_tables
from bmfkit.formats.excel_writer import ABOUT_SHEET, NO_EXTRAS, WorkbookExtras, write_workbook
from bmfkit.formats.write import check_format, write_table
from bmfkit.lookups import NAMES
from bmfkit.query.citation import about_sheet
from bmfkit.query.fields import select
from bmfkit.query.filter_spec import Filters, takes_filters
from bmfkit.query.load import DatasetName, dataset_name, scan
from bmfkit.transforms.dictionary import described
from bmfkit.workspace import catalog
from bmfkit.workspace.paths import BMF, FOLDERS, Workspace
from bmfkit.workspace.settings import read_settings

VINTAGE_STEM = rf"(?:{'|'.join(DATASETS)})_[0-9]{{4}}_[0-9]{{2}}(?:_nccs)?"
OUTPUT_ENDINGS = "|".join(re.escape(name).replace(r"\.", r"(?:_failed)?\.") for name in FOLDERS)
#: A workspace's own files. Matching by pattern also protects other workspaces, and checkpoints in any folder.
WORKSPACE_FILE = re.compile(
    rf"/data/raw/{VINTAGE_STEM}(?:/.*|\.json)$"
    rf"|/(?:{'|'.join(set(FOLDERS.values()))})/{VINTAGE_STEM}_(?:{OUTPUT_ENDINGS})$"
    rf"|/{VINTAGE_STEM}_0[0-9]_[a-z]\w*\.(?:parquet|json)$"
    r"|/data/unified/bmf_unified\.parquet$|/docs/quality-reports/index\.html$",
    re.IGNORECASE,
)
#: Stata's variable labels for the columns that queries add to the stored columns.
LABELS = {
    "count": "Organizations",
    "total_assets": "Total assets, in dollars",
    "total_income": "Total income, in dollars",
    "total_revenue": "Total revenue, in dollars",
    "with_assets": "Organizations that report assets",
    "with_income": "Organizations that report income",
    "with_revenue": "Organizations that report revenue",
    "population": "Census Bureau's estimate of the population",
    "per_10000": "Organizations per 10,000 people",
    "is_partial": "The metro area reaches into a state that is left out",
    "county_name": "County, by ZIP",
    "county_fips": "FIPS code of the county",
    "cbsa_code": "Code of the metropolitan or micropolitan area",
    "cbsa_name": "Metropolitan or micropolitan area",
    "latitude": "Latitude of the ZIP's center",
    "longitude": "Longitude of the ZIP's center",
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
    "bmf_suggested_ein": "An EIN that differs by one typo, and whose name fits",
    "bmf_ein": "EIN of the organization that the name matched",
    "bmf_standing": "Whether a gift to it is in order, by the IRS's lists",
    "bmf_score": "Estimated chance that the best candidate is right",
}


@takes_filters
@recorded
def export(
    path: PathLike,
    vintage: str | None = None,
    *,
    root: PathLike | None = None,
    dataset: DatasetName = "bmf",
    as_of: str | dt.date | None = None,
    columns: str | Sequence[str] | None = None,
    sort: str | Sequence[str] | None = None,
    limit: int | None = None,
    by_state: bool = False,
    verbatim: bool = False,
    **filters: Unpack[Filters],
) -> pl.DataFrame:
    """Write the rows that `load` would return to a file, or to one file for each state.

    Args:
        path: The file to write. Its name ends in .csv, .parquet, .xlsx or .dta. An existing workbook is kept under
            a dated name. The last sheet of a workbook names its source and its filters.
        vintage: The month, like "2026-04". The default is the newest vintage that passed its checks.
        root: The workspace. The default is $BMFKIT_ROOT, or else the current folder.
        dataset: The list to export. The other lists take fewer filters than the BMF, as `load` describes.
        as_of: Use the vintage that was in force on this date, instead of naming a vintage.
        columns: The columns to write, as in `load`. The default is every stored column.
        sort: Filter names or columns to sort by. Amounts sort largest first. Put + or - before a name to choose.
        limit: Keep only this many rows, after sorting.
        by_state: Instead of orgs.csv, write orgs_AK.csv and so on, and orgs_no_state.csv for foreign rows.
        verbatim: In a CSV, do not put an apostrophe before text that a spreadsheet would run as a formula.
        **filters: Each filter takes one value or several, as in `load`.

    Returns:
        A DataFrame with the `path` and the number of `rows` of each file that was written.

    Raises:
        UsageError: An argument is not valid, the rows do not fit the format, or the file is protected: it belongs to a
            workspace, or holds lookups.
        NotFoundError: The vintage has not been built, or does not cover a state that you asked for.

    Example:
        >>> bmfkit.export("orgs.csv", state=["NH", "WY"], by_state=True).rows()
        [('orgs_NH.csv', 31), ('orgs_WY.csv', 50)]
    """
    workspace = Workspace.at(root)
    target = check_output(workspace, path)
    is_bmf = dataset_name(dataset) == BMF
    table = scan(vintage, root=root, dataset=dataset, as_of=as_of, sort=sort, limit=limit, **filters)
    rows = select(table, columns, stored_only=not is_bmf)
    files = {target: rows}
    if by_state:
        files = _files_by_state(target, rows, table.select(_state="org_addr_state" if is_bmf else "state"))

    for file in files:  # check every file before writing any
        check_output(workspace, file)
    written = []
    for file, part in sorted(files.items()):
        save(part, file, workspace, verbatim=verbatim, dataset=dataset_name(dataset))
        written.append((str(file), part.select(pl.len()).collect().item()))
    return pl.DataFrame(written, {"path": pl.String, "rows": pl.Int64}, orient="row")


def _files_by_state(target: Path, rows: pl.LazyFrame, states: pl.LazyFrame) -> dict[Path, pl.LazyFrame]:
    # The revocation list has each state as it was filed, and only a code is safe in a file name.
    codes = states.select(pl.col("_state").str.to_uppercase().str.extract("^[A-Z]{2}$", 0).fill_null("no_state"))
    table = pl.concat([rows, codes], how="horizontal").collect()
    parts = table.partition_by("_state", as_dict=True, include_key=False)
    return {target.with_stem(f"{target.stem}_{state}"): part.lazy() for (state,), part in parts.items()}


def save(
    table: pl.DataFrame | pl.LazyFrame,
    path: Path,
    workspace: Workspace,
    *inputs: Path | None,
    verbatim: bool,
    dataset: str = BMF,
    keep_earlier: bool = False,
    extras: WorkbookExtras = NO_EXTRAS,
) -> None:
    """Write the table in the format that the file's name asks for, unless that would overwrite a protected file."""
    target = check_output(workspace, path, *inputs)
    if target.suffix.lower() == ".xlsx":
        extras = _with_about_sheet(extras, workspace, current_provenance())
    labels = partial(variable_labels, workspace, dataset)
    write_table(table, target, verbatim=verbatim, keep_earlier=keep_earlier, labels=labels, extras=extras)


def save_workbook(
    sheets: Mapping[str, pl.DataFrame],
    path: Path,
    workspace: Workspace,
    *inputs: Path | None,
    provenance: Provenance,
    extras: WorkbookExtras = NO_EXTRAS,
) -> None:
    """Write a workbook with a sheet for each table, unless that would overwrite a protected file."""
    target = check_output(workspace, path, *inputs)
    write_workbook(target, sheets, _with_about_sheet(extras, workspace, provenance))


def _with_about_sheet(extras: WorkbookExtras, workspace: Workspace, provenance: Provenance) -> WorkbookExtras:
    return replace(extras, sheets={**extras.sheets, ABOUT_SHEET: about_sheet(workspace, provenance)})


def variable_labels(workspace: Workspace, dataset: str = BMF) -> dict[str, str]:
    """Return a description of every column that a result can have, including the user's own columns."""
    labels = LABELS | dict(described().select("name", "description").rows())
    for manifest in catalog.manifests(workspace, dataset):
        labels |= {column["name"]: column["description"] for column in manifest.columns}
    return labels


def output_path(path: PathLike) -> Path:
    """Return the file that an output argument names. A shell does not expand the ~ in --output=~/orgs.csv."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser fails on a name like ~orgs.csv)


def check_output(workspace: Workspace, path: PathLike, *inputs: Path | None) -> Path:
    """Return the file to write a table to, after checking that its format is known and that it is not protected."""
    target = output_path(path)
    check_format(target)
    _check_not_protected(workspace, target, inputs)
    return target


def check_page(workspace: Workspace, path: PathLike, *inputs: Path | None) -> Path:
    """Return the file to write an HTML page to, after checking that it is not protected."""
    target = output_path(path)
    if target.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{option('html')} writes a page, so it would overwrite {target}. End the name with .html.")
    _check_not_protected(workspace, target, inputs)
    return target


def _check_not_workspace_file(workspace: Workspace, target: Path) -> None:
    """Check that `target` is not a path where any workspace keeps its own files."""
    resolved = target.resolve()
    spellings = [resolved, target.absolute()]
    for folder in ("data/raw", *FOLDERS.values()):
        real_folder = (workspace.root / folder).resolve()  # the folder may be a link to another disk
        if resolved.is_relative_to(real_folder):
            spellings.append(workspace.root / folder / resolved.relative_to(real_folder))
    if any(WORKSPACE_FILE.search(path.as_posix()) for path in spellings):
        raise UsageError(f"{target} is a place for a workspace's own files. Give the output another name.")


def _check_not_protected(workspace: Workspace, target: Path, inputs: Sequence[Path | None]) -> None:
    _check_not_workspace_file(workspace, target)
    if not target.exists():
        return
    sources = [output_path(source) for source in inputs if source]
    if any(source.exists() and target.samefile(source) for source in sources):
        raise UsageError(f"The output would overwrite your file {target}. Give it another name.")
    if target.is_dir():
        raise UsageError(f"{target} is a folder. Give the output another name.")
    if _holds_lookups(workspace, target):
        raise UsageError(f"The output would overwrite the lookups in {target}. Give it another name.")


def _holds_lookups(workspace: Workspace, target: Path) -> bool:
    """Say whether the file is a workbook of lookups, or a table that the settings or the user's transforms read."""
    with suppress(BmfError):
        if any(member.kind == "xlsx" and member.inner in NAMES for member in list_tables(target)):
            return True
    in_use = set()
    with suppress(BmfError):
        for manifest in catalog.manifests(workspace):
            in_use |= set(manifest.rules.lookups or ()).difference(NAMES)  # a user's own table is recorded by its path
        if source := read_settings(workspace).lookups:
            in_use |= {source, *(f"{source}/{name}.csv" for name in NAMES)}
    return any(workspace.resolve(path).resolve() == target.resolve() for path in in_use)
