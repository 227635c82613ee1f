"""Loading one vintage with filters, and warning when the result covers less than the filters ask for."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, Unpack

import polars as pl

from bmfkit.core.arguments import as_list, option
from bmfkit.core.errors import UsageError, unknown_value, warn
from bmfkit.core.files import PathLike
from bmfkit.core.parquet import aligned
from bmfkit.core.wording import counted, listed
from bmfkit.lookups import bundled
from bmfkit.query.fields import AMOUNTS, Source, lowercase, ranked, select
from bmfkit.query.filter_spec import Filters, takes_filters
from bmfkit.query.filters import conditions, missing_values, passing
from bmfkit.query.named_places import areas_asked, check_coverage, warn_of_unclear_cities
from bmfkit.query.place_names import in_cities
from bmfkit.query.records import parse_eins
from bmfkit.transforms.identity.addresses import written_out
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import BMF, PUB78, REVOCATIONS, Workspace
from bmfkit.workspace.scope import STRAY_SHARE, area_of

DatasetName: TypeAlias = Literal["bmf", "pub78", "revocations"]

#: The default columns wherever organizations are listed for a person to read.
BRIEF_COLUMNS = [
    "ein",
    "org_name_display",
    "dba_name",
    "org_addr_city",
    "org_addr_state",
    "org_kind",
    "ntee_code_clean",
    "revenue_amount",
]
#: An amount is too rare to total or to sort by unless at least one in this many organizations report it.
LEAST_ONE_IN = 10
#: The filters that the IRS's other lists have the columns for.
LIST_FILTERS = {
    PUB78: ("state", "city", "foreign", "ein"),
    REVOCATIONS: ("state", "city", "county", "metro", "zip", "foreign", "ein", "subsection"),
}


@takes_filters
def load(
    vintage: str | None = None,
    *,
    root: PathLike | None = None,
    dataset: DatasetName = "bmf",
    as_of: str | dt.date | None = None,
    columns: str | Sequence[str] | None = None,
    sort: str | Sequence[str] | None = None,
    limit: int | None = None,
    **filters: Unpack[Filters],
) -> pl.DataFrame:
    """Load the organizations of one vintage that pass the filters.

    Args:
        vintage: The month, like "2026-04". The default is the newest vintage that passed its checks.
        root: The workspace. The default is $BMFKIT_ROOT, or else the current folder.
        dataset: The list to load. "pub78" takes only the filters state, city, foreign and ein. "revocations" also takes
            county, metro, zip and subsection.
        as_of: Use the vintage that was in force on this date, instead of naming a vintage.
        columns: The columns to return. The default is every stored column. For the BMF you can also use any
            short name, like "county", "size", "age", "revenue", "subsector_label" or "subsector_estimated".
        sort: Short names or columns to sort by. Amounts sort largest first. Prefix + or - to set the direction.
        limit: Keep only this many rows, after sorting.
        **filters: Each filter takes one value or several, in any letter case, and a row must pass every filter. A row
            without the value that a filter needs is excluded, with a warning that counts such rows.

    Returns:
        A DataFrame with a row for each organization, in the IRS's order unless you sort it.

    Raises:
        UsageError: A filter, a value or a column is unknown, or a filter does not apply to the dataset.
        NotFoundError: The vintage has not been built, or does not cover a state that you asked for.

    Example:
        >>> bmfkit.load(state="WY", columns=["ein", "revenue"], sort="revenue", limit=2).rows()
        [('07-0000512', 215906466), ('07-0000696', 126640339)]
        >>> bmfkit.load(dataset="pub78", ein="07-0000001", columns=["org_name", "donee_codes"]).rows()
        [('Made-Up Order Of The Sample', 'GROUP')]
    """
    table = scan(vintage, root=root, dataset=dataset, as_of=as_of, columns=columns, sort=sort, limit=limit, **filters)
    return table.collect()


@takes_filters
def scan(
    vintage: str | None = None,
    *,
    root: PathLike | None = None,
    dataset: DatasetName = "bmf",
    as_of: str | dt.date | None = None,
    columns: str | Sequence[str] | None = None,
    sort: str | Sequence[str] | None = None,
    limit: int | None = None,
    **filters: Unpack[Filters],
) -> pl.LazyFrame:
    """Return what `load` would, as a LazyFrame, so that polars reads only what your query needs.

    Args:
        vintage: The month, like "2026-04". The default is the newest vintage that passed its checks.
        root: The workspace. The default is $BMFKIT_ROOT, or else the current folder.
        dataset: The list to scan. The other lists take fewer filters than the BMF, as `load` describes.
        as_of: Use the vintage that was in force on this date, instead of naming a vintage.
        columns: The columns to return, as in `load`. The default is every stored column.
        sort: Short names or columns to sort by. Amounts sort largest first. Prefix + or - to set the direction.
        limit: Keep only this many rows, after sorting.
        **filters: Each filter takes one value or several, as in `load`.

    Returns:
        A LazyFrame with a row for each organization.

    Raises:
        UsageError: A filter, a value or a column is unknown, or a filter does not apply to the dataset.
        NotFoundError: The vintage has not been built, or does not cover a state that you asked for.

    Example:
        >>> bmfkit.scan(state="WY", columns="revenue").median().collect().item()
        280733.0
    """
    name = dataset_name(dataset)
    _check_filters_apply(name, filters)
    workspace = Workspace.at(root)
    manifest = catalog.select_vintage(workspace, vintage, as_of, areas_asked(filters), name)
    table = filtered(workspace, manifest, filters)
    rows = ranked(table, sort, limit, manifest, stored_only=name != BMF)
    warn_of_rare_amounts(table, lowercase(sort))
    return select(rows, columns, manifest, stored_only=name != BMF)


def dataset_name(text: str) -> str:
    """Return the name of the one dataset that the user typed, in any letter case."""
    name = str(text).strip().lower()
    if name not in (BMF, *LIST_FILTERS):
        raise unknown_value("dataset", text, [BMF, *LIST_FILTERS])
    return name


def _check_filters_apply(dataset: str, filters: Mapping[str, Any]) -> None:
    for name in filters:
        if dataset != BMF and name not in LIST_FILTERS[dataset]:
            raise UsageError(
                f"{option(name)} does not apply to {dataset}, which lacks that column. "
                f"Its filters are {', '.join(LIST_FILTERS[dataset])}."
            )


def filtered(workspace: Workspace, manifest: Manifest, filters: Mapping[str, Any]) -> pl.LazyFrame:
    """Scan a vintage and keep the rows that pass the filters."""
    table = catalog.scan_processed(workspace, manifest)
    if not filters:
        return table
    address = _address_in_bmf_columns(manifest.dataset)
    table = table.with_columns(**address)
    found = checked_conditions(table, filters, manifest)
    _warn_of_absent_eins(table, filters, manifest)
    if "tax_year" in filters:
        warn(
            "A vintage has only each organization's latest return, so this leaves out those that have filed for a "
            "later year. For a year's totals, use the panel by tax year."
        )
    return passing(table, found).drop(list(address))


def filtered_months(workspace: Workspace, manifests: Sequence[Manifest], filters: Mapping[str, Any]) -> pl.LazyFrame:
    """Stack several vintages with a `vintage` column, and keep the rows that pass the filters."""
    tables = aligned([catalog.scan_processed(workspace, manifest) for manifest in manifests])
    table = pl.concat(
        table.with_columns(vintage=pl.lit(manifest.vintage)) for table, manifest in zip(tables, manifests, strict=True)
    )
    return passing(table, checked_conditions(table, filters, *manifests))


def areas_over_time(workspace: Workspace, manifests: Sequence[Manifest], filters: Mapping[str, Any]) -> list[str]:
    """Return `areas_asked`. For a city without a state, return the areas in which these vintages have that city."""
    areas = areas_asked(filters)
    if areas or "city" not in filters:
        return areas
    area = area_of(pl.col("org_addr_state"))
    scans = [catalog.scan_processed(workspace, manifest) for manifest in manifests]
    counts = pl.concat(scan.filter(in_cities(filters["city"])).group_by(area).len() for scan in scans)
    sizes = counts.group_by("area").agg(pl.max("len")).collect()
    return sorted(sizes.filter(pl.col("len") > STRAY_SHARE * pl.sum("len"))["area"])


def _address_in_bmf_columns(dataset: str) -> dict[str, pl.Expr]:
    """Return another list's address under the BMF's column names, which the filters read."""
    if dataset == BMF:
        return {}
    state = pl.col("state").str.to_uppercase()
    address = {
        "org_addr_state": state,
        "org_addr_city": written_out(pl.col("city").str.to_uppercase(), state, bundled("city_name")),
        "org_addr_is_foreign": (~pl.col("country").str.to_uppercase().is_in(["US", "UNITED STATES"])).fill_null(False),
    }
    if dataset == REVOCATIONS:
        address["org_addr_zip"] = pl.col("zip")
        address["org_addr_zip5"] = pl.col("zip").str.head(5)
    return address


def checked_conditions(table: pl.LazyFrame, filters: Mapping[str, Any], *manifests: Manifest) -> dict[str, pl.Expr]:
    """Return each filter's condition, and warn where this table of these vintages cannot give a complete result."""
    areas = sorted({area for manifest in manifests for area in manifest.scope.areas})
    found = conditions(filters, Source.of(table, manifests), areas)
    if found:
        check_coverage(filters, areas, manifests)
        warn_of_unclear_cities(table, filters, areas, manifests)
        _warn_of_missing_values(table, filters, found, manifests)
    return found


