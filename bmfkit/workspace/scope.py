"""Which part of the nation a vintage covers.

An area is a state, DC, Puerto Rico, or XX: the other territories, military posts and foreign rows, which the IRS
publishes together.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

import polars as pl

from bmfkit.lookups import bundled

ELSEWHERE = "XX"
SIZEABLE_ROWS = 1000
NEARLY_EVERY_STATE = 45
STRAY_SHARE = 0.01
DELISTED = "delisted"
CLOSED_OR_MOVED = "closed or moved"


@cache
def states() -> list[str]:
    """List every area except XX."""
    table = bundled("usps_state")
    return table.filter(pl.col("kind").is_in(["state", "district"]) | (pl.col("code") == "PR"))["code"].to_list()


def area_of(state: pl.Expr) -> pl.Expr:
    """Map a state, as it was filed, to its area."""
    code = state.cast(pl.String).str.to_uppercase()
    return pl.when(code.is_in(states())).then(code).otherwise(pl.lit(ELSEWHERE)).alias("area")


def areas_of(codes: Iterable[str]) -> list[str]:
    return [code if code in states() else ELSEWHERE for code in codes]


@dataclass(frozen=True)
class Scope:
    national: bool
    areas: list[str]
    only_charities: bool = False

    @classmethod
    def of(cls, rows_by_area: Mapping[str, int], *, from_national_source: bool) -> "Scope":
        """Infer the scope from the number of rows in each area."""
        sizeable_areas = sum(rows >= SIZEABLE_ROWS for rows in rows_by_area.values())
        if from_national_source or sizeable_areas >= NEARLY_EVERY_STATE:
            return cls(True, sorted([*states(), ELSEWHERE]))
        # A few rows from a neighboring state do not mean that the file covers it.
        least = min(SIZEABLE_ROWS, STRAY_SHARE * max(rows_by_area.values(), default=0))
        return cls(False, sorted(area for area, rows in rows_by_area.items() if rows >= least))

    def shared_with(self, other: "Scope") -> list[str]:
        return [area for area in self.areas if area in other.areas]

    def covers(self, areas: Iterable[str]) -> bool:
        return set(areas) <= set(self.areas)

    def is_wider_than(self, other: "Scope") -> bool:
        """Say whether this scope has every area of the other, and more."""
        return self.covers(other.areas) and not other.covers(self.areas)

    @property
    def absence(self) -> str:
        """What can be concluded about an organization that a vintage of this scope no longer lists."""
        return DELISTED if self.national else CLOSED_OR_MOVED

    def __str__(self) -> str:
        if self.national:
            place = "the nation"
        elif len(self.areas) <= 8:
            place = ", ".join(self.areas)
        else:
            place = f"{len(self.areas)} states and areas"
        return f"charities in {place}" if self.only_charities else place
