"""Deciding which groups of a count the vintages cover, so that missing data is never read as a low count."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from bmfkit.core.arguments import option
from bmfkit.core.errors import warn
from bmfkit.core.wording import listed
from bmfkit.query import geography, values
from bmfkit.query.fields import added_name
from bmfkit.query.named_places import named_places
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.scope import ELSEWHERE, area_of, areas_of

#: The groupings that locate a group, most exact first, and the matching column of the place tables.
PLACE_KEYS = {
    "county_fips": "county_fips",
    "state": "state",
    "org_addr_state": "state",
    "zip": "zip",
    "org_addr_zip5": "zip",
    "cbsa_code": "cbsa_code",
    "cbsa_name": "cbsa_name",
}
#: If a month covers this share of the rows, a trend leaves out the areas that the month lacks. Any other month is null.
LEAST_SHARE_COVERED = 0.9


@dataclass(frozen=True)
class Coverage:
    """The areas that a count is about. An area is a state, or XX for everywhere else."""

    manifests: Sequence[Manifest]
    keys: Sequence[str]
    filters: Mapping[str, Any]
    #: The vintage that the others in a trend must match: the default one for the places in the filters.
    reference: Manifest
    #: The areas that are counted. Every one is covered by some vintage.
    areas: list[str]
    #: The areas that only some months of a trend cover, and that are therefore left out of every month.
    left_out: list[str]

    @classmethod
    def of(
        cls, rows: pl.LazyFrame, manifests: Sequence[Manifest], keys: Sequence[str], filters: Mapping[str, Any]
    ) -> "Coverage":
        """Work out the areas of a count. `rows` are those that pass the filters."""
        held = sorted({area for manifest in manifests for area in manifest.scope.areas})
        asked = _areas_in_filters(filters, held)
        if len(manifests) > 1 and ("city" in filters or "zip" in filters):
            # Months can differ in whether they cover the place, and only the rows can say which Jackson is meant.
            found = rows.select(area_of(pl.col("org_addr_state")).unique()).collect()["area"]
            if not set(found).isdisjoint(held):
                asked = [area for area in asked if area in found]
        reference = catalog.default(manifests, asked if asked != held else ())
        if not PLACE_KEYS.keys().isdisjoint(keys):  # each place is compared only with itself
            areas = asked
        elif asked == held and "state" not in filters:
            areas = _shared_areas(manifests, reference)
        else:
            areas = [area for area in asked if area in reference.scope.areas]
        return cls(manifests, keys, filters, reference, areas, [area for area in asked if area not in areas])

    @property
    def is_trend(self) -> bool:
        return "vintage" in self.keys

    def comparable(self, table: pl.LazyFrame) -> pl.LazyFrame:
        """Drop the rows in the areas that are left out, so that a month of wider coverage does not look like growth."""
        if not self.left_out:
            return table
        left_out = ["the territories and foreign addresses" if area == ELSEWHERE else area for area in self.left_out]
        warn(
            f"So that the months can be compared, every count leaves out {listed(left_out, most=8)}, which some "
            f"vintages do not cover. To choose the states yourself, use {option('state')}."
        )
        return table.remove(area_of(pl.col("org_addr_state")).is_in(self.left_out))

    def marked(self, counts: pl.DataFrame, zeros: Sequence[str], figures: Sequence[str]) -> pl.DataFrame:
        """Add `is_covered` to a count by place or by vintage.

        A trend gets a row for every month and group. Its `zeros` are 0 where the month covers the group but lists no
        organization, and its `figures` are null where the month does not cover the group.
        """
        if not self.is_trend and PLACE_KEYS.keys().isdisjoint(self.keys):
            return counts
        name = added_name("is_covered", self.keys)
        if not self.is_trend:
            return counts.with_columns(self._covers(self.reference).alias(name))

        groups = counts.select(pl.exclude("vintage", *figures))
        other_keys = [key for key in self.keys if key != "vintage"]
        groups = groups.unique(other_keys, keep="last") if other_keys else pl.DataFrame({"_one_row": [0]})
        months = [
            groups.with_columns(
                self._covers(manifest).alias(name),
                vintage=pl.lit(manifest.vintage),
                **{added_name("release_date", self.keys): dt.date.fromisoformat(manifest.release_date)},
            )
            for manifest in self.manifests
        ]
        found = counts.select(*self.keys, *figures)
        cells = pl.concat(months).drop("_one_row", strict=False).join(found, self.keys, "left", nulls_equal=True)
        cells = cells.with_columns(pl.col(zeros).fill_null(0))
        cells = cells.with_columns(pl.when(name).then(figure).alias(figure) for figure in figures)
        if other_keys:  # a few stray rows from a place that no month covers are no trend
            cells = cells.filter(pl.col(name).any().over(other_keys))
        if gaps := cells.filter(~pl.col(name))["vintage"].unique().sort().to_list():
            warn(
                f"Some counts are null, because these vintages cover less than the others: {listed(gaps, most=4)}. "
                f"To compare every month, use {option('state')} to choose states that they all cover."
            )
        return cells

    def _covers(self, manifest: Manifest) -> pl.Expr:
        """Say whether this vintage covers a group: every counted area that the group's place is in."""
        if manifest.scope.only_charities != self.reference.scope.only_charities and not _only_charities(self.filters):
            return pl.lit(False)
        covers_everything = pl.lit(bool(self.areas) and manifest.scope.covers(self.areas))
        key = next((key for key in PLACE_KEYS if key in self.keys), None)
        if key is None:
            return covers_everything
        if PLACE_KEYS[key] == "state":
            return area_of(pl.col(key)).is_in(manifest.scope.areas)
        held = {area for each in self.manifests for area in each.scope.areas}
        areas = geography.states_of(PLACE_KEYS[key]).select("place", area_of(pl.col("state")))
        is_in_month = pl.col("area").is_in(manifest.scope.areas)
        is_needed = pl.col("area").is_in(sorted(held))
        places = areas.group_by("place").agg(covered=is_in_month.any() & (is_in_month == is_needed).all())
        return pl.col(key).replace_strict(places["place"], places["covered"], default=covers_everything)


def _shared_areas(manifests: Sequence[Manifest], reference: Manifest) -> list[str]:
    """Return the areas of the reference that are covered by every vintage which covers nearly all of it."""

    def rows_in(areas: Sequence[str]) -> int:
        return sum(reference.rows_by_area.get(area, 0) for area in areas)

    shared = reference.scope.areas
    for manifest in reversed(manifests):
        narrowed = [area for area in shared if area in manifest.scope.areas]
        if rows_in(narrowed) >= LEAST_SHARE_COVERED * rows_in(reference.scope.areas):
            shared = narrowed
    return shared


def _areas_in_filters(filters: Mapping[str, Any], held: Sequence[str]) -> list[str]:
    """Keep the areas that the place filters can match. With no such filter, keep them all."""
    # Only the rows can say where a city or a ZIP code is.
    areas_by_filter: dict[str, list[str]] = {name: [] for name in ("state", "county", "metro") if name in filters}
    for place in named_places(filters, values.state_codes(filters.get("state")) or held):
        if place.filter not in ("city", "zip"):
            areas_by_filter.setdefault(place.filter, []).extend(areas_of(place.states))
    return [area for area in held if all(area in areas for areas in areas_by_filter.values())]


def _only_charities(filters: Mapping[str, Any]) -> bool:
    """Say whether the filters keep only 501(c)(3) organizations, which a vintage of charities covers."""
    if "subsection" in filters and set(values.subsections(filters["subsection"])) == {3}:
        return True
    return "kind" in filters and "other_exempt" not in values.kinds(filters["kind"])
