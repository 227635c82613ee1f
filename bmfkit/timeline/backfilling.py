"""Building many months.

Workers prepare months side by side. This process judges each against the earlier ones and commits it, strictly in
order, so the verdicts are those of running the months one by one.
"""

from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from bmfkit.arguments import as_list
from bmfkit.datasets.bmf.reader import list_files
from bmfkit.datasets.bmf.sources import held_copy
from bmfkit.errors import BmfError, NotFoundError, TransferError, UsageError
from bmfkit.fetch.endpoints import Endpoints
from bmfkit.fetch.offers import hash_of_files
from bmfkit.files import PathLike
from bmfkit.lookups import Lookups, LookupSource, load_lookups
from bmfkit.pipeline import runner
from bmfkit.pipeline.build import Build
from bmfkit.pipeline.fingerprints import current_rules
from bmfkit.pipeline.options import Options
from bmfkit.pipeline.run_log import logged
from bmfkit.pipeline.running import start as start_build
from bmfkit.progress import Progress
from bmfkit.quality.judging import Policy
from bmfkit.store import catalog
from bmfkit.store.workspace import Workspace
from bmfkit.tables.unpacking import is_data_name
from bmfkit.vintage import parse_vintage, vintage_in

Outcome = tuple[str, str, int | None, str | None]
OUTCOMES = {"vintage": pl.String, "status": pl.String, "rows": pl.Int64, "error": pl.String}