def _warn_of_missing_values(
    table: pl.LazyFrame, filters: Mapping[str, Any], found: Mapping[str, pl.Expr], manifests: Sequence[Manifest]
) -> None:
    """Count the rows that are excluded only because they lack a value that a filter needs."""
    missing = missing_values(filters)
    if not missing:
        return
    might_pass = {}
    excluded = {}
    for name, condition in found.items():
        passes = condition.fill_null(False)
        if name in missing:
            description, is_missing = missing[name]
            might_pass[name] = passes | is_missing
            excluded[description] = (is_missing & ~passes).sum()
        else:
            might_pass[name] = passes
    counts = passing(table, might_pass).select(**excluded).collect()
    of_vintage = f" of {manifests[0].vintage}" if len(manifests) == 1 else f" in {len(manifests)} vintages"
    for description, count in counts.row(0, named=True).items():
        if count:
            warn(f"Excluded {counted(count, 'row')}{of_vintage} with no {description}.")


def warn_of_rare_amounts(table: pl.LazyFrame, sort: Sequence[str]) -> None:
    """Warn about sorting by an amount that almost no row has, because the top rows are then not the largest."""
    unsigned = {name.lstrip("+-") for name in sort}
    for name, column in AMOUNTS.items():
        if unsigned.isdisjoint([name, column]):
            continue
        rows, reporting = table.select(pl.len(), pl.col(column).count()).collect().row(0)
        if reporting * LEAST_ONE_IN < rows:
            warn(
                f"The order leaves out {counted(rows - reporting, 'row')} with no reported {name}, "
                f"and ranks only {reporting:,} of {rows:,}."
            )


def _warn_of_absent_eins(table: pl.LazyFrame, filters: Mapping[str, Any], manifest: Manifest) -> None:
    values = as_list(filters.get("ein"), split=True)
    if len(values) < 2:  # for one EIN, the empty result says enough
        return
    eins = parse_eins(values)
    present = table.filter(pl.col("ein").is_in(eins)).select("ein").collect().to_series()
    absent = sorted(set(eins).difference(present))
    if absent:
        where = manifest.vintage if manifest.dataset == BMF else f"{manifest.dataset} {manifest.vintage}"
        subject = counted(len(absent), "EIN is", "EINs are")
        warn(f"{subject} not in {where}: {listed(absent, most=5)}.{scope_note(manifest)}")


def scope_note(manifest: Manifest) -> str:
    """Return the sentence to append to a "not found" message if the vintage is not national."""
    return "" if manifest.scope.national else f" That vintage covers only {manifest.scope}."
