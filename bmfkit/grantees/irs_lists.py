"""Choosing the releases of the BMF, Publication 78 and the revocation list that a check uses."""

import datetime as dt
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from bmfkit.core.errors import NotFoundError, warn
from bmfkit.quality import site
from bmfkit.workspace import catalog, raw_copies
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import BMF, PUB78, REVOCATIONS, Workspace, dataset_option
from bmfkit.workspace.scope import Scope

TITLES = {BMF: "the BMF", PUB78: "Publication 78", REVOCATIONS: "the revocation list"}
FAULTS = {"missing": "is missing", "failed": "failed its checks", "old": f"is over {catalog.OLDEST_IN_DAYS} days old"}
#: How many earlier vintages are searched for former names, former parents, and organizations that have left.
MAX_EARLIER_VINTAGES = 24


@dataclass(frozen=True)
class Release:
    """A vintage, with the dates on which it was first issued and last reissued."""

    manifest: Manifest
    first_issued: dt.date
    last_issued: dt.date

    @classmethod
    def of(cls, workspace: Workspace, manifest: Manifest) -> "Release":
        issues = raw_copies.list_issues(workspace, manifest)
        first = raw_copies.first_issue_date(manifest, issues)
        last = manifest.release_date
        built = raw_copies.built_from(workspace, manifest)
        if not built.release_date and any(copy.sha256 != built.sha256 for copy in issues):
            last = max(last, built.captured_at[:10])  # a local file has no date of its own, so use its arrival
        return cls(manifest, catalog.parse_date(first), catalog.parse_date(last))

    @property
    def date(self) -> dt.date:
        """The date from which the list's age is counted."""
        return catalog.parse_date(self.manifest.release_date)

    @property
    def title(self) -> str:
        made_up = " (a made-up sample)" if self.manifest.source.kind == "sample" else ""
        return f"{TITLES[self.manifest.dataset]} of {self.date:%B} {self.date.day}, {self.date.year}{made_up}"

    def is_old_on(self, day: dt.date) -> bool:
        return (day - self.date).days > catalog.OLDEST_IN_DAYS


def read_releases(workspace: Workspace) -> list[Release]:
    """List the releases of all three lists, oldest first."""
    manifests = [manifest for manifest in catalog.manifests(workspace, None) if manifest.dataset in TITLES]
    if not manifests:
        raise NotFoundError(catalog.nothing_built(workspace, "all"))
    return [Release.of(workspace, manifest) for manifest in manifests]


def default_day(releases: Sequence[Release]) -> dt.date:
    """Return today or, so that the made-up sample never goes out of date, the sample's release date."""
    newest = {release.manifest.dataset: release for release in releases}.values()
    if all(release.manifest.source.kind == "sample" for release in newest):
        return max(release.date for release in newest)
    return dt.date.today()


