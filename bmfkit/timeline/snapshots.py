"""Vintages as a series of snapshots, and what it proves when an organization is absent from a snapshot."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from bmfkit.core.vintage import month_of
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.scope import area_of

#: The columns that decide whether an organization is within a vintage's scope.
STATE = "org_addr_state_raw"
SUBSECTION = "subsection_code"


@dataclass(frozen=True)
class Snapshot:
    """A vintage, and how it relates to the vintages before it."""

    manifest: Manifest
    #: The month of the IRS release that the vintage contains.
    release: str
    #: The earlier vintages that contain the same release. Together they count as one observation.
    same_release: list[str]
    #: The earlier vintages that cover the same states.
    same_scope: list[str]

    @property
    def vintage(self) -> str:
        return self.manifest.vintage

    def would_list(self, last_seen: pl.Expr) -> pl.Expr:
        """Test whether this vintage should list an organization, given the last vintage that did.

        If so, an absent organization has left, though perhaps only for a state that this vintage does not cover.
        """
        is_covered = is_in_scope(self.manifest) | last_seen.is_in(self.same_scope)
        return is_covered & ~last_seen.is_in(self.same_release)


def is_in_scope(manifest: Manifest) -> pl.Expr:
    """Test whether the organization in a row is within a vintage's scope."""
    is_in_area = area_of(pl.col(STATE)).is_in(manifest.scope.areas)
    if manifest.scope.only_charities:
        return is_in_area & pl.col(SUBSECTION).eq_missing(3)
    return is_in_area


def snapshots_of(manifests: Sequence[Manifest]) -> list[Snapshot]:
    """Return a snapshot for each manifest. The manifests must be in order, oldest first."""
    snapshots: list[Snapshot] = []
    for manifest in manifests:
        release = _release_of(manifest, snapshots)
        same_release = [earlier.vintage for earlier in snapshots if earlier.release == release]
        same_scope = [earlier.vintage for earlier in snapshots if earlier.manifest.scope == manifest.scope]
        snapshots.append(Snapshot(manifest, release, same_release, same_scope))
    return snapshots


def _release_of(manifest: Manifest, earlier: Sequence[Snapshot]) -> str:
    """Return the release that a vintage contains. When the IRS skips a month, NCCS repeats the previous file."""
    is_from_mirror = manifest.release != month_of(manifest.vintage)
    if is_from_mirror:
        for snapshot in earlier:
            if snapshot.manifest.source.sha256 == manifest.source.sha256:
                return snapshot.release
    return manifest.release
