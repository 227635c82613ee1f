"""`run`: one month, from its source to its processed table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bmfkit.arguments import as_list
from bmfkit.datasets.bmf.sources import locate
from bmfkit.errors import GateError, UsageError, warn
from bmfkit.fetch.endpoints import Endpoints
from bmfkit.fetch.offers import NOT_FETCHED, Offer, local_file
from bmfkit.files import PACKAGE, PathLike
from bmfkit.lookups import LookupSource, load_lookups
from bmfkit.pipeline import checkpoints as checkpoint_files, runner
from bmfkit.pipeline.build import Build, Phase
from bmfkit.pipeline.fingerprints import RAW, checkpoint_name
from bmfkit.pipeline.freshness import latest_input
from bmfkit.pipeline.options import Options
from bmfkit.pipeline.run_log import RunRecord, logged
from bmfkit.progress import Progress
from bmfkit.quality.judging import Policy
from bmfkit.quality.pages import render
from bmfkit.quality.report import Report
from bmfkit.store.raw_copies import Capture
from bmfkit.store.workspace import SAMPLE_FOLDER, Workspace
from bmfkit.vintage import vintage_of

SAMPLE_FILE = PACKAGE / "datasets/bmf/made_up_sample.csv"
SAMPLE_VINTAGE = "2026-04"


@dataclass(frozen=True, repr=False)
class RunResult:
    vintage: str
    status: str  # built, unchanged, stopped or planned
    root: Path
    paths: dict[str, Path]  # outputs as processed_parquet and the like; checkpoints as 01_raw and the like
    report: Report | None
    phases: list[Phase]

    @property
    def rows(self) -> int:
        return self.report.rows if self.report else 0

    @property
    def timings(self) -> dict[str, float]:
        """Seconds, by phase."""
        return {phase.name: phase.seconds for phase in self.phases}

    @property
    def seconds(self) -> float:
        return sum(self.timings.values())

    def __repr__(self) -> str:
        headline = f"{self.vintage} {self.status}: {self.rows:,} rows in {self.seconds:.1f} s"
        return "\n".join([headline, *(f"  {phase}" for phase in self.phases)])

    def _repr_html_(self) -> str:
        paths = {
            name: path.relative_to(self.root) if path.is_relative_to(self.root) else path
            for name, path in self.paths.items()
        }
        return render("card.html", report=self.report, phases=self.phases, paths=paths)


def run(
    year: int | None = None,
    month: int | None = None,
    source: PathLike | Sequence[PathLike] | None = None,
    root: PathLike | None = None,
    *,
    state: str | Sequence[str] | None = None,
    sample: bool = False,
    lookups: LookupSource = None,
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
    """Build one month through the eleven phases, reusing whatever is fresh.

    With no arguments, it fetches the IRS's current release of the nation. `source` is files, folders, URLs, "irs" or
    "nccs". A failed gate raises GateError and leaves the workspace's vintages as they were. Each other argument is the
    option of the same name in `bmfkit run --help`.
    """
    if (year is None) != (month is None):
        raise UsageError("Give both --year and --month, or neither.")
    workspace, folder = Workspace.at(root), Path(checkpoint_dir).expanduser().resolve() if checkpoint_dir else None
    if sample:
        workspace, folder = Workspace(workspace.root / SAMPLE_FOLDER), folder and folder / SAMPLE_FOLDER
    options = Options(
        vintage=vintage_of(int(year), int(month)) if year is not None and month is not None else None,
        sources=[str(each) for each in as_list(source)],
        states=as_list(state, split=True),
        sample=sample,
        lookups=lookups,
        from_checkpoint=checkpoint_name(from_checkpoint) if from_checkpoint else None,
        stop_after=checkpoint_name(stop_after) if stop_after else None,
        force=force,
        force_stages=[checkpoint_name(name) for name in as_list(force_stage, split=True)],
        checkpoints=checkpoints,
        checkpoint_dir=folder,
        strict=strict,
        policy=Policy(as_list(accept, split=True), dict(tolerances or {})),
        replace=replace or sample,
        publish=publish,
        endpoints=endpoints or Endpoints(),
    )
    progress = progress or Progress()
    if dry_run:
        build = start(workspace, options, progress)
        runner.plan(build)
        return _result(build, "planned")
    with logged(workspace, options) as record:
        return _run(start(workspace, options, progress), record)


def _run(build: Build, record: RunRecord) -> RunResult:
    record.follow(build)
    with runner.exclusively(build):
        runner.prepare(build)
        if build.options.stop_after:
            record.status = "stopped"
            return _result(build, record.status)
        runner.conclude(build)
        if build.options.publish:
            _publish(build, build.options.publish)
    record.status = "unchanged" if all(phase.status == "reused" for phase in build.phases[1:]) else "built"
    return _result(build, record.status)


def start(workspace: Workspace, options: Options, progress: Progress) -> Build:
    """Find the source, and so the vintage."""
    tables = load_lookups(options.lookups)
    source: Offer | Capture
    if options.sample:
        progress.say(f"The sample is made up: none of its organizations exists. It is built in {workspace.root}.")
    if options.from_checkpoint:
        source = _checkpointed_source(workspace, options)
    elif options.sample:
        source = Offer(options.vintage or SAMPLE_VINTAGE, "sample", [local_file(SAMPLE_FILE)])
    else:
        source = locate(workspace, options.vintage, options.sources, options.states, options.endpoints)
    return Build(workspace, options, tables, progress, source)


def _checkpointed_source(workspace: Workspace, options: Options) -> Capture:
    folder = workspace.checkpoints(options.checkpoint_dir)
    given = (
        locate(workspace, options.vintage, options.sources, options.states, options.endpoints)
        if options.sources
        else None
    )
    vintage = given.vintage if given else options.vintage or checkpoint_files.default_vintage(workspace, folder)
    capture = Capture.from_json(checkpoint_files.read_through(folder, vintage, RAW)[0].notes["capture"])
    current = given.sha256 if given else latest_input(workspace, vintage, capture.sha256)
    if current not in (None, NOT_FETCHED, capture.sha256):
        warn("Reusing the checkpoints as asked, but they are stale: the input changed.")
    return capture


def _publish(build: Build, destination: str) -> None:
    from bmfkit.pipeline.publishing import publish

    with build.phase("publishing") as phase:
        if build.report and not build.report.passed:
            raise GateError(
                f"{build.vintage} was built, but not published: it failed a gate, and --no-strict accepts none."
            )
        publish(build, phase, destination)


def _result(build: Build, status: str) -> RunResult:
    names = [*build.outputs, "manifest.json"] if status in ("built", "unchanged") else []
    paths = {name.replace(".", "_"): build.workspace.output(build.vintage, name) for name in names}
    if build.options.checkpoints:
        paths |= {name: checkpoint.path for name, checkpoint in build.checkpoints.items()}
    return RunResult(build.vintage, status, build.workspace.root, paths, build.report, build.phases)