@dataclass(frozen=True)
class IrsLists:
    """The releases that were in force on one day."""

    workspace: Workspace
    releases: Sequence[Release]  # all that the workspace has
    day: dt.date
    #: By dataset, newest first, and empty if the list is missing. Only the BMF can have more than one release here:
    #: an older release is used for the states that no newer one covers.
    used: Mapping[str, Sequence[Release]]

    @classmethod
    def on(cls, workspace: Workspace, releases: Sequence[Release], day: dt.date) -> "IrsLists":
        issued = [release for release in releases if release.first_issued <= day]
        if day >= dt.date.today():
            issued = list(releases)  # a local file is dated by its month, which can put it a few days ahead
        return cls(workspace, releases, day, {name: _choose(issued, name, day) for name in TITLES})

    def earlier(self, since: str | dt.date) -> "IrsLists":
        """Choose the lists to compare with: those in force on a date or, with "previous", each list's prior release."""
        if str(since).strip().lower() == "previous":
            return self._previous()
        then = IrsLists.on(self.workspace, self.releases, catalog.parse_date(since))
        # A reissue has replaced the content that was in force then. The release before it hides no change.
        reissued = [release for release in then.in_use if release.last_issued > then.day]
        return then._without(reissued, then.day)

    def _previous(self) -> "IrsLists":
        prior = [release for release in self.releases if any(_precedes(release, used) for used in self.in_use)]
        prior = [release for release in prior if release not in self.in_use]
        if not prior:
            warn("The workspace has only one release of each list, so there is nothing to compare with yet.")
        return self._without(self.in_use, max((release.date for release in prior), default=self.day))

    def _without(self, replaced: Sequence[Release], day: dt.date) -> "IrsLists":
        """Step back from these releases to the ones before them. A release that has no predecessor stays."""
        used = {}
        for name, current in self.used.items():
            older = [release for release in self.releases if any(_precedes(release, each) for each in current)]
            candidates = [release for release in self.releases if release in (*older, *current)]
            chosen = _choose([release for release in candidates if release not in replaced], name, day)
            used[name] = _newest_for_each_area([*chosen, *current])
        return IrsLists(self.workspace, self.releases, day, used)

    @property
    def in_use(self) -> list[Release]:
        return [release for releases in self.used.values() for release in releases]

    def newest(self, dataset: str) -> Release | None:
        return self.used[dataset][0] if self.used[dataset] else None

    @property
    def scope(self) -> Scope:
        """The states that the releases of the BMF cover together."""
        scopes = [release.manifest.scope for release in self.used[BMF]]
        areas = sorted({area for scope in scopes for area in scope.areas})
        return Scope(any(scope.national for scope in scopes), areas)

    def earlier_bmfs(self, than: Release | None = None) -> list[Manifest]:
        """List the trusted vintages of the BMF before a release, by default the newest in use, newest first."""
        than = than or self.newest(BMF)
        earlier = [each.manifest for each in reversed(self.releases) if than and _precedes(each, than)]
        return [manifest for manifest in earlier if manifest.is_trusted][:MAX_EARLIER_VINTAGES]

    @property
    def faults(self) -> dict[str, str]:
        """What is wrong with each list that cannot support a good standing: a key of FAULTS."""
        faults = {}
        for name in TITLES:
            release = self.newest(name)
            if not release:
                faults[name] = "missing"
            elif not release.manifest.is_trusted:
                faults[name] = "failed"
            elif release.is_old_on(self.day):
                faults[name] = "old"
        return faults

    def describe_faults(self) -> str:
        clauses = []
        for name, fault in self.faults.items():
            release = self.newest(name)
            clauses.append(f"{release.title if release else TITLES[name]} {FAULTS[fault]}")
        return ", and ".join(clauses)

    def suggest_fix(self) -> str:
        dataset = "all" if len(self.faults) > 1 else next(iter(self.faults), None)
        command = f"bmfkit run{dataset_option(dataset)}"
        if self.day < dt.date.today():
            return (
                f"`{command}` downloads only the current lists. "
                "To check an earlier date, load your own copy of each list with --source, --year and --month."
            )
        return f"Run `{command}`, and check again."

    def caveats(self) -> list[tuple[Release, str]]:
        """List each release that is not the issue that a user would expect for the day, with the reason."""
        failed = [each.manifest.paths(self.workspace) for each in self.releases if not each.manifest.is_trusted]
        failed += site.failures(self.workspace)
        month = self.day.isoformat()[:7]
        caveats = []
        for release in self.in_use:
            manifest = release.manifest
            newer = [each.vintage for each in failed if each.dataset == manifest.dataset]
            newer = [vintage for vintage in newer if manifest.vintage <= vintage <= month]
            if release.first_issued <= self.day < release.last_issued:
                caveats.append(
                    (release, f"The IRS corrected that file after {self.day}, and the corrected file is used.")
                )
            elif newer and manifest.is_trusted:
                caveats.append((release, f"A newer file for {max(newer)} failed its checks and was not used."))
        return caveats


def capitalized(title: str) -> str:
    """Capitalize a list's title to start a sentence. `str.capitalize` would turn BMF into bmf."""
    return title[0].upper() + title[1:]


def _precedes(release: Release, other: Release) -> bool:
    return release.manifest.dataset == other.manifest.dataset and release.manifest.release < other.manifest.release


def _choose(releases: Sequence[Release], dataset: str, day: dt.date) -> list[Release]:
    """Choose the newest trusted release, and any older one that is still current and covers other states."""
    candidates = [release for release in reversed(releases) if release.manifest.dataset == dataset]
    trusted = [release for release in candidates if release.manifest.is_trusted]
    if not trusted:
        return candidates[:1]
    return _newest_for_each_area([trusted[0], *(release for release in trusted[1:] if not release.is_old_on(day))])


def _newest_for_each_area(releases: Iterable[Release]) -> list[Release]:
    """Keep each release that covers a state that none before it covers."""
    kept: list[Release] = []
    covered: set[str] = set()
    for release in releases:
        if not covered.issuperset(release.manifest.scope.areas):
            kept.append(release)
            covered.update(release.manifest.scope.areas)
    return kept
