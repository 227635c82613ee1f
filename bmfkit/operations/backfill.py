"""Building many months. Workers execute them in parallel, and then each is judged and committed in order."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import KW_ONLY, asdict, dataclass, field, fields, replace
from pathlib import Path

import polars as pl

from bmfkit.core.arguments import option, takes_options
from bmfkit.core.errors import BmfError, NotFoundError, TransferError, UsageError
from bmfkit.core.files import PathLike
from bmfkit.core.progress import Progress, reporting
from bmfkit.core.threads import CancellableProgress, results_of
from bmfkit.core.vintage import month_of, parse_vintage, vintage_in
from bmfkit.core.wording import counted
from bmfkit.datasets.bmf import sources as bmf_sources
from bmfkit.datasets.registry import ALL, datasets_named
from bmfkit.download.source import Source
from bmfkit.formats.archive import is_data_name
from bmfkit.pipeline.execute import Build, execute
from bmfkit.pipeline.judge import judge, must_reject
from bmfkit.pipeline.options import BuildOptions, RunContext, RunOptions
from bmfkit.pipeline.plan import Action, Plan, locate, make_plan, stored_source
from bmfkit.pipeline.run import check_plan, judge_and_commit, recording
from bmfkit.quality import site
from bmfkit.quality.gate import gate_input_of
from bmfkit.workspace import catalog, raw_copies
from bmfkit.workspace.paths import BMF, Workspace
from bmfkit.workspace.raw_copies import RawCopy
from bmfkit.workspace.run_log import Phases, RunRecord

RESULT_SCHEMA = {
    "vintage": pl.String,
    "status": pl.String,
    "rows": pl.Int64,
    "error": pl.String,
    "reason": pl.String,
    "dataset": pl.String,
}
SECONDS_BETWEEN_CLUSTER_CHECKS = 2


@dataclass(frozen=True)
class BackfillOptions(BuildOptions):
    """The arguments of `backfill`."""

    start: str | None = None
    end: str | None = None
    source: PathLike = "nccs"
    _: KW_ONLY
    root: PathLike | None = None
    keep_all: bool = False
    publish: str | None = None
    workers: int | None = None
    scheduler: str | None = None
    executor: Executor | None = None


@dataclass(frozen=True)
class Month:
    """A month to build, either from a source that is still to be located or from the workspace's own copy."""

    name: str
    release: str
    sources: Sequence[str] = ()
    stored: Source | RawCopy | None = None

    def locate(self, context: RunContext) -> Source | RawCopy:
        if self.stored:
            return self.stored
        options = replace(context.options, year=self.name, source=self.sources)
        return locate(replace(context, options=options), Progress())


@dataclass(frozen=True)
class MonthResult:
    vintage: str
    status: str
    rows: int | None = None
    error: str | None = None
    reason: str | None = None

    @property
    def details(self) -> str:
        rows = None if self.rows is None else counted(self.rows, "row")
        return "; ".join(part for part in (self.error, rows, self.reason) if part)


