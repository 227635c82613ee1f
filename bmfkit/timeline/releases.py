"""What each vintage may say about who is present and who has left."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from bmfkit.core.vintage import month_of
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.scope import area_of

STATE, SUBSECTION = "org_addr_state_raw", "subsection_code"


@dataclass(frozen=True)
class Month:
    manifest: Manifest
    release: str
    same_release: list[str]  # the earlier vintages that hold it too; together they count once
    same_scope: list[str]

    @property
    def vintage(self) -> str:
        return self.manifest.vintage

    def would_list(self, last_seen: pl.Expr) -> pl.Expr:
        """Whether absence from this vintage means that the organization in a row has gone, if only to another state."""
        is_covered = covers(self.manifest) | last_seen.is_in(self.same_scope)
        return is_covered & ~last_seen.is_in(self.same_release)


def covers(manifest: Manifest) -> pl.Expr:
    """Whether the organization in a row is within the vintage's scope."""
    is_inside = area_of(pl.col(STATE)).is_in(manifest.scope.areas)
    return is_inside & pl.col(SUBSECTION).eq_missing(3) if manifest.scope.only_charities else is_inside


def months_of(manifests: Sequence[Manifest]) -> list[Month]:
    months: list[Month] = []
    for manifest in manifests:
        release = manifest.release
        if release != month_of(manifest.vintage):  # in a month that the IRS skips, the mirror repeats the last
            twins = (month for month in months if month.manifest.source.sha256 == manifest.source.sha256)
            release = next((twin.release for twin in twins), release)
        same_release = [month.vintage for month in months if month.release == release]
        same_scope = [month.vintage for month in months if month.manifest.scope == manifest.scope]
        months.append(Month(manifest, release, same_release, same_scope))
    return months
