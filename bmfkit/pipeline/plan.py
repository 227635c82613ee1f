"""Steps 1 and 2 of a run: locate the source, then decide what will run and why. Nothing is changed here."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import polars as pl

from bmfkit.core.arguments import as_list, option
from bmfkit.core.errors import BmfError, DataError, UsageError
from bmfkit.core.files import PACKAGE_HASH, SHARED_HASH, digest
from bmfkit.core.progress import Progress
from bmfkit.core.vintage import is_future
from bmfkit.datasets.dataset import SourceRequest
from bmfkit.download.source import NOT_FETCHED, Source, local_file
from bmfkit.formats.tables import ReadOptions
from bmfkit.lookups import BUNDLED
from bmfkit.pipeline.options import RunContext
from bmfkit.pipeline.stages import CheckpointPlan
from bmfkit.quality import measure
from bmfkit.quality.evaluate import Policy
from bmfkit.quality.report import Report
from bmfkit.workspace import catalog, checkpoints, raw_copies
from bmfkit.workspace.checkpoints import DAMAGED, RAW, Fingerprint, UnusableCheckpoint
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import DICTIONARY, EXCLUSIONS, OUTPUTS, PARQUET, REPORT, VintagePaths
from bmfkit.workspace.raw_copies import RawCopy

ASKED = "as asked"


class Action(Enum):
    BUILD = auto()  # compute and measure the table, reusing any fresh checkpoints
    ADD_FILES = auto()  # the table and its report are current, but an output or a checkpoint is missing
    UP_TO_DATE = auto()  # compute nothing; only run the gates again on the stored measurements


@dataclass(frozen=True, kw_only=True)
class Plan:
    context: RunContext
    source: Source | RawCopy  # as `locate` found it
    copy: RawCopy | None  # the workspace's copy of the source; None until it has been fetched
    input_hash: str
    read_options: ReadOptions
    paths: VintagePaths
    release: str
    existing: Manifest | None  # this vintage as it is built now

    action: Action = Action.BUILD
    reason: str | None = None
    reusable_report: Report | None = None  # the existing vintage's report, unless the action is BUILD
    checkpoints: dict[str, CheckpointPlan] = field(default_factory=dict)
    writes: list[str] = field(default_factory=list)  # the outputs to write

    @property
    def is_same_input(self) -> bool:
        """Whether the existing vintage was built from this content, read in this way."""
        if not self.existing:
            return False
        return self.existing.source.sha256 == self.input_hash and self.existing.source.hints == self.read_options

    @property
    def resumes_old_input(self) -> bool:
        """Whether `from_checkpoint` reuses checkpoints although the month's source has changed since."""
        current = current_source(self.context, self.source.vintage) if self.context.options.from_checkpoint else None
        return current is not None and current.sha256 not in (NOT_FETCHED, self.input_hash)

    @property
    def input_policy(self) -> Policy:
        """The gates accepted and the tolerances set for this input, by this run or by an earlier one."""
        policy = self.context.options.policy.limited_to(self.context.dataset.gates)
        if self.existing and self.is_same_input:
            return policy.over(Policy(self.existing.accepted, self.existing.tolerances))
        return policy

    @property
    def policy(self) -> Policy:
        return self.input_policy.over(self.context.default_policy)

    @property
    def raw_fingerprint(self) -> Fingerprint:
        tables = [BUNDLED.digest(table) for table in self.context.dataset.reader_tables]
        reader = digest([SHARED_HASH, tables, vars(self.read_options)])
        return Fingerprint(input=self.input_hash, reader=reader, code="", lookups={}, polars=pl.__version__)

    @property
    def build_hash(self) -> str:
        """A hash of the input and of all the code that makes the outputs."""
        stages = [stage.code for stage in self.context.stages.values()]
        tables = [self.context.table_digest(table) for table in measure.LOOKUP_TABLES]
        return digest([self.raw_fingerprint.key, PACKAGE_HASH, stages, tables])