@takes_options(BackfillOptions)
def backfill(options: BackfillOptions) -> pl.DataFrame:
    """Build the months that are missing or outdated. A month that fails does not stop the others.

    Args:
        start, end: The first and last month, like "2024-01". By default, the source's first and last.
        source: "nccs", a folder with a file or subfolder named for each month, or "workspace" for its raw copies.
        dataset: By default the BMF or, with the source "workspace", every dataset that the workspace has.
        keep_all, outputs: A new month gets only its parquet file, unless `outputs` names more or `keep_all` keeps
            everything that `run` would. A rebuilt month keeps the files that it had.
        publish: Upload each month to s3://bucket or s3://bucket/prefix, unless the bucket already has that build.
        dry_run: Write nothing, and list each month as "would build", "would fail" or "fresh".
        workers, scheduler, executor: Execute months on this many threads, on the dask cluster at this address, or on
            any executor whose workers share the root.
        root, force, replace, sheet, columns, lookups, strict, accept, tolerances, endpoints, progress: As in `run`.

    Returns:
        A row for each month, with its `status` ("built", "fresh" or "failed"), its `rows`, any `error`, and the
        `reason` why it was rebuilt or uploaded.

    Raises:
        NotFoundError: The source has no month in the range.
        TransferError: NCCS's bucket or the cluster cannot be reached.
        UsageError: The arguments or the settings are wrong.

    Example:
        >>> months = bmfkit.backfill("2026-02", "2026-03", source="months")
        >>> months.select("vintage", "status").rows()
        [('2026-02', 'built'), ('2026-03', 'fresh')]
    """
    if options.workers is not None and options.workers < 1:
        raise UsageError(f"{option('workers')} must be at least 1.")
    Workspace.at(options.root).require_local()
    work = _months_by_dataset(options)
    rows = []
    with ExitStack() as stack:
        progress = stack.enter_context(reporting(options.progress))
        workers = None if options.dry_run else stack.enter_context(_start_workers(options, progress))
        for context, months in work:
            if workers:
                results = _build_months(context, months, workers, stack, progress)
            else:
                results = (_predict(context, month) for month in months)
            with progress.task(counted(len(months), "month"), len(months)) as report:
                for done, result in enumerate(results, 1):
                    progress.say(f"{context.paths(result.vintage).label} {result.status}: {result.details}")
                    rows.append(asdict(result) | {"dataset": context.dataset_name})
                    report(done)
            if options.publish and not options.dry_run:
                from bmfkit.publish import announce_failures  # s3fs is slow to import

                announce_failures(context.workspace, context.dataset_name, options.publish, context.endpoints)
    table = pl.DataFrame(rows, RESULT_SCHEMA)
    if not options.dry_run:
        site.refresh_or_warn(Workspace.at(options.root))
    return table


# Finding the months


def _months_by_dataset(options: BackfillOptions) -> list[tuple[RunContext, list[Month]]]:
    first = month_of(parse_vintage(options.start)) if options.start else "0000-00"
    last = month_of(parse_vintage(options.end)) if options.end else "9999-99"
    if first > last:
        raise UsageError(f"{option('start', flag='--from')} must not be after {option('end', flag='--to')}.")
    source = str(options.source)
    names = datasets_named(options.dataset or (ALL if source == "workspace" else BMF))
    if (len(names) > 1 and source != "workspace") or (names != [BMF] and source == "nccs"):
        raise UsageError(
            "NCCS has only the BMF, and a source folder can hold only one dataset. "
            f"Give one {option('dataset')} and a {option('source')} for it."
        )

    shared = {each.name: getattr(options, each.name) for each in fields(BuildOptions)}
    run_options = RunOptions(root=options.root, checkpoints=options.keep_all, publish=options.publish, **shared)
    if len(names) > 1:
        run_options = replace(run_options, dataset="all")
    work = []
    available = []
    for name in names:
        own_options = run_options if name == BMF else replace(run_options, sheet=None, columns=None)
        context = RunContext.of(own_options, name, is_backfill=True)
        months = sorted(_find_months(context, source), key=lambda month: (month.release, month.name))
        available += [month.name for month in months]
        work.append((context, [month for month in months if first <= month.name <= last]))
    if not available:
        raise NotFoundError(
            f"The source {source} has no month in that range. Name each file or subfolder like 2026-04."
        )
    if not any(months for _, months in work):
        raise NotFoundError(
            f"The source {source} has no month in that range. It has {min(available)} to {max(available)}."
        )
    return work


def _find_months(context: RunContext, source: str) -> list[Month]:
    if source == "workspace":
        return _stored_months(context)
    if source == "nccs":
        return _stored_and_mirrored_months(context)
    folder = Path(source).expanduser()
    if not folder.is_dir():
        raise UsageError(
            f"{source} is not a folder. "
            "The source must be `nccs`, `workspace`, or a folder with a file or subfolder for each month."
        )
    sources = defaultdict(list)
    for path in sorted(folder.iterdir()):
        is_data = (path.is_dir() and not path.name.startswith(".")) or is_data_name(path.name)
        if is_data and (name := vintage_in(path.name)):
            sources[name].append(str(path.resolve()))
    return [Month(name, name, files) for name, files in sources.items()]


