"""What the three lists say of each row, side by side."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from bmfkit.core.errors import NotFoundError, warn
from bmfkit.core.progress import Progress
from bmfkit.core.unstable import updated
from bmfkit.lists.user_list import UserList
from bmfkit.matching.index import IS_CHAPTER
from bmfkit.matching.name_check import AGREES, NAMED, SUGGESTED, likeness, name_checks
from bmfkit.matching.normalize import places, spelled, state_names
from bmfkit.quality import site
from bmfkit.query.records import is_open, latest_revocations, records_beside
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import BMF, PUB78, REVOCATIONS, Workspace, dataset_option
from bmfkit.workspace.scope import area_of

# The three lists that a check rests on, and what is wrong with any.


TITLES = {BMF: "the BMF", PUB78: "Publication 78", REVOCATIONS: "the revocation list"}
PREVIOUS = "previous"


@dataclass(frozen=True)
class IrsLists:
    workspace: Workspace
    day: dt.date
    lists: Mapping[str, Manifest | None]
    is_past: bool = False

    @classmethod
    def on(cls, workspace: Workspace, as_of: str | dt.date | None) -> "IrsLists":
        """The made-up sample never grows old: its today is the day of its release."""
        day = catalog.parse_date(as_of) if as_of else None
        lists = {name: catalog.in_force(workspace, name, day) for name in TITLES}
        found = [each for each in lists.values() if each]
        if not found and not catalog.manifests(workspace, None):
            raise NotFoundError(catalog.nothing_built(workspace, "all"))
        if not day and all(each.source.kind == "sample" for each in found):
            return cls(workspace, max(catalog.parse_date(each.release_date) for each in found), lists)
        return cls(workspace, day or dt.date.today(), lists, is_past=bool(day and day < dt.date.today()))

    def earlier(self, since: str | dt.date) -> "IrsLists":
        """On a date; or, with "previous", each list's release before this one. One that has none stays as it is."""
        if str(since).strip().lower() != PREVIOUS:
            return IrsLists.on(self.workspace, since)
        before = {}
        for name, manifest in self.lists.items():
            held = catalog.manifests(self.workspace, name)
            if manifest and (found := [each for each in held if each.release < manifest.release]):
                before[name] = catalog.default(found, manifest.scope.areas)
        if not before:
            warn("The workspace has only one release of each list, so there is nothing to compare with yet.")
        day = max((catalog.parse_date(each.release_date) for each in before.values()), default=self.day)
        return IrsLists(self.workspace, day, {**self.lists, **before}, is_past=True)

    @property
    def caveats(self) -> dict[str, str]:
        """What a check does not rest on, though it may seem to."""
        found = {}
        month = self.day.isoformat()[:7]
        failed = [each.paths(self.workspace) for each in catalog.manifests(self.workspace, None) if not each.is_trusted]
        failed += site.failures(self.workspace)
        for name, manifest in self.lists.items():
            if manifest and catalog.parse_date(manifest.release_date) > self.day:
                found[name] = f"It is a reissue from after {self.day}, which has replaced the issue then in force."
            elif manifest and manifest.is_trusted:
                for paths in (
                    paths for paths in failed if paths.dataset == name and manifest.vintage <= paths.vintage <= month
                ):
                    found[name] = f"A newer issue, of {paths.vintage}, failed its checks and was not used."
        return found

    def date_of(self, name: str) -> dt.date | None:
        manifest = self.lists[name]
        return catalog.parse_date(manifest.release_date) if manifest else None

    def title_of(self, name: str) -> str:
        manifest, date = self.lists[name], self.date_of(name)
        if not (manifest and date):
            return TITLES[name]
        made_up = " (a made-up sample)" if manifest.source.kind == "sample" else ""
        return f"{TITLES[name]} of {date.day} {date:%B %Y}{made_up}"

    @property
    def faults(self) -> dict[str, str]:
        """For each list that nobody can be cleared on: missing, failed or old."""
        found = {}
        for name, manifest in self.lists.items():
            if not manifest:
                found[name] = "missing"
            elif not manifest.is_trusted:
                found[name] = "failed"
            elif (self.day - catalog.parse_date(manifest.release_date)).days > catalog.OLDEST_IN_DAYS:
                found[name] = "old"
        return found

    @property
    def complaint(self) -> str:
        words = {
            "missing": "is missing",
            "failed": "failed its checks",
            "old": f"is over {catalog.OLDEST_IN_DAYS} days old",
        }
        faults = ", and ".join(f"{self.title_of(name)} {words[fault]}" for name, fault in self.faults.items())
        return f"on {self.day.day} {self.day:%B %Y}, {faults}"

    @property
    def remedy(self) -> str:
        command = f"bmfkit run{dataset_option('all' if len(self.faults) > 1 else next(iter(self.faults), None))}"
        if self.is_past:
            return f"`{command}` gets only today's. For that time's, give it a copy of your own with --source."
        return f"Run `{command}`, and check again."