def locate(context: RunContext, progress: Progress) -> Source | RawCopy:
    """Return something to fetch, or the workspace's own copy, which is preferred when the user names no source."""
    options = context.options
    month = options.requested_month
    if month and is_future(month):
        raise UsageError(
            f"{month} is in the future. Check {option('year')} and {option('month')}, or the source's name."
        )
    states = as_list(options.state, split=True)
    request = SourceRequest(month, options.sources, states, context.endpoints, progress, options.read_options)

    if options.from_checkpoint:
        return _copy_behind_checkpoints(context, context.dataset.find(request).vintage if options.source else month)
    if options.sample:
        return context.dataset.sample(month)
    stored = stored_source(context, month) if month and not options.source else None
    if isinstance(stored, RawCopy) and context.dataset.may_supersede(stored, context.workspace):
        stored = context.dataset.find_at_irs(request) or stored
    if isinstance(stored, RawCopy) and stored.locations and stored.damage(context.paths(stored.vintage)):
        # Look for a lost copy where it came from. An older copy is never used in its place.
        origin = stored.locations if stored.kind in ("local", "url", "sample") else [stored.kind]
        with suppress(BmfError):  # if the run does need the copy, it will report the damage
            return context.dataset.find(replace(request, sources=origin))
    if stored:
        return stored
    source = context.dataset.find(request)
    if is_future(source.vintage):
        raise DataError(
            f"{source.locations[0]} is dated {source.vintage}, in the future. Check its name or its server."
        )
    return source


def stored_source(context: RunContext, vintage: str) -> Source | RawCopy | None:
    """Return the workspace's copy of a month, or else any files that a user has put into its raw folder."""
    paths = context.paths(vintage)
    states = as_list(context.options.state, split=True)
    if copy := raw_copies.latest(
        paths, catalog.find(paths), lambda copy: context.dataset.copy_has_states(copy, states)
    ):
        return copy
    files = [] if states else raw_copies.placed_by_hand(paths)
    return Source(vintage, "local", [local_file(file) for file in files]) if files else None


def current_source(context: RunContext, vintage: str) -> Source | RawCopy | None:
    """Like `stored_source`, but prefer the copy's local originals, which may have been edited since."""
    stored = stored_source(context, vintage)
    if isinstance(stored, RawCopy) and (originals := stored.originals()):
        return Source(stored.vintage, stored.kind, [local_file(file) for file in originals])
    return stored


def _copy_behind_checkpoints(context: RunContext, month: str | None) -> RawCopy:
    folder = context.workspace.checkpoints(context.options.checkpoint_dir)
    vintage = month or checkpoints.default_vintage(context.workspace, folder, context.dataset_name)
    (raw,) = context.checkpoint_store(vintage).require([checkpoints.RAW], verify=False)
    return raw.read_summary.capture


def make_plan(context: RunContext, source: Source | RawCopy, fetched: RawCopy | None = None) -> Plan:
    """Plan a run. A remote source's content is unknown until it has been fetched, so a run then plans again."""
    plan = _identify(context, source, fetched)
    existing = plan.existing
    outputs = _outputs(context, existing)
    missing = [name for name in outputs if not (existing and existing.has_intact(context.workspace, name))]
    reason = _why_build(plan, has_missing_files=bool(missing))
    report = Report.stored_with(existing, context.workspace) if existing and not reason else None
    if report is None:
        reason = reason or "its report is missing or damaged"
        return replace(plan, action=Action.BUILD, reason=reason, checkpoints=_plan_checkpoints(plan), writes=outputs)

    plan = replace(plan, reusable_report=report, writes=missing)
    if missing or (context.options.checkpoints and not context.is_backfill):
        plan = replace(plan, checkpoints=_plan_checkpoints(plan))
    if missing:
        return replace(plan, action=Action.ADD_FILES, reason=f"to add its {', '.join(missing)}")
    if not all(checkpoint.reuse for checkpoint in plan.checkpoints.values()):
        return replace(plan, action=Action.ADD_FILES)
    return replace(plan, action=Action.UP_TO_DATE)