def _stored_months(context: RunContext) -> list[Month]:
    """List each vintage with the copy that it was built from, and each release that has a copy but no vintage."""
    found: dict[tuple[str, str], Source | RawCopy] = {}  # by month and release; a later entry replaces an earlier one
    for name in raw_copies.months(context.workspace, context.dataset_name):
        paths = context.paths(name)
        unbuilt = None if catalog.find(paths) else stored_source(context, name)
        if isinstance(unbuilt, Source):
            found[name, name] = unbuilt
        elif unbuilt and unbuilt.is_taken:
            found[name, unbuilt.release or name] = unbuilt
        for copy in raw_copies.list_copies(paths):
            if copy.is_taken and copy.has_passed:
                found[name, str(copy.release)] = copy
    for manifest in catalog.manifests(context.workspace, context.dataset_name):
        found[month_of(manifest.vintage), manifest.release] = raw_copies.built_from(context.workspace, manifest)
    return [Month(name, release, stored=source) for (name, release), source in found.items()]


def _stored_and_mirrored_months(context: RunContext) -> list[Month]:
    """Add NCCS's months to the stored ones, except where the workspace already has that file or its whole release."""
    months = _stored_months(context)
    national = {manifest.release for manifest in catalog.manifests(context.workspace) if manifest.scope.national}
    for name in bmf_sources.nccs_months(context.endpoints):
        release = bmf_sources.release_of(name, "nccs", ())
        same_name = [month for month in months if month.name == name]
        has_the_file = any(month.stored and month.stored.kind == "nccs" for month in same_name)
        if has_the_file or (same_name and release in national):
            continue
        months = [month for month in months if (month.name, month.release) != (name, release)]
        months.append(Month(name, release, ["nccs"]))
    return months


# Building them


@dataclass(frozen=True)
class Workers:
    """Where months are executed."""

    executor: Executor | None  # None is this thread, which is the default because one month keeps every core busy
    months_at_once: int
    progress: Progress = field(default_factory=Progress)
    while_waiting: Callable[[], None] = lambda: None

    def submit(self, plan: Plan) -> Callable[[], tuple[Build | BmfError, Phases]]:
        """Start executing a plan, and return a function that waits for the result."""
        if not self.executor or plan.action is Action.UP_TO_DATE:
            return lambda: _execute(plan, Progress())
        future = self.executor.submit(_execute, plan, self.progress)
        return lambda: results_of([future], self.while_waiting)[0]


def _execute(plan: Plan, progress: Progress) -> tuple[Build | BmfError, Phases]:
    """Run on a worker. An error is returned and not raised, so that the phases come back with it for the log."""
    phases = Phases(progress)
    try:
        return execute(plan, phases), phases
    except BmfError as error:
        return error, phases


@dataclass
class StartedMonth:
    name: str
    plan: Plan
    record: RunRecord
    wait: Callable[[], tuple[Build | BmfError, Phases]]
    held: ExitStack  # the month's lock and its entry in the log, which are held until it is committed


def _build_months(
    context: RunContext, months: Sequence[Month], workers: Workers, cleanup: ExitStack, progress: Progress
) -> Iterator[MonthResult]:
    """Keep a few months under way, and finish them in order. If interrupted, `cleanup` releases those under way."""
    manifests = catalog.manifests(context.workspace, context.dataset_name)
    untouched = {manifest.vintage for manifest in manifests if manifest.is_trusted}
    waiting = deque(months)
    started: deque[StartedMonth | MonthResult] = deque()
    while waiting or started:
        locked = {month.name for month in started if isinstance(month, StartedMonth)}  # two vintages can share a lock
        if waiting and len(started) < workers.months_at_once and waiting[0].name not in locked:
            started.append(_start(context, waiting.popleft(), workers, cleanup, progress))
            continue
        oldest = started.popleft()
        result = _finish(oldest, progress) if isinstance(oldest, StartedMonth) else oldest
        untouched.discard(result.vintage)
        yield result
    for manifest in catalog.manifests(context.workspace, context.dataset_name):
        if manifest.vintage in untouched and not manifest.is_trusted:
            yield MonthResult(
                manifest.vintage,
                "failed",
                error="It failed its checks when it was compared with a newly built earlier month.",
            )


