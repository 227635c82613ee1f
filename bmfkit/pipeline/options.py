"""The options of a run, and the context that combines them with the workspace's settings."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, Literal

from bmfkit.core.arguments import as_list, option, whole_as_int
from bmfkit.core.errors import UsageError, unknown_value
from bmfkit.core.files import PathLike, text_sha256
from bmfkit.core.progress import Progress
from bmfkit.core.vintage import month_of, parse_vintage, vintage_of
from bmfkit.datasets.dataset import Dataset
from bmfkit.datasets.registry import DATASETS, every_gate
from bmfkit.download.source import Endpoints, without_secrets
from bmfkit.formats.tables import ReadOptions
from bmfkit.lookups import NAMES, Lookups, LookupSource
from bmfkit.quality.evaluate import Policy
from bmfkit.transforms.user_stages import AnyStage, UserStage, number_stages
from bmfkit.workspace.checkpoints import RAW, CheckpointStore, checkpoint_name
from bmfkit.workspace.manifest import Manifest, Rules
from bmfkit.workspace.paths import BMF, CSV, INTERMEDIATE, PARQUET, DatasetName, VintagePaths, Workspace
from bmfkit.workspace.settings import read_settings, workspace_lookups

OutputName = Literal["parquet", "csv", "intermediate"]
OUTPUT_FILES = {"parquet": PARQUET, "csv": CSV, "intermediate": INTERMEDIATE}


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """The arguments that `run` and `backfill` share. The docstring of `run` explains them."""

    dataset: DatasetName | Literal["all"] | None = None
    sheet: str | Sequence[str] | None = None
    columns: Mapping[str, str] | None = None
    lookups: LookupSource = None
    outputs: OutputName | Sequence[OutputName] | None = None
    force: bool = False
    dry_run: bool = False
    strict: bool = True
    accept: str | Sequence[str] | None = None
    tolerances: Mapping[str, float] | None = None
    replace: bool = False
    endpoints: Endpoints | None = None
    progress: bool | Progress | None = None

    @property
    def policy(self) -> Policy:
        if not isinstance(self.tolerances or {}, Mapping):
            raise UsageError(f'{option("tolerances")} takes a limit for each gate, like {{"state_shrinks": 0.05}}.')
        return Policy(as_list(self.accept, split=True), dict(self.tolerances or {}))


@dataclass(frozen=True)
class RunOptions(BuildOptions):
    """The arguments of `run`."""

    year: int | str | None = None
    month: int | None = None
    source: PathLike | Sequence[PathLike] | None = None
    root: PathLike | None = None
    _: KW_ONLY
    vintage: str | None = None
    state: str | Sequence[str] | None = None
    sample: bool = False
    from_checkpoint: str | None = None
    stop_after: str | None = None
    force_stage: str | Sequence[str] | None = None
    checkpoints: bool = True
    checkpoint_dir: PathLike | None = None
    publish: str | None = None

    def __post_init__(self) -> None:
        if self.sample and (self.source or self.state or self.publish):
            others = f"{option('source')}, {option('state')} or {option('publish')}"
            raise UsageError(f"The sample is made up, so it cannot be combined with {others}.")

    @property
    def requested_month(self) -> str | None:
        """The month that was asked for, like "2026-04"."""
        if self.year is None and self.month is None:
            return month_of(parse_vintage(self.vintage)) if self.vintage else None
        if self.vintage:
            raise UsageError(f"Give {option('vintage')}, or {option('year')} and {option('month')}, but not both.")
        if isinstance(self.year, str) and self.month is None:
            return month_of(parse_vintage(self.year))
        year, month = (str(whole_as_int(value)).strip() for value in (self.year, self.month))
        if not (year.isdecimal() and month.isdecimal()):
            raise UsageError(f"Give both {option('year')} and {option('month')} as numbers, or neither.")
        return vintage_of(int(year), int(month))

    @property
    def sources(self) -> list[str]:
        return [str(source) for source in as_list(self.source)]

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions.of(self.sheet, self.columns)


@dataclass(frozen=True, kw_only=True)
class RunContext:
    """One dataset's checked options, combined with the workspace's settings. It can be sent to a worker process."""

    options: RunOptions
    workspace: Workspace
    dataset_name: str
    endpoints: Endpoints
    lookups: Lookups
    user_stages: Sequence[UserStage]
    outputs: Sequence[str]  # the tables to write, in addition to any that the vintage already has
    default_policy: Policy  # the tolerances in the settings
    #: A backfill rebuilds only an outdated month. A run also rebuilds after any edit to the code.
    is_backfill: bool = False

    @classmethod
    def of(cls, options: RunOptions, dataset_name: str = BMF, *, is_backfill: bool = False) -> "RunContext":
        """Read the settings, which the options override, and raise UsageError if anything is wrong."""
        if dataset_name not in DATASETS:
            raise unknown_value("dataset", dataset_name, DATASETS)
        workspace = Workspace.at(options.root)
        settings = read_settings(workspace)
        outputs = [name.lower() for name in as_list(options.outputs or settings.outputs, split=True)]
        for name in outputs:
            if name not in OUTPUT_FILES:
                raise unknown_value("output", name, OUTPUT_FILES)
        context = cls(
            options=replace(options, progress=None),
            workspace=workspace,
            dataset_name=dataset_name,
            endpoints=(options.endpoints or Endpoints()).with_settings(settings.endpoints),
            lookups=workspace_lookups(workspace, options.lookups),
            user_stages=[UserStage.read(workspace.resolve(path)) for path in as_list(settings.transforms)],
            outputs=[OUTPUT_FILES[name] for name in outputs or OUTPUT_FILES],
            default_policy=Policy(tolerances=settings.tolerances),
            is_backfill=is_backfill,
        )
        options.policy.check_against(every_gate() if options.dataset == "all" else context.dataset.gates)
        context.default_policy.check_against(every_gate())
        context._refuse_conflicts()
        return context

    def _refuse_conflicts(self) -> None:
        options = self.options
        resume, stop, publish = option("from_checkpoint"), option("stop_after"), option("publish")
        resumed = self.resumed_checkpoints
        if resumed and options.force:
            raise UsageError(f"{resume} reuses checkpoints, so it cannot be combined with {option('force', True)}.")
        if set(self.forced_checkpoints) & set(resumed):
            raise UsageError(f"{option('force_stage')} names a stage that {resume} would reuse. Choose a later stage.")
        if len(self.planned_checkpoints) < len(resumed):
            raise UsageError(f"{stop} names a stage before the one in {resume}.")
        if not options.checkpoints and (resumed or options.stop_after or options.checkpoint_dir):
            others = f"{resume}, {stop} or {option('checkpoint_dir')}"
            raise UsageError(f"{option('checkpoints', False)} cannot be combined with {others}.")
        if options.publish and options.stop_after:
            raise UsageError(f"{publish} needs a complete run, so it cannot be combined with {stop}.")
        if options.publish and not (options.publish.startswith("s3://") and options.publish[5:].strip("/")):
            raise UsageError(f"{publish} takes s3://bucket or s3://bucket/prefix.")

    @property
    def dataset(self) -> Dataset:
        return DATASETS[self.dataset_name]

    @property
    def stages(self) -> dict[str, AnyStage]:
        """The stages in order, by the names of their checkpoints."""
        return number_stages(self.dataset.stages, self.user_stages if self.dataset.takes_own_stages else ())

    @property
    def planned_checkpoints(self) -> list[str]:
        """The checkpoints that the run goes through: all of them, or those up to `stop_after`."""
        return self._checkpoints_up_to(self.options.stop_after) or [RAW, *self.stages]

    @property
    def resumed_checkpoints(self) -> list[str]:
        """The checkpoints up to `from_checkpoint`, which are reused even if they are stale."""
        return self._checkpoints_up_to(self.options.from_checkpoint)

    @property
    def forced_checkpoints(self) -> list[str]:
        return [checkpoint_name(name, [RAW, *self.stages]) for name in as_list(self.options.force_stage, split=True)]

    def _checkpoints_up_to(self, last: str | None) -> list[str]:
        names = [RAW, *self.stages]
        return names[: names.index(checkpoint_name(last, names)) + 1] if last else []

    def paths(self, vintage: str) -> VintagePaths:
        return self.workspace.paths(vintage, self.dataset_name)

    def checkpoint_store(self, vintage: str) -> CheckpointStore:
        paths = self.paths(vintage)
        if not self.options.checkpoints:
            return CheckpointStore(paths, paths.scratch)
        return CheckpointStore(paths, self.workspace.checkpoints(self.options.checkpoint_dir))

    def table_digest(self, table: str) -> str:
        """Hash a lookup table as it is now. A table beside a user's transform is named by its path from the root."""
        if table in NAMES:
            return self.lookups.digest(table)
        path = self.workspace.resolve(table)
        return text_sha256(path) if path.is_file() else "missing"

    def why_outdated(self, manifest: Manifest) -> list[str]:
        """List the reasons why today's rules would give this vintage other values. No user's code is run."""
        versions = {stage.name: str(stage.version) for stage in self.stages.values()}
        versions |= {f"{layout} reader": str(version) for layout, version in self.dataset.reader_versions.items()}
        tables = {table: self.table_digest(table) for table in manifest.rules.lookups or ()}
        return manifest.rules.changes_to(Rules(versions, tables))

    def options_for_log(self) -> dict[str, Any]:
        """Return the options that differ from their defaults, without any secret that a URL contains."""
        given = vars(self.options) | {
            "source": [without_secrets(source) for source in self.options.sources] or None,
            "endpoints": {name: without_secrets(url) for name, url in self.endpoints.chosen().items()} or None,
        }
        if isinstance(self.options.lookups, Lookups | Mapping):
            given["lookups"] = "in memory"
        changed = {field.name: given[field.name] for field in fields(RunOptions) if given[field.name] != field.default}
        return changed | {"dataset_name": self.dataset_name}