def _identify(context: RunContext, source: Source | RawCopy, fetched: RawCopy | None) -> Plan:
    """Work out what the source contains, how to read it, and which vintage it belongs to."""
    month = context.paths(source.vintage)
    copy: RawCopy | None
    if isinstance(source, RawCopy):
        copy = source
        files = copy.paths(context.workspace)
    else:
        copy = fetched or raw_copies.find_copy_of(month, source)
        files = copy.paths(context.workspace) if copy else source.local_paths
    release = copy.release if copy and copy.release else context.dataset.release_of(source.vintage, source.kind, files)
    paths, existing = catalog.place_of(month, release)
    return Plan(
        context=context,
        source=source,
        copy=copy,
        input_hash=(copy or source).sha256,
        read_options=context.options.read_options or _earlier_read_options(month, copy or source, existing),
        paths=paths,
        release=release,
        existing=existing,
    )


def _earlier_read_options(month: VintagePaths, source: Source | RawCopy, existing: Manifest | None) -> ReadOptions:
    """Read the same content as it was read before, and a reissue like the last copy from the same location."""
    if existing and existing.source.sha256 == source.sha256:
        return existing.source.hints
    for copy in reversed(raw_copies.list_copies(month)):
        if copy.release and copy.locations == source.locations:
            return copy.hints
    return ReadOptions()


def _outputs(context: RunContext, existing: Manifest | None) -> list[str]:
    """List the outputs that the vintage should have: the required ones, those asked for, and those that it has."""
    recorded = existing.outputs if existing else {}
    wanted = set(context.outputs)
    if context.is_backfill and not context.options.outputs and not context.options.checkpoints:
        # By default a backfill saves space: it restores a lost output, but adds no optional one.
        wanted &= {name for name, file in recorded.items() if not file.rebuildable}
    wanted |= {PARQUET, DICTIONARY, EXCLUSIONS}
    wanted |= {name for name, file in recorded.items() if (context.workspace.root / file.path).exists()}
    return [name for name in OUTPUTS if name in wanted and name != REPORT]


def _why_build(plan: Plan, *, has_missing_files: bool) -> str | None:
    options = plan.context.options
    if not plan.existing:
        return "it has not been built"
    if not plan.is_same_input:
        return "the input changed"
    if changes := plan.context.why_outdated(plan.existing):
        return "; ".join(changes)
    if options.force or options.force_stage or options.from_checkpoint:
        return ASKED
    if plan.existing.build != plan.build_hash and (has_missing_files or not plan.context.is_backfill):
        return "the code changed"
    return None


def _plan_checkpoints(plan: Plan) -> dict[str, CheckpointPlan]:
    context = plan.context
    store = context.checkpoint_store(plan.paths.vintage)
    resumed = context.resumed_checkpoints
    store.require(resumed)
    plans: dict[str, CheckpointPlan] = {}
    for name in context.planned_checkpoints:
        try:
            checkpoint = store.open(name)
        except UnusableCheckpoint as error:
            plans[name] = CheckpointPlan(reason=error.reason)
            continue
        stale = checkpoint.fingerprint.changes_to(_current_fingerprint(plan, name, checkpoint.fingerprint, plans))
        if name in resumed:
            plans[name] = CheckpointPlan(checkpoint, stale)
        elif stale:
            plans[name] = CheckpointPlan(reason=stale)
        elif context.options.force or name in context.forced_checkpoints or resumed:
            plans[name] = CheckpointPlan(reason=ASKED)
        elif not checkpoint.is_intact():
            plans[name] = CheckpointPlan(reason=DAMAGED)
        else:
            plans[name] = CheckpointPlan(checkpoint)
    return plans


def _current_fingerprint(plan: Plan, name: str, stored: Fingerprint, earlier: dict[str, CheckpointPlan]) -> Fingerprint:
    """Return the fingerprint that a checkpoint would have today.

    The same code reads the same tables and checkpoints, so the stored fingerprint names them. No user's code is run.
    """
    if name == RAW:
        return plan.raw_fingerprint
    reused_keys = {key: each.reuse.fingerprint.key for key, each in earlier.items() if each.reuse}
    return replace(
        plan.raw_fingerprint,
        code=plan.context.stages[name].code,
        lookups={table: plan.context.table_digest(table) for table in stored.lookups},
        upstream={key: reused_keys.get(key, "") for key in stored.upstream},
    )