def _start(
    context: RunContext, month: Month, workers: Workers, cleanup: ExitStack, progress: Progress
) -> StartedMonth | MonthResult:
    """Lock and plan the month, and hand it to a worker. If that fails, return the failure."""
    try:
        with ExitStack() as held:
            record = held.enter_context(recording(context.workspace, Phases()))
            record.save_marker(context.options_for_log(), month.name, month.sources)
            source = month.locate(context)
            held.enter_context(context.checkpoint_store(source.vintage).lock_month(progress))
            plan = make_plan(context, source)
            wait = workers.submit(plan)
            return StartedMonth(month.name, plan, record, wait, cleanup.enter_context(held.pop_all()))
    except Exception as error:
        return _failure(month.name, error)


def _finish(month: StartedMonth, progress: Progress) -> MonthResult:
    plan = month.plan
    try:
        with month.held:
            with progress.task(plan.paths.vintage):
                build, month.record.phases = month.wait()
            if isinstance(build, BmfError):
                raise build
            result = judge_and_commit(build, month.record)
    except Exception as error:  # even a worker that keeps dying must not stop the other months
        return _failure(plan.paths.vintage, error)
    status = "fresh" if build.plan.action is Action.UP_TO_DATE else "built"
    reason = build.plan.reason if build.plan.existing else None
    if any(phase.name == "publishing" and phase.status == "done" for phase in result.phases):
        reason = f"{reason}; published" if reason else "published"
    return MonthResult(result.vintage, status, result.rows, reason=reason)


def _failure(vintage: str, error: Exception) -> MonthResult:
    return MonthResult(vintage, "failed", error=str(error) if isinstance(error, BmfError) else repr(error))


def _predict(context: RunContext, month: Month) -> MonthResult:
    """Say what a backfill would do with the month."""
    try:
        plan = make_plan(context, month.locate(context))
        check_plan(plan)
    except BmfError as error:
        return MonthResult(month.name, "would fail", error=str(error))
    vintage = plan.paths.vintage
    if plan.action is not Action.UP_TO_DATE:
        return MonthResult(vintage, "would build", reason=plan.reason)
    assert plan.existing and plan.reusable_report, "only a built vintage is up to date"
    report = judge(plan, gate_input_of(plan.existing, plan.reusable_report))
    if must_reject(plan, report):
        failed = "; ".join(f"{check.name}: {check.seen}" for check in report.with_status("failed"))
        return MonthResult(vintage, "would fail", error=failed)
    return MonthResult(vintage, "fresh", plan.existing.rows)


@contextmanager
def _start_workers(options: BackfillOptions, progress: Progress) -> Iterator[Workers]:
    if options.executor:
        yield Workers(options.executor, options.workers or 4)
    elif options.scheduler:
        with _connect_to_cluster(options.scheduler, options.workers, progress) as workers:
            yield workers
    elif options.workers and options.workers > 1:
        cancellable = CancellableProgress(Progress())
        with ThreadPoolExecutor(options.workers) as pool:
            try:
                yield Workers(pool, options.workers, cancellable)
            finally:
                cancellable.cancel()
    else:
        yield Workers(None, 1)


@contextmanager
def _connect_to_cluster(scheduler: str, months_at_once: int | None, progress: Progress) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ImportError as error:
        raise UsageError(
            f"{option('scheduler')} needs Dask. Install bmfkit with the `cluster` extra: bmfkit[cluster]."
        ) from error
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TransferError(f"Cannot reach the scheduler at {scheduler}: {error}") from error
    next_check = 0.0
    had_workers = True

    def say_if_idle() -> None:
        nonlocal next_check, had_workers
        if time.monotonic() < next_check:
            return
        has_workers = bool(client.nthreads())
        if had_workers and not has_workers:
            progress.say(f"The cluster at {scheduler} has no workers. Waiting for one. Press Ctrl-C to stop.")
        next_check = time.monotonic() + SECONDS_BETWEEN_CLUSTER_CHECKS
        had_workers = has_workers

    with client:
        months_at_once = months_at_once or max(2, 2 * len(client.nthreads()))
        yield Workers(client.get_executor(pure=False), months_at_once, while_waiting=say_if_idle)
