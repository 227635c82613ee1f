"""A built vintage, filtered."""

import datetime as dt
import difflib
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import polars as pl

from bmfkit.analysis.eins import parse_eins
from bmfkit.analysis.filters import FIELDS, Filters, city_names, conditions, state_codes
from bmfkit.arguments import as_list
from bmfkit.errors import NotFoundError, unknown, warn
from bmfkit.files import PathLike
from bmfkit.layout import Layout
from bmfkit.scope import areas_of
from bmfkit.store import catalog
from bmfkit.store.manifest import Manifest
from bmfkit.store.workspace import Workspace
from bmfkit.wording import counted, listed

#: What lists of organizations show unless told otherwise.
BRIEF = ["ein", "org_name_display", "org_addr_city", "org_addr_state", "org_kind", "ntee_code_clean", "revenue_amount"]


def scan(
    vintage: str | None = None,
    *,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    columns: str | Sequence[str] | None = None,
    **filters: Unpack[Filters],
) -> pl.LazyFrame:
    """Like `load`, but a LazyFrame."""
    workspace = Workspace.at(root)
    return select(filtered(workspace, choose(workspace, vintage, as_of, filters), filters), columns)


def load(
    vintage: str | None = None,
    *,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    columns: str | Sequence[str] | None = None,
    **filters: Unpack[Filters],
) -> pl.DataFrame:
    """The processed table of a vintage: by default the newest, or the one in force on the date `as_of`.

    Filters take one value or several, in any letter case: state, city, county, zip (or a prefix), ein, kind,
    subsection, ntee (or a prefix), subsector, group and ruling_year. min_ and max_ go before assets, income, revenue
    and ruling_year. For example: `load(state="PA", kind="public_charity", ntee="B4", min_revenue=1_000_000)`.
    """
    return scan(vintage, root=root, as_of=as_of, columns=columns, **filters).collect()


def choose(
    workspace: Workspace, vintage: str | None, as_of: str | dt.date | None, filters: Mapping[str, Any]
) -> Manifest:
    return catalog.choose(workspace, vintage, as_of, areas_asked(filters))


def areas_asked(filters: Mapping[str, Any]) -> list[str]:
    return areas_of(state_codes(filters.get("state")))


def select(table: pl.LazyFrame, columns: str | Sequence[str] | None) -> pl.LazyFrame:
    names = [name.lower() for name in as_list(columns, split=True)]
    if not names or names == ["all"]:
        return table
    valid = table.collect_schema().names()
    for name in names:
        if name not in valid:
            raise unknown("column", name, valid)
    return table.select(dict.fromkeys(names).keys())


def filtered(workspace: Workspace, manifest: Manifest, filters: Mapping[str, Any]) -> pl.LazyFrame:
    table = catalog.scan_processed(workspace, manifest)
    found = checked_conditions(table, manifest, filters)
    if len(eins := as_list(filters.get("ein"), split=True)) > 1:
        listed_eins = table.filter(found["ein"]).select("ein").collect().to_series()
        if absent := sorted(set(parse_eins(eins)).difference(listed_eins)):
            missed = f"{counted(len(absent), 'EIN is', 'EINs are')} not in {manifest.vintage}"
            warn(f"{missed}: {listed(absent, most=5)}.{scope_note(manifest)}")
    return table.filter(True, *found.values())


def checked_conditions(table: pl.LazyFrame, manifest: Manifest, filters: Mapping[str, Any]) -> dict[str, pl.Expr]:
    """The filters' conditions, having said where the vintage cannot give the whole answer."""
    found = conditions(filters, manifest.scope.areas)
    for state in state_codes(filters.get("state")):
        (area,) = areas_of([state])
        if area not in manifest.scope.areas:
            message = f"Vintage {manifest.vintage} covers {manifest.scope}, not {state}."
            if area not in manifest.rows_by_area:
                raise NotFoundError(f"{message} Build one that does, with `bmfkit run`.")
            warn(f"{message} It has only a few stray rows from there.")
    if "city" in found:
        _check_cities(table, filters["city"])
    if "kind" in found and (manifest.layout == Layout.LEGACY or "FOUNDATION" not in manifest.fields):
        others = [condition for name, condition in found.items() if name != "kind"]
        if unclassified := table.filter(FIELDS["kind"].is_null(), *others).select(pl.len()).collect().item():
            warn(f"{unclassified:,} rows could not be classified by kind, for lack of a code. They are left out.")
    return found


def _check_cities(table: pl.LazyFrame, value: Any) -> None:
    cities = set(table.select(FIELDS["city"].unique().drop_nulls()).collect().to_series())
    for city in as_list(value, split=True):
        if cities.isdisjoint(names := city_names(city)):
            nearest = " or ".join(difflib.get_close_matches(names[0], cities))
            warn(f"No organization is in a city called {city!r}." + f" Did you mean {nearest}?" * bool(nearest))


def scope_note(manifest: Manifest) -> str:
    """To follow a message that something was not found."""
    return "" if manifest.scope.national else f" That vintage covers only {manifest.scope}."