def backfill(
    start: str | None = None,
    end: str | None = None,
    source: PathLike = "nccs",
    *,
    root: PathLike | None = None,
    keep_all: bool = False,
    force: bool = False,
    replace: bool = False,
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
    """Build the months from `start` to `end` that are missing or stale, and list each as built, fresh or failed.

    `source` is "nccs", a folder with a file or subfolder named for each month, or "workspace" for the raw copies
    already held. A failed month does not stop the others, and does not raise. Unless `keep_all`, no checkpoints,
    intermediate files or CSV are kept. Months are prepared on `workers` threads, a dask `scheduler`, or any `executor`
    whose workers share the root.
    """
    workspace, progress = Workspace.at(root), progress or Progress()
    first, last = parse_vintage(start) if start else "0", parse_vintage(end) if end else "9"
    if first > last or (workers is not None and workers < 1):
        raise UsageError("--from must not be after --to, and --workers must be at least 1.")
    options = Options(
        lookups=lookups, force=force, replace=replace, strict=strict, checkpoints=keep_all, lean=not keep_all,
        policy=Policy(as_list(accept, split=True), dict(tolerances or {})), endpoints=endpoints or Endpoints(),
        trigger="backfill",
    )  # fmt: skip
    rules = load_lookups(lookups)
    offered = _months(workspace, str(source), options.endpoints)
    if not (months := {vintage: sources for vintage, sources in sorted(offered.items()) if first <= vintage <= last}):
        has = f"It has {min(offered)} to {max(offered)}." if offered else "Name each file or subfolder like 2026-04."
        raise NotFoundError(f"The source {source} has no month in that range. {has}")

    outcomes: list[Outcome] = []
    under_way: deque[Generator[Outcome | None]] = deque()

    def finish_oldest() -> None:
        outcome = next(filter(None, under_way.popleft()))
        outcomes.append(outcome)
        progress.say(f"{outcome[0]} {outcome[1]}: {outcome[3] or f'{outcome[2]:,} rows'}")

    with ExitStack() as held, _executor(executor, scheduler, workers) as (pool, width):
        for vintage, sources in months.items():
            job = _month(workspace, _for_month(options, vintage, sources), rules, pool, progress)
            held.callback(job.close)
            next(job)
            under_way.append(job)
            if len(under_way) >= width:
                finish_oldest()
        while under_way:
            finish_oldest()
    return pl.DataFrame(outcomes, OUTCOMES, orient="row")


def _for_month(options: Options, vintage: str, sources: list[str]) -> Options:
    return replace(options, vintage=vintage, sources=sources)


def _month(
    workspace: Workspace, options: Options, rules: Lookups, pool: Executor, progress: Progress
) -> Generator[Outcome | None]:
    """Yields None once a worker has the month. Resumed, it waits for the worker, concludes, and yields the outcome."""
    vintage, is_submitted = str(options.vintage), False
    outcome: Outcome
    try:
        if (rows := _rows_if_fresh(workspace, options, rules)) is not None:
            outcome = (vintage, "fresh", rows, None)
        else:
            with logged(workspace, options) as record:
                build = start_build(workspace, options, Progress())
                record.follow(build)
                with runner.exclusively(build):
                    future, is_submitted = pool.submit(partial(_prepare, build)), True
                    yield None
                    with progress.task(vintage):
                        record.build, error = future.result()
                    if error:
                        raise error
                    record.build.compares = True
                    runner.conclude(record.build)
                record.status = "built"
                outcome = (vintage, "built", record.build.evidence.raw["rows"], None)
    except Exception as error:  # even a worker that keeps dying must not stop the other months
        outcome = (vintage, "failed", None, str(error) if isinstance(error, BmfError) else repr(error))
    if not is_submitted:
        yield None
    yield outcome


def _prepare(build: Build) -> tuple[Build, BmfError | None]:
    """Runs on a worker. The build comes back even if it failed, for the log."""
    build.compares = False
    try:
        runner.prepare(build)
    except BmfError as error:
        return build, error
    return build, None


def _rows_if_fresh(workspace: Workspace, options: Options, rules: Lookups) -> int | None:
    manifest = catalog.find(workspace, str(options.vintage))
    if (
        not manifest
        or options.force
        or manifest.rules.changes_to(current_rules(rules, manifest.layout))
        or (options.strict and manifest.verdict != "passed")
    ):
        return None
    files = [] if options.sources in ([], ["nccs"]) else list_files(options.sources)
    if files and hash_of_files(files) != manifest.source["sha256"]:
        return None
    needed = [
        "processed.parquet",
        "quality_report.json",
        *([] if options.lean else ["processed.csv", "intermediate.parquet"]),
    ]
    return manifest.rows if manifest.has_intact(workspace, *needed) else None


def _months(workspace: Workspace, source: str, endpoints: Endpoints) -> dict[str, list[str]]:
    """Each month on offer, with the sources to run it from. None means the workspace's own copy."""
    if source in ("nccs", "workspace"):
        names = {vintage_in(path.name) for path in workspace.raw("0").parent.glob("bmf_*")}
        held: dict[str, list[str]] = {name: [] for name in names if name and held_copy(workspace, name)}
        if source == "workspace":
            return held
        from bmfkit.datasets.bmf import nccs

        return {vintage: ["nccs"] for vintage in nccs.available(endpoints)} | held
    if not (folder := Path(source).expanduser()).is_dir():
        raise UsageError(f"{source} is not a folder. The source is nccs, workspace, or a folder of months.")
    months = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if (
            (vintage := vintage_in(path.name))
            and not path.name.startswith(".")
            and (path.is_dir() or is_data_name(path.name))
        ):
            months[vintage].append(str(path.resolve()))
    return months


@contextmanager
def _executor(given: Executor | None, scheduler: str | None, workers: int | None) -> Iterator[tuple[Executor, int]]:
    """An executor, and how many months to have under way."""
    if given:
        yield given, workers or 4
    elif scheduler:
        try:
            from distributed import Client
        except ImportError as error:
            raise UsageError("--scheduler needs the extra cluster: pip install 'bmfkit[cluster]'.") from error
        try:
            client = Client(scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise TransferError(f"Cannot reach the scheduler at {scheduler}: {error}") from error
        with client:
            yield client.get_executor(pure=False), workers or max(2, 2 * len(client.nthreads()))
    else:
        with ThreadPoolExecutor(workers or 1) as pool:  # one month already keeps every core busy
            yield pool, workers or 1
