"""Building many months. They are executed side by side, then concluded in order, just as a run concludes one."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace as with_fields
from pathlib import Path
from typing import NamedTuple

import polars as pl

from bmfkit.core.arguments import as_list
from bmfkit.core.errors import BmfError, NotFoundError, TransferError, UsageError
from bmfkit.core.files import PathLike
from bmfkit.core.progress import Progress
from bmfkit.core.threads import CancellableProgress, results_of
from bmfkit.core.vintage import month_of, parse_vintage, vintage_in
from bmfkit.core.wording import counted
from bmfkit.datasets.bmf import sources as bmf
from bmfkit.datasets.registry import ALL, DATASETS, datasets_named, every_gate
from bmfkit.download.source import Endpoints, Source
from bmfkit.formats.archive import is_data_name
from bmfkit.formats.tables import ReadOptions
from bmfkit.lookups import LookupSource
from bmfkit.pipeline import run
from bmfkit.pipeline.execute import Build, execute, stops
from bmfkit.pipeline.judge import judge
from bmfkit.pipeline.locate import Input, held_source, locate
from bmfkit.pipeline.options import RunOptions
from bmfkit.pipeline.phases import Phases
from bmfkit.pipeline.plan import Plan, plan
from bmfkit.pipeline.result import check_plan
from bmfkit.quality import site
from bmfkit.quality.evaluate import Policy
from bmfkit.quality.gate import gate_input_of
from bmfkit.workspace import catalog, raw_copies
from bmfkit.workspace.paths import BMF, Workspace
from bmfkit.workspace.raw_copies import RawCopy

# Where a backfill's months are executed: here, on threads, or on a dask cluster.


Executed = tuple[Build | BmfError, Phases]
SECONDS_BETWEEN_LOOKS = 2


@dataclass(frozen=True)
class Workers:
    executor: Executor | None  # None is this thread: one month already keeps every core busy
    width: int  # how many months to have under way
    progress: Progress = field(default_factory=Progress)
    meanwhile: Callable[[], None] = lambda: None

    def start(self, plan: Plan) -> Callable[[], Executed]:
        """Gives a function that waits for the outcome."""
        if not self.executor or not plan.steps:
            return lambda: _execute(plan, Progress())
        future = self.executor.submit(_execute, plan, self.progress)
        return lambda: results_of([future], self.meanwhile)[0]


def _execute(plan: Plan, progress: Progress) -> Executed:
    """The phases come back even if it failed, for the log."""
    phases = Phases(progress)
    try:
        return execute(plan, phases), phases
    except BmfError as error:
        return error, phases


@contextmanager
def workers_for(
    given: Executor | None, scheduler: str | None, count: int | None, progress: Progress
) -> Iterator[Workers]:
    if given:
        yield Workers(given, count or 4)
    elif scheduler:
        with _cluster(scheduler, count, progress) as workers:
            yield workers
    elif count and count > 1:
        watched = CancellableProgress(Progress())
        with ThreadPoolExecutor(count) as pool:
            try:
                yield Workers(pool, count, watched)
            finally:
                watched.cancel()
    else:
        yield Workers(None, 1)


@contextmanager
def _cluster(scheduler: str, count: int | None, progress: Progress) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ImportError as error:
        raise UsageError("--scheduler needs the extra cluster: pip install 'bmfkit[cluster]'.") from error
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TransferError(f"Cannot reach the scheduler at {scheduler}: {error}") from error
    next_look, had_workers = 0.0, True

    def say_if_idle() -> None:
        nonlocal next_look, had_workers
        if time.monotonic() >= next_look:
            has_workers = bool(client.nthreads())
            if had_workers and not has_workers:
                progress.say(f"The cluster at {scheduler} has no workers. Waiting for one; Ctrl-C stops.")
            next_look, had_workers = time.monotonic() + SECONDS_BETWEEN_LOOKS, has_workers

    with client:
        yield Workers(
            client.get_executor(pure=False), count or max(2, 2 * len(client.nthreads())), meanwhile=say_if_idle
        )


OUTCOMES = {
    "vintage": pl.String,
    "status": pl.String,
    "rows": pl.Int64,
    "error": pl.String,
    "reason": pl.String,
    "dataset": pl.String,
}


class MonthResult(NamedTuple):
    vintage: str
    status: str
    rows: int | None = None
    error: str | None = None
    reason: str | None = None

    def __str__(self) -> str:
        details = [self.error, None if self.rows is None else counted(self.rows, "row"), self.reason]
        return f"{self.vintage} {self.status}: {'; '.join(filter(None, details))}"


@dataclass(frozen=True)
class Job:
    month: str
    release: str
    sources: Sequence[str] = ()
    held: Input | None = None

    def source(self, request: RunOptions) -> Input:
        return self.held or locate(with_fields(request, month=self.month, sources=self.sources), Progress())


def backfill(
    start: str | None = None,
    end: str | None = None,
    source: PathLike = "nccs",
    *,
    dataset: str | None = None,
    root: PathLike | None = None,
    keep_all: bool = False,
    outputs: str | Sequence[str] | None = None,
    force: bool = False,
    dry_run: bool = False,
    replace: bool = False,
    sheet: str | Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
    lookups: LookupSource = None,
    strict: bool = True,
    accept: str | Sequence[str] | None = None,
    tolerances: Mapping[str, float] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    endpoints: Endpoints | None = None,
    progress: Progress | None = None,
) -> pl.DataFrame:
    """Build the months that are missing or outdated, and list each as built, fresh or failed.

    A failed month does not stop the others, and does not raise.

    Args:
        start, end: The first and last month, like "2024-01". With None, the source's.
        source: "nccs", a folder with a file or subfolder named for each month, or "workspace" for the raw copies held.
        dataset: "bmf", "pub78" or "revocations". With None, the BMF, or from the workspace all that it holds.
        keep_all, outputs: A new month gets only its parquet file, unless `outputs` names more, or `keep_all` keeps what
            a run would. A rebuilt one keeps the files that it had.
        dry_run: Write nothing, and list each month as "would build" or "would fail" instead.
        workers, scheduler, executor: Execute months on this many threads, on the dask cluster at this address, or on
            any executor whose workers share the root.
        root, force, replace, sheet, columns, lookups, strict, accept, tolerances, endpoints, progress: As in `run`.
    """
    workspace, progress = Workspace.at(root), progress or Progress()
    first, last = month_of(parse_vintage(start)) if start else "0", month_of(parse_vintage(end)) if end else "9"
    if first > last or (workers is not None and workers < 1):
        raise UsageError("--from must not be after --to, and --workers must be at least 1.")
    names = datasets_named(dataset or (ALL if source == "workspace" else BMF))
    if (len(names) > 1 and source != "workspace") or (names != [BMF] and source == "nccs"):
        raise UsageError("NCCS has only the BMF, and a folder is of one dataset. Give --dataset and a --source for it.")
    policy = Policy(as_list(accept, split=True), dict(tolerances or {}))
    policy.check_against(every_gate() if len(names) > 1 else DATASETS[names[0]].gates)
    requests = [
        RunOptions.of(
            workspace,
            dataset_name=name,
            is_backfill=True,
            hints=ReadOptions.of(sheet, columns) if name == BMF else ReadOptions(),
            lookups=lookups,
            outputs=outputs,
            is_lean=not (outputs or keep_all),
            checkpoints=keep_all,
            force=force,
            replace=replace,
            strict=strict,
            policy=policy.of_only(DATASETS[name].gates),
            endpoints=endpoints,
        )
        for name in names
    ]
    offered = [(each, sorted(_jobs(each, str(source)), key=lambda job: (job.release, job.month))) for each in requests]
    months = [job.month for _, jobs in offered for job in jobs]
    if not any(first <= month <= last for month in months):
        has = f"It has {min(months)} to {max(months)}." if months else "Name each file or subfolder like 2026-04."
        raise NotFoundError(f"The source {source} has no month in that range. {has}")

    rows = []
    with ExitStack() as stack:
        pool = None if dry_run else stack.enter_context(workers_for(executor, scheduler, workers, progress))
        for request, jobs in offered:
            jobs = [job for job in jobs if first <= job.month <= last]
            outcomes = _built(request, jobs, pool, progress) if pool else (_foreseen(request, job) for job in jobs)
            for outcome in stack.enter_context(closing(outcomes)):
                progress.say(str(outcome._replace(vintage=request.paths(outcome.vintage).label)))
                rows.append((*outcome, request.dataset_name))
    table = pl.DataFrame(rows, OUTCOMES, orient="row")
    if not dry_run:
        with suppress(OSError):
            site.refresh(workspace, last_run_failed="failed" in table["status"])
    return table


def _built(request: RunOptions, jobs: Sequence[Job], pool: Workers, progress: Progress) -> Generator[MonthResult]:
    passed = {each.vintage for each in catalog.manifests(request.workspace, request.dataset_name) if each.is_trusted}
    under_way: deque[tuple[str, Generator[MonthResult | None]]] = deque()

    def next_done() -> MonthResult:
        outcome = next(filter(None, under_way.popleft()[1]))
        passed.discard(outcome.vintage)
        return outcome

    with ExitStack() as held:
        for job in jobs:
            while len(under_way) >= pool.width or job.month in dict(under_way):  # two vintages can share a month's lock
                yield next_done()
            work = held.enter_context(closing(_build(request, job, pool, progress)))
            next(work)
            under_way.append((job.month, work))
        while under_way:
            yield next_done()
    for manifest in catalog.manifests(request.workspace, request.dataset_name):
        if manifest.vintage in passed and not manifest.is_trusted:
            yield MonthResult(
                manifest.vintage, "failed", error="It was judged again, now that an earlier month has come."
            )


def _build(request: RunOptions, job: Job, pool: Workers, progress: Progress) -> Generator[MonthResult | None]:
    """Yields None once a worker has the month. Resumed, it waits for the worker, concludes, and yields the outcome."""
    vintage, is_started = job.month, False
    try:
        with run.recorded(request.workspace, Phases()) as record:
            record.follow(request.for_log(), vintage, job.sources)
            source = job.source(request)
            with run.exclusively(request, source, progress):
                planned = plan(request, source)
                vintage, wait, is_started = planned.paths.vintage, pool.start(planned), True
                yield None
                with progress.task(vintage):
                    staged, record.phases = wait()
                if isinstance(staged, BmfError):
                    raise staged
                result = run.conclude(staged, record)
        status = "built" if staged.plan.steps else "fresh"
        outcome = MonthResult(
            result.vintage, status, result.rows, reason=staged.plan.reason if staged.plan.existing else None
        )
    except Exception as error:  # even a worker that keeps dying must not stop the other months
        outcome = MonthResult(vintage, "failed", error=str(error) if isinstance(error, BmfError) else repr(error))
    if not is_started:
        yield None
    yield outcome


def _foreseen(request: RunOptions, job: Job) -> MonthResult:
    try:
        planned = plan(request, job.source(request))
        check_plan(planned)
    except BmfError as error:
        return MonthResult(job.month, "would fail", error=str(error))
    vintage, existing = planned.paths.vintage, planned.existing
    if planned.steps or not (existing and planned.standing):
        return MonthResult(vintage, "would build", reason=planned.reason)
    staged = Build(
        planned, raw_copies.built_from(request.workspace, existing), gate_input_of(existing, planned.standing)
    )
    report = judge(staged, catalog.manifests(request.workspace, request.dataset_name))
    if stops(planned, report):
        return MonthResult(
            vintage, "would fail", error="; ".join(f"{c.name}: {c.seen}" for c in report.with_status("failed"))
        )
    return MonthResult(vintage, "fresh", existing.rows)


def _jobs(request: RunOptions, source: str) -> list[Job]:
    if source == "workspace":
        return _held(request)
    if source == "nccs":
        return _held_and_mirrored(request)
    if not (folder := Path(source).expanduser()).is_dir():
        raise UsageError(f"{source} is not a folder. The source is nccs, workspace, or a folder of months.")
    months = defaultdict(list)
    for path in sorted(folder.iterdir()):
        is_data = (path.is_dir() and not path.name.startswith(".")) or is_data_name(path.name)
        if is_data and (month := vintage_in(path.name)):
            months[month].append(str(path.resolve()))
    return [Job(month, month, sources) for month, sources in months.items()]


def _held(request: RunOptions) -> list[Job]:
    """Each vintage from the copy that it was built from, and each release that has a copy but no vintage."""
    workspace, jobs = request.workspace, dict[tuple[str, str], Input]()
    for month in raw_copies.months(workspace, request.dataset_name):
        source = held_source(request, month)
        if source and not catalog.find(request.paths(month)) and (isinstance(source, Source) or source.is_taken):
            jobs[month, (isinstance(source, RawCopy) and source.release) or month] = source
        passed = [copy for copy in raw_copies.list_copies(request.paths(month)) if copy.is_taken and copy.has_passed]
        jobs |= {(month, str(copy.release)): copy for copy in passed}
    for each in catalog.manifests(workspace, request.dataset_name):
        jobs[month_of(each.vintage), each.release] = raw_copies.built_from(workspace, each)
    return [Job(month, release, held=source) for (month, release), source in jobs.items()]


def _held_and_mirrored(request: RunOptions) -> list[Job]:
    """A month is not fetched if the workspace has one of that name, and the whole of the release that it holds."""
    from bmfkit.datasets.bmf import sources

    jobs = _held(request)
    national = {each.release for each in catalog.manifests(request.workspace) if each.scope.national}
    for month in sources.available(request.endpoints):
        release = bmf.release_of(month, "nccs", ())
        same_name = [job for job in jobs if job.month == month]
        if not any(release in national or (job.held and job.held.kind == "nccs") for job in same_name):
            jobs = [job for job in jobs if (job.month, job.release) != (month, release)]
            jobs.append(Job(month, release, ["nccs"]))
    return jobs
