"""What is fresh, what will run, and why. Nothing else decides that, and nothing is changed here."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import polars as pl

from bmfkit.core.code_hash import PACKAGE_HASH, SHARED_HASH
from bmfkit.core.files import digest
from bmfkit.download.source import Source
from bmfkit.formats.tables import ReadOptions
from bmfkit.lookups import BUNDLED
from bmfkit.pipeline.locate import Input
from bmfkit.pipeline.options import RunOptions
from bmfkit.quality import evaluate, measure
from bmfkit.quality.evaluate import Policy
from bmfkit.quality.report import Report
from bmfkit.workspace import raw_copies
from bmfkit.workspace.catalog import place_of
from bmfkit.workspace.checkpoints import DAMAGED, RAW, Checkpoint, Fingerprint
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import DICTIONARY, EXCLUSIONS, OUTPUTS, PARQUET, REPORT, VintagePaths
from bmfkit.workspace.raw_copies import RawCopy

ASKED = "as asked"


@dataclass(frozen=True)
class StagePlan:
    checkpoint: str
    phase: str
    reuses: Checkpoint | None  # None if it runs
    reason: str | None  # why its checkpoint will not do. --from-checkpoint reuses it all the same


@dataclass(frozen=True, kw_only=True)
class Plan:
    request: RunOptions
    offer: Source | None  # None if the source is the workspace's own copy
    copy: RawCopy | None  # None until the offer has been fetched
    input: str  # the content's hash
    hints: ReadOptions
    paths: VintagePaths
    release: str
    existing: Manifest | None  # this vintage as it stands
    build: str
    standing: Report | None = None  # the existing vintage's report, if its measurements still hold
    reason: str | None = None  # why they do not
    writes: tuple[str, ...] = ()  # the outputs to make
    steps: tuple[StagePlan, ...] = ()  # none if there is nothing to make

    @property
    def same_input(self) -> Manifest | None:
        """The existing vintage, if it is of this content, read in this way."""
        source = self.existing and self.existing.source
        return self.existing if source and (source.sha256, source.hints) == (self.input, self.hints) else None

    @property
    def allowed(self) -> Policy:
        return evaluate.allowed(self.paths.workspace, self.same_input, self.request.dataset.gates)

    @property
    def policy(self) -> Policy:
        return self.request.policy.over(self.allowed).over(self.request.usual_policy)


def plan(request: RunOptions, source: Input, fetched: RawCopy | None = None) -> Plan:
    """A remote source's content is unknown until it is `fetched`, so a run plans again then."""
    month = request.paths(source.vintage)
    offer = source if isinstance(source, Source) else None
    copy = source if isinstance(source, RawCopy) else fetched or raw_copies.find_copy_of(month, source)
    files = copy.paths(request.workspace) if copy else offer.local_paths if offer else []
    release = (copy and copy.release) or request.dataset.release_of(source.vintage, source.kind, files)
    paths, existing = place_of(month, release)
    content = (copy or source).sha256
    hints = request.hints or _hints_before(month, copy or source, existing)
    keys = [fingerprint(request, content, hints, name).key for name in (RAW, *request.stages)]
    build = digest([keys, PACKAGE_HASH, *map(request.digest_of, measure.TABLES)])
    draft = Plan(
        request=request,
        offer=offer,
        copy=copy,
        input=content,
        hints=hints,
        paths=paths,
        release=release,
        existing=existing,
        build=build,
    )

    outputs = _outputs(request, existing)
    lacking = [name for name in outputs if not (existing and existing.has_intact(request.workspace, name))]
    reason = _why_rebuilt(draft, lacks_files=bool(lacking))
    standing = Report.stored_with(existing, request.workspace) if existing and not reason else None
    if standing:
        reason = f"to add its {', '.join(lacking)}" if lacking else None
        draft = replace(draft, standing=standing, reason=reason, writes=tuple(lacking))
    else:
        draft = replace(draft, reason=reason or "its report is missing or damaged", writes=tuple(outputs))
    if not draft.writes and (request.is_backfill or not request.checkpoints):
        return draft
    return replace(draft, steps=tuple(_steps(draft)))


def fingerprint(
    request: RunOptions,
    content: str,
    hints: ReadOptions,
    name: str,
    tables: Iterable[str] = (),
    upstream: Mapping[str, str] | None = None,
) -> Fingerprint:
    """What the checkpoint `name` would be made from today, given the tables and stages that it reads."""
    code = "" if name == RAW else request.stages[name].code
    reader = digest([SHARED_HASH, *map(BUNDLED.digest, request.dataset.reader_tables), vars(hints)])
    digests = {table: request.digest_of(table) for table in tables}
    return Fingerprint(content, reader, code, digests, pl.__version__, dict(upstream or {}))


def _outputs(request: RunOptions, existing: Manifest | None) -> list[str]:
    """Those asked for, and all that the vintage has."""
    had = existing.outputs if existing else {}
    held = [name for name, file in had.items() if (request.workspace.root / file.path).exists()]
    asked = [name for name in request.outputs if not request.is_lean or (name in had and not had[name].rebuildable)]
    return [name for name in OUTPUTS if name != REPORT and name in (PARQUET, DICTIONARY, EXCLUSIONS, *asked, *held)]


def _hints_before(month: VintagePaths, source: Input, existing: Manifest | None) -> ReadOptions:
    """Content is read as it was built, and a reissue like the last copy from its place."""
    if existing and existing.source.sha256 == source.sha256:
        return existing.source.hints
    same_place = [each for each in raw_copies.list_copies(month) if each.release and each.locations == source.locations]
    return same_place[-1].hints if same_place else ReadOptions()


def _why_rebuilt(plan: Plan, *, lacks_files: bool) -> str | None:
    request, existing = plan.request, plan.existing
    if not existing:
        return "it has not been built"
    if not plan.same_input:
        return "the input changed"
    if changes := request.outdates(existing):
        return "; ".join(changes)
    if request.force or request.force_stages or request.from_checkpoint:
        return ASKED
    if existing.build != plan.build and (lacks_files or not request.is_backfill):
        return "the code changed"
    return None


def _steps(plan: Plan) -> Iterator[StagePlan]:
    request, store = plan.request, plan.request.store(plan.paths.vintage)
    phases = {RAW: "pre-validation"} | {name: stage.name for name, stage in request.stages.items()}
    last = request.from_checkpoint
    resumed = [name for name in phases if last and name <= last]
    store.usable(resumed)
    keys: dict[str, str] = {}  # of the checkpoints that are reused
    for name, phase in phases.items():
        found = store.find(name)
        if isinstance(found, str):
            yield StagePlan(name, phase, None, found)
        else:
            # The same code reads the same tables and stages, so the label says which, and no user's code need run.
            had = found.label.fingerprint
            upstream = {earlier: keys.get(earlier, "") for earlier in had.upstream}
            reason = had.changes_to(fingerprint(request, plan.input, plan.hints, name, had.lookups, upstream))
            if not reason and name not in resumed:
                is_forced = request.force or name in request.force_stages or last
                reason = ASKED if is_forced else None if found.is_whole() else DAMAGED
            is_reused = name in resumed or not reason
            keys[name] = had.key if is_reused else ""
            yield StagePlan(name, phase, found if is_reused else None, reason)
        if name == request.stop_after:
            return
