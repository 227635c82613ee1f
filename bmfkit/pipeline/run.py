"""The public `run` and its result. `build_month` shows a run from end to end."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from bmfkit.core.arguments import option, takes_options
from bmfkit.core.errors import BmfError, DataError, GateError, NotPostedError, UsageError, warn
from bmfkit.core.progress import Progress, reporting
from bmfkit.core.wording import counted
from bmfkit.datasets.registry import ALL, DATASETS, datasets_named, every_gate
from bmfkit.download.source import NOT_FETCHED
from bmfkit.pipeline.commit import commit
from bmfkit.pipeline.execute import Build, execute, planned_phases
from bmfkit.pipeline.judge import judge, must_reject, refuse_unsafe_replacement, reject
from bmfkit.pipeline.options import RunContext, RunOptions
from bmfkit.pipeline.plan import Action, Plan, locate, make_plan
from bmfkit.quality import site
from bmfkit.quality.pages import render
from bmfkit.quality.report import Report
from bmfkit.transforms.user_stages import prepare_stages
from bmfkit.workspace import run_log, swap
from bmfkit.workspace.checkpoints import Checkpoint
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import BMF, EXCLUSIONS, MANIFEST, PAGE, SAMPLE_FOLDER, Workspace
from bmfkit.workspace.run_log import Phase, Phases, RunRecord

RunStatus = Literal["built", "unchanged", "stopped", "planned"]


@dataclass(frozen=True, repr=False)
class RunResult:
    """The outcome of `run`. In a notebook it displays as a summary card.

    Attributes:
        vintage: The month, like "2026-04".
        status: "built", "unchanged" if the month was up to date, "stopped" if the run was asked to end early, or
            "planned" after a dry run.
        root: The workspace.
        paths: The outputs, under keys like "processed_parquet", and the checkpoints, under keys like "01_raw".
        report: The quality report. It is None after a dry run.
        phases: A `Phase` for each step of the run, in order.
        dataset: The list that was built: "bmf", "pub78" or "revocations".
        others: After a run of "all", the results of the other datasets, by name.
    """

    vintage: str
    status: RunStatus
    root: Path
    paths: dict[str, Path]
    report: Report | None
    phases: list[Phase]
    dataset: str
    others: dict[str, "RunResult"] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        plan: Plan,
        status: RunStatus,
        phases: Phases,
        report: Report | None = None,
        checkpoints: Mapping[str, Checkpoint] = {},
        manifest: Manifest | None = None,
    ) -> "RunResult":
        outputs = [*manifest.outputs, MANIFEST] if manifest else []
        files = {name.replace(".", "_"): plan.paths.output(name) for name in outputs}
        if plan.context.options.checkpoints:
            files |= {name: checkpoint.path for name, checkpoint in checkpoints.items()}
        files = {name: path for name, path in files.items() if path.exists()}
        if manifest:  # the page is written last, once the run has been logged
            files[PAGE.replace(".", "_")] = plan.paths.output(PAGE)
        root = plan.context.workspace.root
        return cls(plan.paths.vintage, status, root, files, report, list(phases.by_name.values()), plan.paths.dataset)

    @property
    def label(self) -> str:
        return Workspace(self.root).paths(self.vintage, self.dataset).label

    @property
    def rows(self) -> int:
        """The number of rows in the vintage, or 0 after a dry run."""
        return self.report.rows if self.report else 0

    @property
    def timings(self) -> dict[str, float]:
        """The seconds that each phase took."""
        return {phase.name: phase.seconds for phase in self.phases}

    @property
    def seconds(self) -> float:
        """The seconds that all the phases took."""
        return sum(self.timings.values())

    def __repr__(self) -> str:
        headline = f"{self.label} {self.status}: {counted(self.rows, 'row')} in {self.seconds:.1f} s"
        return "\n".join([headline, *(f"  {phase}" for phase in self.phases), *map(repr, self.others.values())])

    def _repr_html_(self) -> str:
        paths = {}
        for name, path in self.paths.items():
            paths[name] = path.relative_to(self.root) if path.is_relative_to(self.root) else path
        return render("card.html", report=self.report, phases=self.phases, paths=paths)


@takes_options(RunOptions)
def run(options: RunOptions) -> RunResult:
    """Download, clean and check one month of data, reusing any checkpoints that are up to date.

    Args:
        year, month, vintage: The month to build: `run(2026, 4)` or `run("2026-04")`. By default, the source's date.
        source: Files, folders, URLs, "irs" or "nccs". By default, the workspace's copy or the IRS's current release.
        root: The workspace. By default, $BMFKIT_ROOT or the current folder.
        dataset: By default the BMF, or all three for the sample. With "all", each dataset is tried before any failure
            is raised, and the BMF's result has the others in `others`.
        state: Download only these states of the BMF from the IRS.
        sample: Build a small made-up month, offline, in sample/ under the root.
        sheet, columns: The sheets of a workbook to read, and the IRS field that a heading stands for. See `read_raw`.
        lookups: Lookup tables as a workbook, a folder or frames by name, which the workspace saves for later runs.
            "bundled" forgets the saved tables.
        outputs: The tables to write. By default, those in the settings, or all. A vintage keeps those that it has.
        from_checkpoint: Reuse the checkpoints up to this stage even if they are stale, and recompute the rest.
        stop_after: Stop once this stage's checkpoint is written.
        force, force_stage: Recompute everything, or these stages, even if they are fresh.
        dry_run: Report what would be done, and write nothing.
        checkpoints, checkpoint_dir: Whether to keep checkpoints, and where.
        strict: With False, a month that fails a gate is built anyway, and is marked as failed.
        accept, tolerances: Gates to accept, and limits by gate. The workspace remembers both for this input.
        replace: Let the source replace a vintage, here and in the bucket, even if it is not a reissue or a wider file.
        publish: Upload the month to s3://bucket or s3://bucket/prefix.
        endpoints: Other addresses for the IRS and S3.
        progress: By default, a notebook or a terminal shows progress bars, and each finished phase goes to the logger
            "bmfkit". False hides the bars, True prints each phase, and a `Progress` object receives the reports.

    Returns:
        A `RunResult`, with the files, the quality report and the timing of each phase.

    Raises:
        GateError: A quality gate failed. The workspace's vintages are unchanged.
        DataError: The source cannot be read.
        NotFoundError: The source does not have the month. It is a `NotPostedError` if the IRS has yet to post it.
        TransferError: A download or an upload failed.
        UsageError: The arguments, the settings or a transforms file is wrong.

    Example:
        >>> result = bmfkit.run("2026-02", source="months/2026-02.csv")
        >>> result.status, result.report.passed
        ('built', True)
    """
    Workspace.at(options.root).require_local()
    names_a_stage = options.from_checkpoint or options.stop_after or options.force_stage
    applies_to_one_dataset = names_a_stage or options.read_options or options.sources not in ([], ["irs"])
    default_dataset = ALL if options.sample and not applies_to_one_dataset else BMF
    names = datasets_named(options.dataset or default_dataset)
    if len(names) > 1 and applies_to_one_dataset:
        raise UsageError(
            "Options that name a source, sheet, column or stage apply to one dataset, so they cannot be combined "
            f"with {option('dataset', ALL)}."
        )
    with reporting(options.progress) as progress:
        if options.sample:
            options = _in_sample_folder(options)
            progress.say(f"The sample is made up: none of its organizations exists. It is built in {options.root}.")
        if len(names) == 1:
            return _run_dataset(options, names[0], progress)
        return _run_every_dataset(replace(options, dataset="all"), progress)


def build_month(context: RunContext, record: RunRecord) -> RunResult:
    """A run from end to end: locate, plan, execute, judge and commit."""
    record.save_marker(context.options_for_log(), context.options.requested_month)
    source = locate(context, record.phases.progress)
    record.save_marker(context.options_for_log(), source.vintage, source.locations)
    with context.checkpoint_store(source.vintage).lock_month(record.phases.progress):
        plan = make_plan(context, source)
        _warn_of_stale_checkpoints(plan)
        build = execute(plan, record.phases)
        return judge_and_commit(build, record)


def judge_and_commit(build: Build, record: RunRecord) -> RunResult:
    """Finish a run. A backfill executes months in parallel, and then calls this for each in order."""
    plan = build.plan
    with swap.locked(plan.context.workspace):
        report = judge(plan, build.measured)
        record.set_outcome(plan.paths.vintage, report.verdict, report.rows)
        if must_reject(plan, report):
            reject(plan, report, build.files.get(EXCLUSIONS))
        if plan.context.options.stop_after:
            record.status = "stopped"
            return RunResult.of(plan, "stopped", record.phases, report, build.checkpoints)
        manifest = commit(build, report, record.phases)
    if destination := plan.context.options.publish:
        from bmfkit.publish import publish  # s3fs is slow to import

        endpoints = plan.context.endpoints
        publish(
            plan.paths, manifest, report, destination, endpoints, record.phases, replace=plan.context.options.replace
        )
    did_work = any(phase.status == "done" for name, phase in record.phases.by_name.items() if name != "extraction")
    result = RunResult.of(
        plan, "built" if did_work else "unchanged", record.phases, report, build.checkpoints, manifest
    )
    record.status = result.status
    return result


def check_plan(plan: Plan) -> None:
    """For a dry run: raise what a run would raise, as far as that is known without fetching or reading."""
    if plan.input_hash != NOT_FETCHED:
        refuse_unsafe_replacement(plan)
    if plan.action is not Action.UP_TO_DATE:
        prepare_stages(plan.context.stages, plan.context.dataset.profile_spec.raw_columns, plan.context.lookups)


def _in_sample_folder(options: RunOptions) -> RunOptions:
    workspace = Workspace.at(options.root)
    folder = workspace.checkpoints(options.checkpoint_dir) / SAMPLE_FOLDER if options.checkpoint_dir else None
    return replace(options, root=workspace.root / SAMPLE_FOLDER, checkpoint_dir=folder, replace=True)


def _run_dataset(options: RunOptions, dataset_name: str, progress: Progress) -> RunResult:
    workspace = Workspace.at(options.root)
    phases = Phases(progress)
    try:
        context = RunContext.of(options, dataset_name)
    except BmfError:
        # Log the error, so that monitoring notices broken settings.
        if not options.dry_run and workspace.run_log.exists():
            with recording(workspace, phases):
                raise  # the recording logs the error
        raise
    if options.dry_run:
        plan = make_plan(context, locate(context, progress))
        check_plan(plan)
        for phase in planned_phases(plan):
            phases.add(phase)
        return RunResult.of(plan, "planned", phases)
    outcome: RunResult | NotPostedError
    with recording(workspace, phases) as record:
        try:
            outcome = build_month(context, record)
        except NotPostedError as error:  # raised after the recording, which would log a failure
            record.status = error.log_status
            record.error = str(error)
            outcome = error
        except (GateError, DataError):
            if options.publish:
                from bmfkit.publish import announce_failures  # s3fs is slow to import

                announce_failures(workspace, dataset_name, options.publish, context.endpoints)
            raise
    site.refresh_or_warn(workspace)  # the index shows the run log, which now includes this run
    if isinstance(outcome, NotPostedError):
        raise outcome
    return outcome


def _run_every_dataset(options: RunOptions, progress: Progress) -> RunResult:
    """Try every dataset before raising, so that one failure does not leave the others out of date."""
    options.policy.check_against(every_gate())
    results = {}
    failures = {}
    for name, dataset in DATASETS.items():
        progress.say(f"{dataset.title}:")
        try:
            results[name] = _run_dataset(options if name == BMF else replace(options, state=None), name, progress)
        except BmfError as error:
            failures[name] = error
    if not failures:
        return replace(results.pop(BMF), others=results)
    faults = [error for error in failures.values() if not isinstance(error, NotPostedError)]
    lines = [f"{name}: {error}" for name, error in failures.items()]
    lines += [f"{name} {result.vintage} is {result.status}." for name, result in results.items()]
    first = next(iter(faults or failures.values()))
    raise type(first)("\n".join(lines)) from first


def _warn_of_stale_checkpoints(plan: Plan) -> None:
    if plan.resumes_old_input:
        warn("Reusing the checkpoints as requested, but they are stale: the input changed.")
    for name, checkpoint in plan.checkpoints.items():
        if checkpoint.reuses_stale:
            warn(f"Reusing {name} as requested, but it is stale: {checkpoint.reason}.")


def recording(workspace: Workspace, phases: Phases) -> AbstractContextManager[RunRecord]:
    """Log the run however it ends, and show a failure on the report site."""
    return run_log.recording(workspace, phases, on_failure=lambda: site.refresh(workspace))
