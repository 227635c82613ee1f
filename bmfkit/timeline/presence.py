"""The one rule for entries and exits, which every call that reads several vintages uses.

In each vintage, an organization is one of three things:

- listed: The vintage has its EIN.
- absent: The vintage covers the organization's record from another vintage, but does not have its EIN.
- unobserved: The vintage does not cover that record, so it proves nothing.

Only a change between listed and absent is an entry or an exit.
"""

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from bmfkit.core.parquet import aligned
from bmfkit.core.vintage import month_of, shift
from bmfkit.query.fields import HAS_GROUP_RULING
from bmfkit.query.records import normalize_eins
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace
from bmfkit.workspace.scope import DELISTED, area_of

#: The columns that decide whether a vintage covers a record.
STATE = "org_addr_state_raw"
SUBSECTION = "subsection_code"
#: The EIN as an integer, which joins several times faster than text. A user's column cannot start with an underscore.
ID = "_id"
EIN_AS_ID = pl.col("ein").str.replace("-", "", literal=True).cast(pl.UInt32).alias(ID)
#: The position of a record in its table.
ROW = "_row"
#: The values of `entry`, which says why an organization that was absent is now listed.
ENTRY_REASONS = ("newly_recognized", "returned_or_moved_in", "returned", "moved_in")
#: A ruling can take this many months to appear in the BMF.
RULING_LAG_MONTHS = 3


def scan_vintages(workspace: Workspace, manifests: Sequence[Manifest]) -> list[pl.LazyFrame]:
    """Scan some vintages with the same columns and a `vintage` column, so that they can be stacked."""
    tables = [catalog.scan_processed(workspace, each).with_columns(vintage=pl.lit(each.vintage)) for each in manifests]
    return aligned(tables)


def listing(table: pl.LazyFrame, *columns: str, only: pl.Series | None = None, **expressions: pl.Expr) -> pl.DataFrame:
    """Read the ID, the ROW and these columns of each organization in a vintage, or `only` of those with some IDs.

    If a vintage repeats an EIN, its first row is used.
    """
    is_wanted = pl.col("ein").is_not_null() if only is None else EIN_AS_ID.is_in(only.implode())
    rows = table.with_row_index(ROW).filter(is_wanted).select(EIN_AS_ID, ROW, *columns, **expressions).collect()
    # Repeated EINs are rare, and counting is much faster than finding them.
    return rows if rows[ID].n_unique() == rows.height else rows.filter(pl.col(ID).is_first_distinct())


def is_among(ids: pl.Series) -> pl.Expr:
    return pl.col(ID).is_in(ids.implode())


def covers(manifest: Manifest, source: Manifest) -> pl.Expr:
    """Test whether a vintage would list a record from the vintage `source`, if the organization were still there."""
    scope = manifest.scope
    # A file for some states can have stray rows from others. Another file for the same states would have them too.
    if scope == source.scope:
        return pl.lit(True)
    is_in_area = pl.lit(True) if scope.national else area_of(pl.col(STATE)).is_in(scope.areas)
    if scope.only_charities:
        return is_in_area & pl.col(SUBSECTION).eq_missing(3)
    return is_in_area


def year_ends(manifests: Sequence[Manifest], areas: Sequence[str]) -> list[Manifest]:
    """Choose the vintage that stands for the end of each year. A year with no vintage of these areas is skipped."""
    by_year = defaultdict(list)
    for manifest in touching(manifests, areas):
        by_year[manifest.release[:4]].append(manifest)
    return [catalog.default(candidates, areas) for candidates in by_year.values()]


def touching(manifests: Sequence[Manifest], areas: Sequence[str]) -> list[Manifest]:
    """Keep the vintages that cover any of these areas. If none does, keep them all."""
    return [manifest for manifest in manifests if set(areas) & set(manifest.scope.areas)] or list(manifests)


