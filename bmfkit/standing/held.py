"""The three lists that a check rests on, and what is wrong with any."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass

from bmfkit.errors import NotFoundError, warn
from bmfkit.quality import site
from bmfkit.store import catalog
from bmfkit.store.manifest import Manifest
from bmfkit.store.workspace import BMF, PUB78, REVOCATIONS, Workspace, dataset_option

TITLES = {BMF: "the BMF", PUB78: "Publication 78", REVOCATIONS: "the revocation list"}
PREVIOUS = "previous"


@dataclass(frozen=True)
class Held:
    workspace: Workspace
    day: dt.date
    lists: Mapping[str, Manifest | None]
    is_past: bool = False

    @classmethod
    def on(cls, workspace: Workspace, as_of: str | dt.date | None) -> "Held":
        """The made-up sample never grows old: its today is the day of its release."""
        day = catalog.day(as_of) if as_of else None
        lists = {name: catalog.in_force(workspace, name, day) for name in TITLES}
        found = [each for each in lists.values() if each]
        if not found and not catalog.manifests(workspace, None):
            raise NotFoundError(catalog.nothing_built(workspace, "all"))
        if not day and all(each.source.kind == "sample" for each in found):
            return cls(workspace, max(catalog.day(each.release_date) for each in found), lists)
        return cls(workspace, day or dt.date.today(), lists, is_past=bool(day and day < dt.date.today()))

    def earlier(self, since: str | dt.date) -> "Held":
        """On a date; or, with "previous", each list's release before this one. One that has none stays as it is."""
        if str(since).strip().lower() != PREVIOUS:
            return Held.on(self.workspace, since)
        before = {}
        for name, manifest in self.lists.items():
            held = catalog.manifests(self.workspace, name)
            if manifest and (found := [each for each in held if each.release < manifest.release]):
                before[name] = catalog.default(found, manifest.scope.areas)
        if not before:
            warn("The workspace has only one release of each list, so there is nothing to compare with yet.")
        day = max((catalog.day(each.release_date) for each in before.values()), default=self.day)
        return Held(self.workspace, day, {**self.lists, **before}, is_past=True)

    @property
    def caveats(self) -> dict[str, str]:
        """What a check does not rest on, though it may seem to."""
        found = {}
        month = self.day.isoformat()[:7]
        failed = [each.slot(self.workspace) for each in catalog.manifests(self.workspace, None) if not each.is_trusted]
        failed += site.failures(self.workspace)
        for name, manifest in self.lists.items():
            if manifest and catalog.day(manifest.release_date) > self.day:
                found[name] = f"It is a reissue from after {self.day}, which has replaced the issue then in force."
            elif manifest and manifest.is_trusted:
                for slot in (
                    slot for slot in failed if slot.dataset == name and manifest.vintage <= slot.vintage <= month
                ):
                    found[name] = f"A newer issue, of {slot.vintage}, failed its checks and was not used."
        return found

    def date_of(self, name: str) -> dt.date | None:
        manifest = self.lists[name]
        return catalog.day(manifest.release_date) if manifest else None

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
            elif (self.day - catalog.day(manifest.release_date)).days > catalog.OLDEST_IN_DAYS:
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
