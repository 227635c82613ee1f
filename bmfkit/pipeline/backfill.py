"""Building many months. They are executed side by side, then concluded in order, just as a run concludes one."""

from collections import defaultdict, deque
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace as with_fields
from pathlib import Path
from typing import NamedTuple

import polars as pl

from bmfkit.arguments import as_list
from bmfkit.datasets.bmf import sources as bmf
from bmfkit.datasets.registry import ALL, DATASETS, datasets_named, every_gate
from bmfkit.errors import BmfError, NotFoundError, UsageError
from bmfkit.fetch.endpoints import Endpoints
from bmfkit.fetch.offers import Offer
from bmfkit.files import PathLike
from bmfkit.lookups import LookupSource
from bmfkit.pipeline import runner
from bmfkit.pipeline.execute import Staged, stops
from bmfkit.pipeline.judge import judge
from bmfkit.pipeline.locate import Source, held_source, locate
from bmfkit.pipeline.phases import Phases
from bmfkit.pipeline.plan import plan
from bmfkit.pipeline.request import Request
from bmfkit.pipeline.result import check_plan
from bmfkit.pipeline.workers import Workers, workers_for
from bmfkit.progress import Progress
from bmfkit.quality import site
from bmfkit.quality.evidence import evidence_of
from bmfkit.quality.judging import Policy
from bmfkit.store import catalog, raw_copies
from bmfkit.store.raw_copies import Capture
from bmfkit.store.workspace import BMF, Workspace
from bmfkit.tables.hints import Hints
from bmfkit.tables.unpacking import is_data_name
from bmfkit.vintage import month_of, parse_vintage, vintage_in
from bmfkit.wording import counted

OUTCOMES = {
    "vintage": pl.String,
    "status": pl.String,
    "rows": pl.Int64,
    "error": pl.String,
    "reason": pl.String,
    "dataset": pl.String,
}


class Outcome(NamedTuple):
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
    held: Source | None = None

    def source(self, request: Request) -> Source:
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
        Request.of(
            workspace,
            dataset_name=name,
            is_backfill=True,
            hints=Hints.of(sheet, columns) if name == BMF else Hints(),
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
                progress.say(str(outcome._replace(vintage=request.slot(outcome.vintage).label)))
                rows.append((*outcome, request.dataset_name))
    table = pl.DataFrame(rows, OUTCOMES, orient="row")
    if not dry_run:
        with suppress(OSError):
            site.refresh(workspace, last_run_failed="failed" in table["status"])
    return table


def _built(request: Request, jobs: Sequence[Job], pool: Workers, progress: Progress) -> Generator[Outcome]:
    passed = {each.vintage for each in catalog.manifests(request.workspace, request.dataset_name) if each.is_trusted}
    under_way: deque[tuple[str, Generator[Outcome | None]]] = deque()

    def next_done() -> Outcome:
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
            yield Outcome(manifest.vintage, "failed", error="It was judged again, now that an earlier month has come.")


def _build(request: Request, job: Job, pool: Workers, progress: Progress) -> Generator[Outcome | None]:
    """Yields None once a worker has the month. Resumed, it waits for the worker, concludes, and yields the outcome."""
    vintage, is_started = job.month, False
    try:
        with runner.recorded(request.workspace, Phases()) as record:
            record.follow(request.for_log(), vintage, job.sources)
            source = job.source(request)
            with runner.exclusively(request, source, progress):
                planned = plan(request, source)
                vintage, wait, is_started = planned.slot.vintage, pool.start(planned), True
                yield None
                with progress.task(vintage):
                    staged, record.phases = wait()
                if isinstance(staged, BmfError):
                    raise staged
                result = runner.conclude(staged, record)
        status = "built" if staged.plan.steps else "fresh"
        outcome = Outcome(
            result.vintage, status, result.rows, reason=staged.plan.reason if staged.plan.existing else None
        )
    except Exception as error:  # even a worker that keeps dying must not stop the other months
        outcome = Outcome(vintage, "failed", error=str(error) if isinstance(error, BmfError) else repr(error))
    if not is_started:
        yield None
    yield outcome


def _foreseen(request: Request, job: Job) -> Outcome:
    try:
        planned = plan(request, job.source(request))
        check_plan(planned)
    except BmfError as error:
        return Outcome(job.month, "would fail", error=str(error))
    vintage, existing = planned.slot.vintage, planned.existing
    if planned.steps or not (existing and planned.standing):
        return Outcome(vintage, "would build", reason=planned.reason)
    staged = Staged(
        planned, raw_copies.built_from(request.workspace, existing), evidence_of(existing, planned.standing)
    )
    report = judge(staged, catalog.manifests(request.workspace, request.dataset_name))
    if stops(planned, report):
        return Outcome(
            vintage, "would fail", error="; ".join(f"{c.name}: {c.seen}" for c in report.with_status("failed"))
        )
    return Outcome(vintage, "fresh", existing.rows)


def _jobs(request: Request, source: str) -> list[Job]:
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


def _held(request: Request) -> list[Job]:
    """Each vintage from the copy that it was built from, and each release that has a copy but no vintage."""
    workspace, jobs = request.workspace, dict[tuple[str, str], Source]()
    for month in raw_copies.months(workspace, request.dataset_name):
        source = held_source(request, month)
        if source and not catalog.find(request.slot(month)) and (isinstance(source, Offer) or source.is_taken):
            jobs[month, (isinstance(source, Capture) and source.release) or month] = source
        passed = [copy for copy in raw_copies.captures(request.slot(month)) if copy.is_taken and copy.has_passed]
        jobs |= {(month, str(copy.release)): copy for copy in passed}
    for each in catalog.manifests(workspace, request.dataset_name):
        jobs[month_of(each.vintage), each.release] = raw_copies.built_from(workspace, each)
    return [Job(month, release, held=source) for (month, release), source in jobs.items()]


def _held_and_mirrored(request: Request) -> list[Job]:
    """A month is not fetched if the workspace has one of that name, and the whole of the release that it holds."""
    from bmfkit.datasets.bmf import nccs

    jobs = _held(request)
    national = {each.release for each in catalog.manifests(request.workspace) if each.scope.national}
    for month in nccs.available(request.endpoints):
        release = bmf.release_of(month, "nccs", ())
        same_name = [job for job in jobs if job.month == month]
        if not any(release in national or (job.held and job.held.kind == "nccs") for job in same_name):
            jobs = [job for job in jobs if (job.month, job.release) != (month, release)]
            jobs.append(Job(month, release, ["nccs"]))
    return jobs
