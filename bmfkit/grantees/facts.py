"""Gathering the facts that the rules of standing read.

`IrsLists` chooses a release of each of the three IRS lists. `identify_grantees` finds the EIN that each row is about,
and `gather_facts` joins what the lists say about that EIN.
"""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from bmfkit.core.errors import NotFoundError, warn
from bmfkit.core.progress import Progress
from bmfkit.core.unstable import updated
from bmfkit.lists.user_list import UserList
from bmfkit.matching.index import IS_CHAPTER, open_index
from bmfkit.matching.name_check import NAME_AGREES, NAME_COLUMNS, SUGGESTED_EIN, check_names, measure_similarity
from bmfkit.matching.normalize import ADDRESS_PARTS, normalize_names, parse_addresses, state_names
from bmfkit.quality import site
from bmfkit.query.records import latest_revocations, records_in_order, revocation_stands
from bmfkit.transforms.text import first_true
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import BMF, PUB78, REVOCATIONS, Workspace, dataset_option
from bmfkit.workspace.scope import area_of

TITLES = {BMF: "the BMF", PUB78: "Publication 78", REVOCATIONS: "the revocation list"}
BMF_COLUMNS = {
    "org_name_display": pl.String(),
    "dba_name": pl.String(),
    "org_addr_city": pl.String(),
    "org_addr_state": pl.String(),
    "parent_ein": pl.String(),
    "org_parent_name": pl.String(),
    "exempt_organization_type": pl.String(),
    "subsection_code": pl.Int32(),
    "foundation_code": pl.Int32(),
    "deductibility_code": pl.Int32(),
    "affiliation_code": pl.Int32(),
    "filing_requirement_code": pl.Int32(),
    "pf_filing_requirement_code": pl.Int32(),
    "accounting_period": pl.Int32(),
    "ruling_date": pl.Date(),
    "tax_period_ymd": pl.Date(),
}
PUB78_COLUMNS = {"org_name": pl.String(), "city": pl.String(), "state": pl.String(), "donee_codes": pl.String()}