class Timeline:
    """A series of vintages, oldest first.

    A *sighting* is a row with an organization's ID, the `last_vintage` that listed it, and its STATE and SUBSECTION
    in that vintage.
    """

    def __init__(self, manifests: Sequence[Manifest]) -> None:
        self.manifests = {manifest.vintage: manifest for manifest in manifests}
        #: The type of a column of vintages. It sorts and compares in the order of the releases.
        self.dtype = pl.Enum(list(self.manifests))
        #: The IRS release in each vintage. Vintages of one release count as one observation.
        self.releases: dict[str, str] = {}
        self._vintages_by_scope: dict[str, list[str]] = defaultdict(list)
        for manifest in manifests:
            self.releases[manifest.vintage] = self._release_of(manifest)
            self._vintages_by_scope[repr(manifest.scope)].append(manifest.vintage)

    def _release_of(self, manifest: Manifest) -> str:
        """When the IRS skips a month, NCCS repeats the previous file under a new name."""
        is_from_mirror = manifest.release != month_of(manifest.vintage)
        if is_from_mirror:
            for vintage, release in self.releases.items():
                if self.manifests[vintage].source.sha256 == manifest.source.sha256:
                    return release
        return manifest.release

    def name(self, manifest: Manifest) -> pl.Expr:
        return pl.lit(manifest.vintage, self.dtype)

    def earlier_releases(self, manifest: Manifest) -> list[Manifest]:
        release = self.releases[manifest.vintage]
        return [other for vintage, other in self.manifests.items() if self.releases[vintage] < release]

    def no_sightings(self) -> pl.DataFrame:
        """Return the table for `advance` to start from."""
        schema = {ID: pl.UInt32(), STATE: pl.String(), SUBSECTION: pl.Int32(), "exit_reason": pl.String()}
        return pl.DataFrame(schema=schema | {"last_vintage": self.dtype, "exit_vintage": self.dtype})

    def advance(self, sightings: pl.DataFrame, listed: pl.DataFrame, manifest: Manifest) -> pl.LazyFrame:
        """Update each organization's last sighting, `exit_vintage` and `exit_reason` with the next vintage.

        `listed` is that vintage's `listing`, with STATE and SUBSECTION. The other columns of both tables are kept, and
        these are added:

        - is_listed: The vintage lists the organization.
        - is_new_release: It does, and no other vintage of the same release did.
        - prior_vintage: The latest earlier release that covers the new record, if it is after the last sighting.
        - starts_spell: The organization is listed for the first time, or for the first time since it was absent.
        """
        last = pl.col("last_vintage")
        exit_vintage = pl.col("exit_vintage")
        exit_reason = pl.col("exit_reason")
        is_listed = pl.col("is_listed")
        earlier = self.earlier_releases(manifest)
        previous_release = self.name(earlier[-1]) if earlier else pl.lit(None, self.dtype)
        was_in_earlier_release = (last <= previous_release).fill_null(False)
        had_left = (exit_vintage <= previous_release).fill_null(False)
        is_absent = ~is_listed & was_in_earlier_release & self._covers_sighting(manifest)
        # "Delisted" is the stronger finding, so a later vintage of a few states does not replace it.
        has_new_reason = is_absent & exit_reason.ne_missing(DELISTED)

        new_records = listed.lazy().with_columns(is_listed=True)
        rows = sightings.lazy().join(new_records, on=ID, how="full", coalesce=True, suffix="_new")
        rows = rows.with_columns(is_listed.is_not_null())
        for column in (STATE, SUBSECTION):
            rows = rows.with_columns(pl.when(is_listed).then(f"{column}_new").otherwise(column).alias(column))
        rows = rows.with_columns(prior_vintage=self._latest_covering(earlier, manifest))
        return rows.with_columns(
            prior_vintage=pl.when(last.is_null() | (pl.col("prior_vintage") > last)).then("prior_vintage"),
            is_new_release=is_listed & (last.is_null() | was_in_earlier_release),
            starts_spell=is_listed & (last.is_null() | had_left),
            last_vintage=pl.when(is_listed).then(self.name(manifest)).otherwise(last),
            exit_vintage=pl.when(~is_listed).then(exit_vintage.fill_null(pl.when(is_absent).then(self.name(manifest)))),
            exit_reason=pl.when(has_new_reason).then(pl.lit(manifest.scope.absence)).when(~is_listed).then(exit_reason),
        )

    def _covers_sighting(self, manifest: Manifest) -> pl.Expr:
        return pl.any_horizontal(
            pl.col("last_vintage").is_in(vintages) & covers(manifest, self.manifests[vintages[0]])
            for vintages in self._vintages_by_scope.values()
        )

    def _latest_covering(self, candidates: Sequence[Manifest], source: Manifest) -> pl.Expr:
        latest_by_scope: dict[str, pl.Expr] = {}
        for manifest in reversed(candidates):
            if repr(manifest.scope) not in latest_by_scope:
                latest_by_scope[repr(manifest.scope)] = pl.when(covers(manifest, source)).then(self.name(manifest))
        return pl.coalesce(*latest_by_scope.values(), pl.lit(None, self.dtype))

    def sightings_before(self, workspace: Workspace, end: Manifest, ids: pl.Series) -> pl.DataFrame:
        """Read every sighting of these organizations in the vintages before `end`."""
        tables = [self.no_sightings().lazy().select(ID, STATE, SUBSECTION, "last_vintage")]
        # Converting these few IDs is faster than converting every row's EIN.
        eins = normalize_eins(ids.cast(pl.String).str.zfill(9))
        for manifest in self.manifests.values():
            if manifest.order < end.order and len(ids):
                rows = catalog.scan_processed(workspace, manifest).filter(pl.col("ein").is_in(eins.implode()))
                tables.append(rows.select(EIN_AS_ID, STATE, SUBSECTION, last_vintage=self.name(manifest)))
        return pl.concat(tables).collect()

    def entry(self, absent_from: Manifest, sightings: pl.DataFrame) -> pl.Expr:
        """Say why organizations that were absent from a vintage are now listed, as one of ENTRY_REASONS.

        The expression needs the ID and the RULING_COLUMNS of their new records.
        """
        earlier = sightings.filter(pl.col("last_vintage") < self.name(absent_from))
        latest = earlier.sort("last_vintage").unique(ID, keep="last")
        earliest_new_ruling = dt.date.fromisoformat(f"{shift(absent_from.release, -RULING_LAG_MONTHS)}-01")
        # An earlier sighting outranks the ruling date, because a reinstated organization also gets a new ruling.
        return (
            pl.when(is_among(latest.filter(self._covers_sighting(absent_from))[ID]))
            .then(pl.lit("returned"))
            .when(is_among(latest[ID]))
            .then(pl.lit("moved_in"))
            .when(HAS_GROUP_RULING | (pl.col("ruling_date") >= earliest_new_ruling))
            .then(pl.lit("newly_recognized"))
            .otherwise(pl.lit("returned_or_moved_in"))
        )
