"""Gathering a profile's figures. Each comes from `count`, `load` or `births_and_exits`, so a user can reproduce it."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from bmfkit.core.errors import BmfWarning, NotFoundError, warn
from bmfkit.core.files import PathLike
from bmfkit.factsheet.subject import MOST_NAMED, PLACE_FILTERS, Subject, state_name, subject_of
from bmfkit.query.count import count
from bmfkit.query.geography import add_geography
from bmfkit.query.load import areas_over_time, filtered, load
from bmfkit.timeline.births_and_exits import births_and_exits
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace
from bmfkit.workspace.scope import ELSEWHERE

#: A few organizations swing the rate of a county with fewer people than this.
SMALL_POPULATION = 5000
IS_SMALL = pl.col("population") < SMALL_POPULATION
LARGEST = 10
#: The lists of the largest organizations: the kind that each has, and the amount that ranks it.
RANKINGS = {
    "largest_charities": ("public_charity", "revenue"),
    "largest_foundations": ("private_foundation", "assets"),
}
#: The columns that describe each of the largest organizations.
NAME_COLUMNS = [
    "ein",
    "org_name_display",
    "org_addr_city",
    "org_addr_state",
    "org_addr_country",
    "tax_year",
    "filing_requirement_code",
    "income",
]
#: An organization is named if it has this share of a total, and an address if it has this share of its county.
DOMINANT_SHARE = 0.1
#: An address or a size band with fewer organizations than this gets no caveat, however small its place is.
CROWDED = 25
FORM_990N = 2  # a filing_requirement_code


@dataclass
class Figures:
    """A profile's tables, and the other facts that its caveats need."""

    manifest: Manifest
    subject: Subject
    filters: Mapping[str, Any]
    warnings: list[str]  # what the filters left out
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    leaders: dict[str, pl.DataFrame] = field(default_factory=dict)  # the organizations that dominate each amount
    size_leaders: list[dict[str, Any]] = field(default_factory=list)  # those that dominate a size band's assets
    crowded_addresses: list[dict[str, Any]] = field(default_factory=list)  # the addresses that dominate a county
    form_990n_filers: int = 0  # among the organizations that report no amounts
    state_rate: float | None = None  # of the state that a smaller place lies in
    abroad: dict[str, Any] | None = None  # the count and totals of the foreign addresses
    months: list[Manifest] = field(default_factory=list)  # the vintages of the trend
    other_months: list[Manifest] = field(default_factory=list)  # earlier vintages that cannot be compared with this one

    @property
    def totals(self) -> dict[str, Any]:
        return self.tables["summary"].row(0, named=True)

    @property
    def is_whole_place(self) -> bool:
        """Whether the profile counts every organization in its place."""
        return set(self.filters) <= set(PLACE_FILTERS)


def gather(root: PathLike | None, manifest: Manifest, filters: Mapping[str, Any]) -> Figures:
    """Run the queries of a profile of one vintage."""
    workspace = Workspace.at(root)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", BmfWarning)
        filtered(workspace, manifest, filters)
    messages = [str(each.message) for each in caught if each.category is BmfWarning]
    figures = Figures(manifest, subject_of(filters, manifest.scope), filters, messages)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", BmfWarning)  # every query would repeat those of the filters
        query = {"vintage": manifest.vintage, "root": root, **filters}
        if "city" in filters and not figures.subject.areas:
            figures.subject = replace(figures.subject, areas=areas_over_time(workspace, [manifest], filters))
        _check_covered(figures, query)
        figures.tables["summary"] = count(**query)
        if figures.totals["count"]:
            _add_breakdowns(figures, query)
            # Reading rows takes most of the time, so one read serves every figure that `count` cannot give.
            columns = [*NAME_COLUMNS, "org_kind", "size", "revenue", "assets", "org_addr_street", "zip"]
            rows = load(columns=columns, **query).lazy()
            _add_largest(figures, rows)
            _add_size_leaders(figures, rows)
            _add_crowded_addresses(figures, rows)
            is_990n = pl.col("income").is_null() & (pl.col("filing_requirement_code") == FORM_990N)
            figures.form_990n_filers = rows.select(is_990n.sum()).collect().item()
            _add_trend(figures, workspace, root)
    for message in messages:
        warn(message)
    return figures


def _check_covered(figures: Figures, query: Mapping[str, Any]) -> None:
    """Refuse a place of which the vintage has only stray rows, because they would pass for the place's whole sector."""
    scope = figures.manifest.scope
    areas = figures.subject.areas
    if "metro" in query and set(areas) & set(scope.areas):
        return  # a warning says which part of the metro area is missing
    if outside := [area for area in areas if area not in scope.areas]:
        name = "that place" if outside[0] == ELSEWHERE else state_name(outside[0])
        advice = "Build a vintage that does, with `bmfkit run`."
        raise NotFoundError(f"Vintage {figures.manifest.vintage} covers {scope}, not {name}. {advice}")


def _add_breakdowns(figures: Figures, query: Mapping[str, Any]) -> None:
    figures.tables["county"] = count("county", **query)
    figures.tables["field"] = _by_field(count(["subsector_estimated", "subsector"], **query))
    for name in ("size", "kind", "age"):
        figures.tables[name] = count(name, **query)
    areas = figures.subject.areas
    if ELSEWHERE in figures.manifest.scope.areas and not areas and "foreign" not in query:
        figures.abroad = count(foreign=True, **query).row(0, named=True)
    if "county" in query and figures.tables["county"].height == 1:
        figures.tables["city"] = count("city", **query)
    if len(areas) == 1 and areas != [ELSEWHERE] and ("county" in query or "metro" in query):
        statewide = {name: value for name, value in query.items() if name not in PLACE_FILTERS}
        figures.state_rate = count(state=areas[0], **statewide)["per_10000"].item()