@dataclass(frozen=True)
class IrsLists:
    """The releases of the BMF, Publication 78 and the revocation list that were in force on one day."""

    workspace: Workspace
    day: dt.date
    lists: Mapping[str, Manifest | None]  # by dataset; None if the workspace lacks the list
    is_past: bool = False

    @classmethod
    def on(cls, workspace: Workspace, as_of: str | dt.date | None) -> "IrsLists":
        """Choose the lists in force on a day. The default is today, or the release date of the made-up sample."""
        day = catalog.parse_date(as_of) if as_of else None
        lists = {name: catalog.in_force(workspace, name, day) for name in TITLES}
        available = [each for each in lists.values() if each]
        if not available and not catalog.manifests(workspace, None):
            raise NotFoundError(catalog.nothing_built(workspace, "all"))
        if not day and all(each.source.kind == "sample" for each in available):
            return cls(workspace, max(catalog.parse_date(each.release_date) for each in available), lists)
        return cls(workspace, day or dt.date.today(), lists, is_past=bool(day and day < dt.date.today()))

    def earlier(self, since: str | dt.date) -> "IrsLists":
        """Choose the lists in force on a date, or with "previous", each list's prior release if it has one."""
        if str(since).strip().lower() != "previous":
            return IrsLists.on(self.workspace, since)
        before = {}
        for name, manifest in self.lists.items():
            if not manifest:
                continue
            older = [each for each in catalog.manifests(self.workspace, name) if each.release < manifest.release]
            if older:
                before[name] = catalog.default(older, manifest.scope.areas)
        if not before:
            warn("The workspace has only one release of each list, so there is nothing to compare with yet.")
        day = max((catalog.parse_date(each.release_date) for each in before.values()), default=self.day)
        return IrsLists(self.workspace, day, {**self.lists, **before}, is_past=True)

    @property
    def caveats(self) -> dict[str, str]:
        """A warning for each list that is not the issue that the user would expect for the day."""
        caveats = {}
        month = self.day.isoformat()[:7]
        failed = [each.paths(self.workspace) for each in catalog.manifests(self.workspace, None) if not each.is_trusted]
        failed += site.failures(self.workspace)
        for name, manifest in self.lists.items():
            if manifest and catalog.parse_date(manifest.release_date) > self.day:
                caveats[name] = f"It is a reissue from after {self.day}, which has replaced the issue then in force."
            elif manifest and manifest.is_trusted:
                for paths in failed:
                    if paths.dataset == name and manifest.vintage <= paths.vintage <= month:
                        caveats[name] = f"A newer issue, of {paths.vintage}, failed its checks and was not used."
        return caveats

    def date_of(self, name: str) -> dt.date | None:
        manifest = self.lists[name]
        return catalog.parse_date(manifest.release_date) if manifest else None

    def title_of(self, name: str) -> str:
        manifest = self.lists[name]
        date = self.date_of(name)
        if not (manifest and date):
            return TITLES[name]
        made_up = " (a made-up sample)" if manifest.source.kind == "sample" else ""
        return f"{TITLES[name]} of {date.day} {date:%B %Y}{made_up}"

    @property
    def faults(self) -> dict[str, str]:
        """What is wrong with each list that cannot support a good standing: missing, failed or old."""
        faults = {}
        for name, manifest in self.lists.items():
            if not manifest:
                faults[name] = "missing"
            elif not manifest.is_trusted:
                faults[name] = "failed"
            elif (self.day - catalog.parse_date(manifest.release_date)).days > catalog.OLDEST_IN_DAYS:
                faults[name] = "old"
        return faults

    def describe_faults(self) -> str:
        words = {
            "missing": "is missing",
            "failed": "failed its checks",
            "old": f"is over {catalog.OLDEST_IN_DAYS} days old",
        }
        faults = ", and ".join(f"{self.title_of(name)} {words[fault]}" for name, fault in self.faults.items())
        return f"on {self.day.day} {self.day:%B %Y}, {faults}"

    def suggest_fix(self) -> str:
        dataset = "all" if len(self.faults) > 1 else next(iter(self.faults), None)
        command = f"bmfkit run{dataset_option(dataset)}"
        if self.is_past:
            return f"`{command}` gets only today's. For that time's, give it a copy of your own with --source."
        return f"Run `{command}`, and check again."


def identify_grantees(user_list: UserList, periods: Sequence[IrsLists], progress: Progress) -> pl.DataFrame:
    """Find the EIN that each row is about. A row with no EIN is matched by name in the BMF of each period in turn.

    The columns are:

    - `ein`, and the `name` and `state` that the user typed.
    - `is_by_name`: whether the EIN was found from the name.
    - `identity`: a phrase that says how the search by name went.
    - `is_vouched_for`: whether matching, now or earlier, found or offered this EIN for this name.
    """
    has_name = pl.col("name").str.contains(r"\S").fill_null(False)
    earlier = user_list.earlier_match
    was_reviewed = pl.lit(earlier["written"].is_not_null() & earlier["current"].is_null())
    not_searched = {"`match` and its review left it without one": was_reviewed, "no BMF to seek its name in": has_name}
    rows = pl.DataFrame({"ein": user_list.eins, "name": user_list.column("name")}).with_row_index("row")
    rows = rows.with_columns(
        state=_read_states(user_list.cells), is_by_name=False, identity=first_true(not_searched, default="no name")
    )
    for number, irs in enumerate(periods):
        # A reviewed row is not matched again, because that would bring back an EIN that the user rejected.
        to_match = rows.filter(pl.col("ein").is_null(), has_name, ~was_reviewed)["row"]
        bmf = irs.lists[BMF]
        if to_match.is_empty() or not bmf:
            continue
        matches = _match_by_name(irs.workspace, bmf, user_list.cells[to_match], progress).with_columns(to_match)
        if number > 0:  # a failed search is described by the first period
            matches = matches.filter("is_by_name")
        rows = updated(rows, matches, "row")
    unmatched = rows.filter(pl.col("ein").is_null(), has_name)
    rows = updated(rows, _find_revoked_namesakes(periods[0], unmatched), "row")
    was_offered = earlier["is_used"] & earlier["current"].is_not_null()
    return rows.drop("row").with_columns(is_vouched_for=pl.col("is_by_name") | was_offered)