# Whom each row is about: its EIN, or else the one that its name matches.


def identified(given: UserList, times: Sequence[IrsLists], progress: Progress) -> pl.DataFrame:
    """Each row's `ein`, typed `name` and `state`, whether it `is_by_name`, and in `identity` how the search went.

    It `is_vouched_for` if `match` found or offered its EIN. A name is sought in the BMF of each of the
    `times`, until it is matched.
    """
    has_name = pl.col("name").str.contains(r"\S").fill_null(False)
    state = places(given.cells)["state"] if {"state", "zip", "city", "street"} & set(given.cells.columns) else None
    state = state if state is None else state.set(~state.is_in(list(state_names())).fill_null(True), None)
    rows = pl.DataFrame({"ein": given.eins, "name": given.column("name")}).with_row_index("row")
    rows = rows.with_columns(
        state=pl.lit(state, pl.String),
        is_by_name=False,
        identity=pl.when(has_name).then(pl.lit("no BMF to seek its name in")).otherwise(pl.lit("no name")),
    )
    # An EIN that a person has rejected must not come back.
    is_sought = pl.col("ein").is_null() & has_name & ~pl.lit(given.matched["seen"])
    rows = rows.with_columns(
        identity=pl.when(given.matched["seen"])
        .then(pl.lit("`match` and its review left it without one"))
        .otherwise("identity")
    )
    for number, held in enumerate(times):
        sought = rows.filter(is_sought)["row"]
        if len(sought) and (bmf := held.lists[BMF]):
            found = _matched(held.workspace, bmf, given.cells[sought], progress).with_columns(sought)
            rows = updated(rows, found.filter("is_by_name") if number else found, "row")
    rows = updated(rows, _revoked_namesakes(times[0], rows.filter(pl.col("ein").is_null(), has_name)), "row")
    was_offered = given.matched["was_offered"] & given.matched["ein"].eq_missing(given.eins)
    return rows.drop("row").with_columns(is_vouched_for=pl.col("is_by_name") | was_offered)


def _revoked_namesakes(held: IrsLists, rows: pl.DataFrame) -> pl.DataFrame:
    """The revoked are not in the BMF, so their names match nothing. This adds a warning to the `identity`."""
    if rows.is_empty() or not (revocations := held.lists[REVOCATIONS]):
        return rows.select("row", "identity").clear()
    listed = catalog.scan_processed(held.workspace, revocations).filter(~pl.col("is_reinstated"))
    if not rows["state"].has_nulls():
        listed = listed.filter(pl.col("state").is_in(rows["state"].implode()))
    names = listed.select("org_name", other="ein", where="state").collect()
    pairs = rows.with_columns(key=spelled(rows["name"])).join(names.with_columns(key=spelled(names["org_name"])), "key")
    pairs = pairs.filter(pl.col("where") == pl.coalesce("state", "where")).sort("other").unique("row", keep="first")
    hint = pl.format("{}; the revocation list has that name in {}, under {}", "identity", "where", "other")
    return pairs.select("row", identity=hint)


def _matched(workspace: Workspace, bmf: Manifest, cells: pl.DataFrame, progress: Progress) -> pl.DataFrame:
    from bmfkit.matching.index import index_of  # a list of EINs is spared the import of scipy
    from bmfkit.matching.score import MATCHED, REVIEW, matches

    best, reason, is_matched = pl.col("candidates").list.first(), pl.col("reason"), pl.col("match") == MATCHED
    return matches(index_of(workspace, [bmf], progress), cells, progress).select(
        ein=pl.when(is_matched).then(best),
        is_by_name=is_matched,
        identity=pl.when(is_matched)
        .then(reason)
        .when(match=REVIEW)
        .then(pl.format("its name has no sure match in the BMF, though it may be {} ({})", best, reason))
        .otherwise(pl.format("its name was not found in the BMF ({})", reason)),
    )


FROM_BMF = {
    **dict.fromkeys((*NAMED[:-1], "parent_ein", "org_parent_name", "exempt_organization_type"), pl.String()),
    **dict.fromkeys(("subsection_code", "foundation_code", "deductibility_code", "affiliation_code"), pl.Int32()),
    **dict.fromkeys(("filing_requirement_code", "pf_filing_requirement_code", "accounting_period"), pl.Int32()),
    **dict.fromkeys(("ruling_date", "tax_period_ymd"), pl.Date()),
}
FROM_PUB78 = dict.fromkeys(("org_name", "city", "state", "donee_codes"), pl.String())


