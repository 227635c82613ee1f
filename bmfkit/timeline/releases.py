"""What each vintage may say about who is present and who has left."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from bmfkit.scope import area_of
from bmfkit.store.catalog import is_narrow
from bmfkit.store.manifest import Manifest


@dataclass(frozen=True)
class Month:
    manifest: Manifest
    release: str
    same_release: list[str]  # the earlier vintages that hold it too; together they count once
    same_scope: list[str]
    is_narrow: bool

    @property
    def vintage(self) -> str:
        return self.manifest.vintage

    def would_list(self, state: pl.Expr, last_seen: pl.Expr) -> pl.Expr:
        """Whether absence from this vintage means that an organization has left.

        It may only have moved out of sight, so one state's month among national ones never says that.
        """
        is_covered = area_of(state).is_in(self.manifest.scope.areas) | last_seen.is_in(self.same_scope)
        return is_covered & ~last_seen.is_in(self.same_release) & (not self.is_narrow)


def months_of(manifests: Sequence[Manifest]) -> list[Month]:
    months: list[Month] = []
    for manifest in manifests:
        release = manifest.release
        if release != manifest.vintage:  # in a month that the IRS skips, the mirror repeats the last, byte for byte
            twins = (month for month in months if month.manifest.source["sha256"] == manifest.source["sha256"])
            release = next((twin.release for twin in twins), release)
        same_release = [month.vintage for month in months if month.release == release]
        same_scope = [month.vintage for month in months if month.manifest.scope == manifest.scope]
        months.append(Month(manifest, release, same_release, same_scope, is_narrow(manifest, manifests)))
    return months