def _by_field(counts: pl.DataFrame) -> pl.DataFrame:
    """Split each field's count into the organizations that the IRS coded with that field, and those it did not."""
    is_filed = pl.col("subsector") == pl.col("subsector_estimated")
    fields = counts.group_by("subsector_estimated", "subsector_estimated_label").agg(
        filed=pl.col("count").filter(is_filed).sum(), count=pl.sum("count")
    )
    fields = fields.insert_column(3, (pl.col("count") - pl.col("filed")).alias("estimated"))
    fields = fields.with_columns(share=pl.col("count") / pl.sum("count"))
    return fields.sort("count", "subsector_estimated", descending=[True, False])


def _add_largest(figures: Figures, rows: pl.LazyFrame) -> None:
    for name, (kind, amount) in RANKINGS.items():
        reporting = rows.filter(pl.col(amount) > 0)
        if total := figures.totals[f"total_{amount}"]:
            leaders = _largest(reporting.filter(pl.col(amount) >= DOMINANT_SHARE * total), amount, MOST_NAMED)
            if not leaders.is_empty():
                figures.leaders[amount] = leaders
        largest = _largest(reporting.filter(org_kind=kind), amount, LARGEST)
        if not largest.is_empty():
            figures.tables[name] = largest


def _largest(rows: pl.LazyFrame, amount: str, limit: int) -> pl.DataFrame:
    ranked = rows.select(*NAME_COLUMNS, amount).sort(amount, descending=True, maintain_order=True)
    return ranked.head(limit).collect()


def _add_size_leaders(figures: Figures, rows: pl.LazyFrame) -> None:
    """Find each organization that has most of the assets in a size band of many, as a holding company can."""
    bands = figures.tables["size"].lazy().filter(pl.col("with_assets") >= CROWDED).select("size", "total_assets")
    leaders = rows.select(*NAME_COLUMNS, "size", "assets").join(bands, "size")
    figures.size_leaders = (
        leaders.filter(pl.col("assets") * 2 > pl.col("total_assets")).sort("size").collect().to_dicts()
    )


def _add_crowded_addresses(figures: Figures, rows: pl.LazyFrame) -> None:
    """Find the addresses, such as a registered agent's or a national office's, that inflate their county's count."""
    # An agent varies the suite and the spelling for each client, and may put its own name first. Within a ZIP code,
    # the number and the first word of the street's name identify the address: "30 N GOULD", "PO BOX 13729".
    line = pl.col("org_addr_street")
    key = line.str.extract(r"(?:^| )((?:PO BOX|[0-9]+(?: [NSEW]{1,2})?) \S+)")
    street = line.str.extract(r"(?:^| )(PO BOX \S+|[0-9]+(?: [NSEW]{1,2})?(?: \S+){1,2})")
    spellings = rows.group_by("zip", key=key, street=street).len().drop_nulls()
    usual_spelling = pl.col("street").sort_by("len", "street").last()
    addresses = spellings.group_by("zip", "key").agg(usual_spelling, at_address=pl.sum("len"))
    shared = add_geography(addresses.filter(pl.col("at_address") >= CROWDED).collect(), on="zip")
    counties = figures.tables["county"].select("county_fips", "state", "count")
    crowded = shared.join(counties, "county_fips").filter(pl.col("at_address") >= DOMINANT_SHARE * pl.col("count"))
    figures.crowded_addresses = crowded.sort("at_address", "street", descending=True).head(MOST_NAMED).to_dicts()


def _add_trend(figures: Figures, workspace: Workspace, root: PathLike | None) -> None:
    """Add the count in each month up to this one, and the yearly entries and exits, over the same ground throughout."""
    if any(name.endswith("_year") for name in figures.filters):
        return  # the count would only show returns or rulings arriving, and would pass for growth
    manifest = figures.manifest
    held = [each for each in catalog.trusted(catalog.built(workspace)) if each.order <= manifest.order]
    if manifest.vintage not in [each.vintage for each in held]:
        return
    months = {}  # by release, because NCCS's copy of a release can be held beside the IRS's
    for each in held:
        # A filter on a field that an old file lacks would count nothing there, and draw a steep rise.
        has_the_fields = figures.is_whole_place or set(manifest.fields) <= set(each.fields)
        if has_the_fields and _covers_the_same(each, manifest, figures.subject.areas):
            months[each.release] = each
        else:
            figures.other_months.append(each)
    if len(months) < 2:
        return
    figures.months = list(months.values())
    names = [each.vintage for each in figures.months]

    query: dict[str, Any] = {"root": root, **figures.filters}
    if figures.other_months:
        # A count by vintage would drop the areas that those months lack, and so disagree with the headline.
        counts = [count(vintage=name, **query).with_columns(vintage=pl.lit(name)) for name in names]
        trend = pl.concat(counts, how="diagonal_relaxed")
    else:
        trend = count("vintage", manifest.vintage, **query).filter(pl.col("vintage").is_in(names))
    figures.tables["trend"] = trend.select("vintage", "count", pl.selectors.starts_with("total_", "with_"))

    is_comparable = pl.col("start_vintage").is_in(names) & pl.col("end_vintage").is_in(names)
    years = births_and_exits(as_of=manifest.release_date, **query)
    years = years.filter(is_comparable, pl.col("months") > 0)
    if not years.is_empty():
        figures.tables["entries_and_exits"] = years


def _covers_the_same(one: Manifest, other: Manifest, areas: Sequence[str]) -> bool:
    """Say whether two vintages cover the same part of these areas. With no areas, compare all that they cover."""
    differing = set(one.scope.areas) ^ set(other.scope.areas)
    if areas:
        differing &= set(areas)
    return not differing and one.scope.only_charities == other.scope.only_charities