def facts_of(held: IrsLists, rows: pl.DataFrame) -> pl.DataFrame:
    """`rows` have an `ein`, and the `name` and `state` that were typed."""
    eins, revoked = rows["ein"], latest_revocations(held.workspace, held.lists[REVOCATIONS], rows["ein"], held.day)
    prefixed = {name: f"revoked_{name}" for name in ("org_name", "dba_name", "city", "state")}
    table = rows.join(revoked.rename(prefixed), "ein", "left", maintain_order="left")
    table = table.hstack(_beside(held, BMF, eins, FROM_BMF))
    table = table.hstack(_beside(held, PUB78, eins, FROM_PUB78).rename({name: f"pub78_{name}" for name in FROM_PUB78}))

    bmf, state = held.lists[BMF], pl.coalesce("org_addr_state", "pub78_state", "revoked_state", "state")
    is_elsewhere = pl.col("in_pub78") | pl.col("is_reinstated").is_not_null()  # with no state, it is abroad
    covers = pl.lit(bool(bmf and bmf.scope.national)) | pl.col("in_bmf")
    covers |= area_of(state).is_in(bmf.scope.areas if bmf else []) & (state.is_not_null() | is_elsewhere)
    listed_since = [
        pl.col(f"in_{name}") & (pl.lit(held.date_of(name), pl.Date) >= pl.col("posting_date")).fill_null(True)
        for name in (BMF, PUB78)
    ]
    dates = held.date_of(BMF), held.date_of(PUB78)
    return table.with_columns(
        *_name_checks(held, table),
        listed_name=pl.coalesce("org_name_display", "pub78_org_name", "revoked_org_name"),
        is_open=is_open(),
        is_listed_since=pl.any_horizontal(listed_since),
        bmf_covers=covers,
        bmf_is_as_new=pl.lit(bool(dates[0] and dates[1] and dates[0] >= dates[1])),
        lists_are_sound=pl.lit(not held.faults),
        due=_revocation_due(held),
    )


def _beside(held: IrsLists, name: str, eins: pl.Series, columns: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """The list's columns for each EIN, and whether it is `in_` the list."""
    if not (manifest := held.lists[name]):
        return pl.DataFrame(schema=columns).clear(len(eins)).with_columns(pl.lit(False).alias(f"in_{name}"))
    found = records_beside(held.workspace, manifest, eins, list(columns), False)
    return found.select(*columns, pl.col("bmf_vintage").is_not_null().alias(f"in_{name}"))


def _name_checks(held: IrsLists, table: pl.DataFrame) -> pl.DataFrame:
    """A name may fit that of any list. One that `match` tied to this EIN needs no check."""
    names = table.select(pl.when(~pl.col("is_vouched_for")).then("name")).to_series()
    alike = likeness(names, table.select(NAMED))
    table = table.with_columns(pub78_dba_name=pl.lit(None, pl.String))
    for source in ("pub78", "revoked"):
        columns = [*(f"{source}_{part}" for part in ("org_name", "dba_name", "city", "state")), "affiliation_code"]
        # Publication 78 has no secondary names, so a chapter would pass there under its national one.
        is_settled = (
            table.select((alike == 1) | pl.col("dba_name").is_not_null() & IS_CHAPTER).to_series().fill_null(False)
        )
        other = likeness(names.set(is_settled, None), table.select(**dict(zip(NAMED, columns, strict=True))))
        alike = pl.select(pl.max_horizontal(pl.lit(alike), pl.lit(other))).to_series()
    bmf = held.lists[BMF]
    checks = name_checks(catalog.scan_processed(held.workspace, bmf) if bmf else None, table["ein"], names, alike)
    return checks.select(name_agrees=AGREES, suggested_ein=SUGGESTED)


def _revocation_due(held: IrsLists) -> pl.Expr:
    """The third missed return is due on the 15th of the fifth month after its year. Null if that is not in view."""
    ruling, year_end = pl.col("ruling_date"), pl.col("accounting_period").fill_null(12)
    first_year_end = pl.date(ruling.dt.year() + (ruling.dt.month() > year_end).cast(pl.Int32), year_end, 1)
    due = pl.coalesce("tax_period_ymd", first_year_end.dt.offset_by("-1y")).dt.offset_by("3y5mo14d")
    files = pl.col("filing_requirement_code").is_in([1, 2]) | (pl.col("pf_filing_requirement_code") == 1)
    return pl.when(files & (due <= pl.lit(held.day).dt.offset_by("6mo"))).then(due)
