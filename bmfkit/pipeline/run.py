"""A run, from end to end: locate the source, then plan, execute, judge and commit."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace as with_fields
from functools import partial

from filelock import FileLock, Timeout

from bmfkit.core.arguments import as_list
from bmfkit.core.errors import BmfError, UsageError, warn
from bmfkit.core.files import PathLike, clear_temporary_files
from bmfkit.core.progress import Progress
from bmfkit.core.vintage import vintage_of
from bmfkit.datasets.registry import ALL, DATASETS, datasets_named, every_gate
from bmfkit.download.source import NOT_FETCHED, Endpoints
from bmfkit.formats.tables import ReadOptions
from bmfkit.lookups import LookupSource
from bmfkit.pipeline import log
from bmfkit.pipeline.commit import commit
from bmfkit.pipeline.execute import Build, execute, stops
from bmfkit.pipeline.judge import judge, reject
from bmfkit.pipeline.locate import Input, latest_source, locate
from bmfkit.pipeline.options import RunOptions
from bmfkit.pipeline.phases import Phases
from bmfkit.pipeline.plan import plan
from bmfkit.pipeline.result import RunResult, planned
from bmfkit.quality import site
from bmfkit.quality.evaluate import Policy
from bmfkit.workspace import catalog, swap
from bmfkit.workspace.checkpoints import CheckpointStore
from bmfkit.workspace.paths import BMF, SAMPLE_FOLDER, Workspace


def run(
    year: int | None = None,
    month: int | None = None,
    source: PathLike | Sequence[PathLike] | None = None,
    root: PathLike | None = None,
    *,
    dataset: str | None = None,
    state: str | Sequence[str] | None = None,
    sample: bool = False,
    sheet: str | Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
    lookups: LookupSource = None,
    outputs: str | Sequence[str] | None = None,
    from_checkpoint: str | None = None,
    stop_after: str | None = None,
    force: bool = False,
    force_stage: str | Sequence[str] | None = None,
    dry_run: bool = False,
    checkpoints: bool = True,
    checkpoint_dir: PathLike | None = None,
    strict: bool = True,
    accept: str | Sequence[str] | None = None,
    tolerances: Mapping[str, float] | None = None,
    replace: bool = False,
    publish: str | None = None,
    endpoints: Endpoints | None = None,
    progress: Progress | None = None,
) -> RunResult:
    """Build one month, reusing whatever is fresh. A failed gate raises GateError, and leaves the vintages as they were.

    Args:
        year, month: Both or neither. With neither, the source dates itself.
        source: Files, folders, URLs, "irs" or "nccs". With None, the workspace's copy, or the IRS's current release.
        root: The workspace. With None, $BMFKIT_ROOT or the current folder.
        dataset: "bmf", "pub78", "revocations" or "all". With None, the BMF, or all of the sample. Of several, each is
            tried before any failure is raised, and the BMF's result has the `others`.
        state: Fetch these states of the BMF from the IRS, not the nation.
        sample: Build a small made-up month, offline, in sample/ under the root.
        sheet, columns: A workbook's sheets to read, and the field that a heading holds, as in `read_raw`.
        lookups: A workbook, a folder or frames by name, which the workspace keeps for later runs; or "bundled".
        outputs: Of "parquet", "csv" and "intermediate". With None, the settings', or all. A vintage keeps those it has.
        from_checkpoint: Reuse the checkpoints up to this stage even if they are stale, and recompute the rest.
        stop_after: Stop once this stage's checkpoint is written.
        force, force_stage: Recompute everything, or these stages, even if fresh.
        dry_run: Only say what would be done.
        checkpoints, checkpoint_dir: Whether to keep them, and where.
        strict: With False, a month that fails a gate is built, and marked as failed.
        accept, tolerances: Gates to pass, and other limits by gate. Both hold for this input from then on.
        replace: Let a source take a vintage's place though it is neither a reissue nor wider, here and in the bucket.
        publish: Upload the month to s3://bucket or s3://bucket/prefix.
        endpoints: Other addresses for the IRS and S3.
        progress: Is told of each phase. With None, that goes to the logger "bmfkit".
    """
    if (year is None) != (month is None):
        raise UsageError("Give both --year and --month, or neither.")
    workspace, progress = Workspace.at(root), progress or Progress()
    folder = workspace.checkpoints(checkpoint_dir) if checkpoint_dir else None
    if sample:
        workspace, folder = Workspace(workspace.root / SAMPLE_FOLDER), folder and folder / SAMPLE_FOLDER
        progress.say(f"The sample is made up: none of its organizations exists. It is built in {workspace.root}.")
    is_of_one_list = bool(
        sheet or columns or from_checkpoint or stop_after or force_stage or source not in (None, "irs", ["irs"])
    )
    names = datasets_named(dataset or (ALL if sample and not is_of_one_list else BMF))
    policy = Policy(as_list(accept, split=True), dict(tolerances or {}))
    if len(names) > 1 and is_of_one_list:
        raise UsageError(
            "A source, a sheet, a column or a stage is of one dataset, so it cannot go with --dataset all."
        )
    if len(names) > 1:
        policy.check_against(every_gate())

    def request(name: str) -> RunOptions:
        return RunOptions.of(
            workspace,
            dataset_name=name,
            month=vintage_of(int(year), int(month)) if year is not None and month is not None else None,
            sources=[str(each) for each in as_list(source)],
            states=as_list(state, split=True) if name == names[0] else [],
            sample=sample,
            hints=ReadOptions.of(sheet, columns),
            lookups=lookups,
            outputs=outputs,
            from_checkpoint=from_checkpoint,
            stop_after=stop_after,
            force=force,
            force_stages=as_list(force_stage, split=True),
            checkpoints=checkpoints,
            checkpoint_dir=folder,
            strict=strict,
            policy=policy.of_only(DATASETS[name].gates) if len(names) > 1 else policy,
            replace=replace or sample,
            publish=publish,
            endpoints=endpoints,
        )

    runs = {name: partial(_run_one, workspace, partial(request, name), Phases(progress), dry_run) for name in names}
    return _run_each(workspace, runs, progress) if len(names) > 1 else runs[names[0]]()


def _run_one(workspace: Workspace, requested: Callable[[], RunOptions], phases: Phases, dry_run: bool) -> RunResult:
    try:
        request = requested()
    except BmfError:
        if not dry_run and workspace.run_log.exists():  # a monitor must hear of broken settings
            with recorded(workspace, phases):
                raise
        raise
    if dry_run:
        return planned(plan(request, locate(request, phases.progress)), phases)
    with recorded(workspace, phases) as record:
        return build(request, record)


def _run_each(workspace: Workspace, runs: Mapping[str, Callable[[], RunResult]], progress: Progress) -> RunResult:
    """One list that fails must not leave the others old."""
    results, failures = [], dict[str, BmfError]()
    for name, run_it in runs.items():
        progress.say(f"{DATASETS[name].title}:")
        try:
            results.append(run_it())
        except BmfError as error:
            failures[name] = error
    if not failures:
        return with_fields(results[0], others={each.dataset: each for each in results[1:]})
    if any(each.report for each in results):
        site.refresh(workspace, last_run_failed=True)
    first, *_ = failures.values()
    lines = [f"{each.dataset} {each.vintage} is {each.status}." for each in results]
    raise type(first)("\n".join([*(f"{name}: {error}" for name, error in failures.items()), *lines])) from first


def build(request: RunOptions, record: log.Record) -> RunResult:
    record.follow(request.for_log(), request.month, [])
    source = locate(request, record.phases.progress)
    record.follow(request.for_log(), source.vintage, source.locations)
    with exclusively(request, source, record.phases.progress):
        _warn_if_resuming_old_input(request, source)
        return conclude(execute(plan(request, source), record.phases), record)


def conclude(staged: Build, record: log.Record) -> RunResult:
    """Judge, commit and publish. A backfill executes months side by side, and then does this for each in order."""
    request, paths, phases = staged.plan.request, staged.plan.paths, record.phases
    with swap.locked(paths.workspace):
        record.report = report = judge(staged, catalog.manifests(paths.workspace, paths.dataset))
        if stops(staged.plan, report):
            reject(staged, report)
        if request.stop_after:
            record.status = "stopped"
            return RunResult.of(staged, record.status, report, phases)
        with phases.timing("processed") as phase:
            manifest = commit(staged, report)
            site.refresh(paths.workspace)
            is_unchanged = report == staged.plan.standing and not staged.drafts
            phase.status, phase.rows_written = "reused" if is_unchanged else "done", report.rows
    if request.publish:
        from bmfkit.publish import publish

        with phases.timing("publishing") as phase:
            sent = publish(
                paths.workspace,
                manifest,
                report,
                request.publish,
                endpoints=request.endpoints,
                replace=request.replace,
                progress=phases.progress,
            )
            phase.status, phase.bytes = "done" if sent.uploaded else "reused", sent.bytes
            phase.note = f"{sent.uploaded} uploaded to {request.publish}, {sent.already_there} already there"
    did_work = any(phase.status == "done" for name, phase in phases.by_name.items() if name != "extraction")
    record.status = "built" if did_work else "unchanged"
    return RunResult.of(staged, record.status, report, phases, manifest)


@contextmanager
def recorded(workspace: Workspace, phases: Phases) -> Iterator[log.Record]:
    """Log the run however it ends, and show a failure on the report site."""
    try:
        with log.logged(workspace, phases) as record:
            yield record
    except BaseException:
        with suppress(OSError, BmfError):
            site.refresh(workspace, last_run_failed=True)
        raise


@contextmanager
def exclusively(request: RunOptions, source: Input, progress: Progress) -> Iterator[None]:
    """Hold the month, so that no other run interleaves, and leave no litter before or after."""
    store = request.store(source.vintage)
    paths = [
        store.paths.lock,
        *([store.folder / f".{store.paths.stem}.lock"] if store.owner or request.checkpoint_dir else []),
    ]
    with ExitStack() as held:
        for lock in map(FileLock, paths):
            try:
                held.enter_context(lock.acquire(timeout=0))
            except Timeout:
                progress.say(f"Another run is building {source.vintage}. Waiting for it.")
                held.enter_context(lock.acquire())
        _clear_litter(store)
        held.callback(_clear_litter, store)
        yield


def _clear_litter(store: CheckpointStore) -> None:
    paths = store.paths
    shutil.rmtree(paths.scratch, ignore_errors=True)
    clear_temporary_files(paths.workspace.raw, paths.stem)
    clear_temporary_files(store.folder, paths.stem)
    swap.clear_leftovers(paths)


def _warn_if_resuming_old_input(request: RunOptions, resumed: Input) -> None:
    latest = latest_source(request, resumed.vintage) if request.from_checkpoint else None
    if latest and latest.sha256 not in (NOT_FETCHED, resumed.sha256):
        warn("Reusing the checkpoints as asked, but they are stale: the input changed.")