def _read_states(cells: pl.DataFrame) -> pl.Expr:
    """Return the code of each row's state, or null if the row has no recognizable state."""
    if not any(part in cells for part in ADDRESS_PARTS):
        return pl.lit(None, pl.String)
    state = pl.lit(parse_addresses(cells)["state"])
    return pl.when(state.is_in(list(state_names()))).then(state)


def _match_by_name(workspace: Workspace, bmf: Manifest, cells: pl.DataFrame, progress: Progress) -> pl.DataFrame:
    from bmfkit.matching.score import MATCHED, REVIEW, match_names  # imports scipy, which a list of EINs does not need

    best_ein = pl.col("candidates").list.first()
    is_matched = pl.col("match") == MATCHED
    return match_names(open_index(workspace, [bmf], progress), cells, progress).select(
        ein=pl.when(is_matched).then(best_ein),
        is_by_name=is_matched,
        identity=pl.when(is_matched)
        .then("reason")
        .when(match=REVIEW)
        .then(pl.format("its name has no sure match in the BMF, though it may be {} ({})", best_ein, "reason"))
        .otherwise(pl.format("its name was not found in the BMF ({})", "reason")),
    )


def _find_revoked_namesakes(irs: IrsLists, rows: pl.DataFrame) -> pl.DataFrame:
    """Add a hint to `identity` if the revocation list has the row's name. Revoked organizations leave the BMF."""
    revocations = irs.lists[REVOCATIONS]
    if rows.is_empty() or not revocations:
        return rows.select("row", "identity").clear()
    table = catalog.scan_processed(irs.workspace, revocations).filter(~pl.col("is_reinstated"))
    if not rows["state"].has_nulls():
        table = table.filter(pl.col("state").is_in(rows["state"].implode()))
    revoked = table.select("org_name", revoked_ein="ein", revoked_state="state").collect()
    revoked = revoked.with_columns(key=normalize_names(revoked["org_name"]))
    pairs = rows.with_columns(key=normalize_names(rows["name"])).join(revoked, "key")
    pairs = pairs.filter(pl.col("revoked_state") == pl.coalesce("state", "revoked_state"))
    hint = pl.format(
        "{}; the revocation list has that name in {}, under {}", "identity", "revoked_state", "revoked_ein"
    )
    return pairs.sort("revoked_ein").unique("row", keep="first").select("row", identity=hint)


def gather_facts(irs: IrsLists, grantees: pl.DataFrame) -> pl.DataFrame:
    """Add what the three lists say to the rows that `identify_grantees` returns."""
    eins = grantees["ein"]
    revocations = latest_revocations(irs.workspace, irs.lists[REVOCATIONS], eins, irs.day)
    revocations = revocations.rename({name: f"revoked_{name}" for name in ("org_name", "dba_name", "city", "state")})
    pub78 = _look_up(irs, PUB78, eins, PUB78_COLUMNS).rename({name: f"pub78_{name}" for name in PUB78_COLUMNS})
    table = grantees.join(revocations, "ein", "left", maintain_order="left")
    table = table.hstack(_look_up(irs, BMF, eins, BMF_COLUMNS)).hstack(pub78)

    bmf = irs.lists[BMF]
    was_revoked = pl.col("is_reinstated").is_not_null()
    state = pl.coalesce("org_addr_state", "pub78_state", "revoked_state", "state")
    is_located = state.is_not_null() | pl.col("in_pub78") | was_revoked  # a listing with no state is abroad
    bmf_covers = pl.lit(bool(bmf and bmf.scope.national)) | pl.col("in_bmf")
    bmf_covers |= area_of(state).is_in(bmf.scope.areas if bmf else []) & is_located
    listed_since_posting = [
        pl.col(f"in_{name}") & (pl.lit(irs.date_of(name), pl.Date) >= pl.col("posting_date")).fill_null(True)
        for name in (BMF, PUB78)
    ]
    bmf_date = irs.date_of(BMF)
    pub78_date = irs.date_of(PUB78)
    return table.with_columns(
        *_check_names(irs, table),
        listed_name=pl.coalesce("org_name_display", "pub78_org_name", "revoked_org_name"),
        was_revoked=was_revoked,
        is_open=revocation_stands(),
        is_listed_since=pl.any_horizontal(listed_since_posting),
        has_bmf=pl.lit(bmf is not None),
        has_pub78=pl.lit(irs.lists[PUB78] is not None),
        bmf_covers=bmf_covers,
        bmf_is_as_new=pl.lit(bool(bmf_date and pub78_date and bmf_date >= pub78_date)),
        lists_are_sound=pl.lit(not irs.faults),
        due=_revocation_due(irs),
    )


