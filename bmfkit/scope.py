"""Which part of the nation a vintage covers.

An area is a state, DC, Puerto Rico, or XX: the other territories, military posts and foreign rows, which the IRS
publishes together.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import polars as pl

from bmfkit.lookups import bundled

ELSEWHERE = "XX"
SIZEABLE_ROWS = 1000
NEARLY_EVERY_STATE = 45
STRAY_SHARE = 0.01


@cache
def states() -> list[str]:
    """Every area but XX."""
    table = bundled("usps_state")
    return table.filter(pl.col("kind").is_in(["state", "district"]) | (pl.col("code") == "PR"))["code"].to_list()


def area_of(state: pl.Expr) -> pl.Expr:
    """The area of a state as filed."""
    code = state.cast(pl.String).str.to_uppercase()
    return pl.when(code.is_in(states())).then(code).otherwise(pl.lit(ELSEWHERE)).alias("area")


@dataclass(frozen=True)
class Scope:
    national: bool
    areas: list[str]

    @classmethod
    def of(cls, rows_by_area: Mapping[str, int], *, from_national_source: bool) -> "Scope":
        in_bulk = sum(rows >= SIZEABLE_ROWS for rows in rows_by_area.values())
        if from_national_source or in_bulk >= NEARLY_EVERY_STATE:
            return cls(True, sorted([*states(), ELSEWHERE]))
        # A few rows from a neighbouring state do not mean that the file covers it.
        least = min(SIZEABLE_ROWS, STRAY_SHARE * max(rows_by_area.values(), default=0))
        return cls(False, sorted(area for area, rows in rows_by_area.items() if rows >= least))

    def shared_with(self, other: "Scope") -> list[str]:
        return [area for area in self.areas if area in other.areas]

    def is_small_part_of(self, other: "Scope") -> bool:
        if self.national or other.national:
            return not self.national
        return set(self.areas) <= set(other.areas) and len(self.areas) * 2 <= len(other.areas)

    def __str__(self) -> str:
        if self.national:
            return "the nation"
        return ", ".join(self.areas) if len(self.areas) <= 8 else f"{len(self.areas)} states and areas"