def _look_up(irs: IrsLists, dataset: str, eins: pl.Series, columns: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """Return one list's columns for each EIN, and a flag such as `in_bmf` that says whether the list has the EIN."""
    manifest = irs.lists[dataset]
    if not manifest:
        return pl.DataFrame(schema=columns).clear(len(eins)).with_columns(pl.lit(False).alias(f"in_{dataset}"))
    records = records_in_order(irs.workspace, manifest, eins, list(columns), False)
    return records.select(*columns, pl.col("bmf_vintage").is_not_null().alias(f"in_{dataset}"))


def _check_names(irs: IrsLists, table: pl.DataFrame) -> pl.DataFrame:
    """Check each typed name against the EIN's name in any of the lists. A name that is vouched for is not checked."""
    names = table.select(pl.when(~pl.col("is_vouched_for")).then("name")).to_series()
    similarity = measure_similarity(names, table.select(NAME_COLUMNS))
    # Publication 78 has no secondary names, so any chapter would pass there under its national name.
    is_named_chapter = pl.col("dba_name").is_not_null() & IS_CHAPTER
    table = table.with_columns(pub78_dba_name=pl.lit(None, pl.String))
    for prefix in ("pub78", "revoked"):
        records = table.select(
            "affiliation_code",
            org_name_display=f"{prefix}_org_name",
            dba_name=f"{prefix}_dba_name",
            org_addr_city=f"{prefix}_city",
            org_addr_state=f"{prefix}_state",
        )
        is_settled = table.select((similarity == 1) | is_named_chapter).to_series().fill_null(False)
        other_similarity = measure_similarity(names.set(is_settled, None), records)
        similarity = pl.select(pl.max_horizontal(pl.lit(similarity), pl.lit(other_similarity))).to_series()
    manifest = irs.lists[BMF]
    bmf = catalog.scan_processed(irs.workspace, manifest) if manifest else None
    checks = check_names(bmf, table["ein"], names, similarity)
    return checks.select(name_agrees=NAME_AGREES, suggested_ein=SUGGESTED_EIN)


def _revocation_due(irs: IrsLists) -> pl.Expr:
    """Return the due date of a third missed return, which ends the exemption. It is null if over six months away.

    A return is due on the 15th of the fifth month after its tax year ends.
    """
    ruling = pl.col("ruling_date")
    year_end = pl.col("accounting_period").fill_null(12)
    first_year_end = pl.date(ruling.dt.year() + (ruling.dt.month() > year_end).cast(pl.Int32), year_end, 1)
    due = pl.coalesce("tax_period_ymd", first_year_end.dt.offset_by("-1y")).dt.offset_by("3y5mo14d")
    must_file = pl.col("filing_requirement_code").is_in([1, 2]) | (pl.col("pf_filing_requirement_code") == 1)
    return pl.when(must_file & (due <= pl.lit(irs.day).dt.offset_by("6mo"))).then(due)
