"""What a run was asked to do, with the workspace's settings filled in. It is checked before anything is touched."""

from collections.abc import Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from bmfkit.core.arguments import as_list
from bmfkit.core.errors import UsageError, unknown_value
from bmfkit.core.files import sha256
from bmfkit.core.wording import listed
from bmfkit.datasets.dataset import Dataset
from bmfkit.datasets.registry import DATASETS, every_gate
from bmfkit.download.source import Endpoints, without_secrets
from bmfkit.formats.tables import ReadOptions
from bmfkit.lookups import NAMES, Lookups, LookupSource
from bmfkit.quality.evaluate import Policy
from bmfkit.transforms.stages import Stage
from bmfkit.transforms.user_stages import UserStage
from bmfkit.workspace.checkpoints import RAW, CheckpointStore, checkpoint_name
from bmfkit.workspace.manifest import Manifest, Rules
from bmfkit.workspace.paths import BMF, CSV, INTERMEDIATE, PARQUET, VintagePaths, Workspace
from bmfkit.workspace.settings import read_settings, workspace_lookups

TABLES = {"parquet": PARQUET, "csv": CSV, "intermediate": INTERMEDIATE}


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """Plain values, so that it can be sent to a worker. Make one with `Request.of`."""

    workspace: Workspace
    dataset_name: str = BMF
    month: str | None = None
    sources: Sequence[str] = ()
    states: Sequence[str] = ()
    sample: bool = False
    hints: ReadOptions = field(default_factory=ReadOptions)
    endpoints: Endpoints
    lookups: Lookups
    gave_lookups: str | None  # where they came from, if they were given
    own_stages: Sequence[UserStage]
    outputs: Sequence[str]  # the tables to write, besides any that the vintage already has
    from_checkpoint: str | None = None
    stop_after: str | None = None
    force: bool = False
    force_stages: Sequence[str] = ()
    checkpoints: bool = True
    checkpoint_dir: Path | None = None
    #: A backfill goes by rule versions. A run also rebuilds after any edit to the code, and makes missing checkpoints.
    is_backfill: bool = False
    is_lean: bool = False  # of `outputs`, a vintage gets only the parquet, and any that it has lost
    strict: bool = True
    policy: Policy = field(default_factory=Policy)
    usual_policy: Policy  # from the settings
    replace: bool = False
    publish: str | None = None

    @classmethod
    def of(
        cls,
        workspace: Workspace,
        *,
        lookups: LookupSource = None,
        outputs: str | Sequence[str] | None = None,
        endpoints: Endpoints | None = None,
        **options: Any,
    ) -> "RunOptions":
        """An option beats the settings."""
        settings = read_settings(workspace)
        tables = [name.lower() for name in as_list(outputs or settings.outputs, split=True)] or list(TABLES)
        for name in tables:
            if name not in TABLES:
                raise unknown_value("output", name, TABLES)
        request = cls(
            workspace=workspace,
            endpoints=(endpoints or Endpoints()).over(settings.endpoints),
            lookups=workspace_lookups(workspace, lookups),
            gave_lookups=str(lookups) if isinstance(lookups, str | Path) else None if lookups is None else "in memory",
            own_stages=[UserStage.read(workspace.resolve(path)) for path in as_list(settings.transforms)],
            outputs=[PARQUET, *(TABLES[name] for name in tables)],  # every reader needs the parquet
            usual_policy=Policy(tolerances=settings.tolerances),
            **options,
        )
        names = [RAW, *request.stages]
        request = replace(
            request,
            from_checkpoint=request.from_checkpoint and checkpoint_name(request.from_checkpoint, names),
            stop_after=request.stop_after and checkpoint_name(request.stop_after, names),
            force_stages=[checkpoint_name(name, names) for name in request.force_stages],
        )
        request._check()
        return request

    def _check(self) -> None:
        self.policy.check_against(self.dataset.gates)
        self.usual_policy.check_against(every_gate())
        resumed, stop, bucket = self.from_checkpoint, self.stop_after, self.publish
        names = [
            "raw",
            "extraction",
            "intermediate",
            "processed",
            "publishing",
            *(s.name for s in self.stages.values()),
        ]
        clashes = [stage.path for stage in self.own_stages if names.count(stage.name) > 1]
        conflicts = [
            (
                clashes,
                f"Rename {listed(clashes)}: a stage takes the name of its file, and that name is taken.",
            ),
            (resumed and self.force, "--from-checkpoint reuses checkpoints, so it cannot go with --force."),
            (
                resumed and any(name <= resumed for name in self.force_stages),
                "--force-stage names a checkpoint that --from-checkpoint reuses.",
            ),
            (resumed and stop and stop < resumed, "--stop-after names a stage before the one in --from-checkpoint."),
            (
                not self.checkpoints and (resumed or stop or self.checkpoint_dir),
                "--no-checkpoints cannot go with --from-checkpoint, --stop-after or --checkpoint-dir.",
            ),
            (bucket and stop, "--publish needs a whole run, so it cannot go with --stop-after."),
            (
                bucket and not (bucket.startswith("s3://") and bucket[5:].strip("/")),
                "--publish takes s3://bucket or s3://bucket/prefix.",
            ),
            (
                self.sample and (self.sources or self.states or bucket),
                "The sample is made up, so it takes no --source or --state and cannot be published.",
            ),
        ]
        for applies, message in conflicts:
            if applies:
                raise UsageError(message)

    @property
    def dataset(self) -> Dataset:
        if self.dataset_name not in DATASETS:
            raise unknown_value("dataset", self.dataset_name, DATASETS)
        return DATASETS[self.dataset_name]

    @property
    def stages(self) -> dict[str, Stage | UserStage]:
        """By the name of their checkpoints."""
        stages: list[Stage | UserStage] = [*self.dataset.stages]
        stages += self.own_stages if self.dataset.takes_own_stages else []
        return {f"{number:02}_{stage.name}": stage for number, stage in enumerate(stages, 2)}

    def paths(self, vintage: str) -> VintagePaths:
        return self.workspace.paths(vintage, self.dataset_name)

    def store(self, vintage: str) -> CheckpointStore:
        paths = self.paths(vintage)
        return CheckpointStore(
            paths, self.workspace.checkpoints(self.checkpoint_dir) if self.checkpoints else paths.scratch
        )

    def digest_of(self, table: str) -> str:
        """Of a lookup table as it is now. A user's own goes by its path from the root."""
        if table in NAMES:
            return self.lookups.digest(table)
        path = self.workspace.resolve(table)
        return sha256(path) if path.is_file() else "missing"

    def outdates(self, manifest: Manifest) -> list[str]:
        """Why today's rules would give this vintage other values, if they would. No user's code is run to tell."""
        versions = {stage.name: str(stage.version) for stage in self.stages.values()}
        versions |= {f"{layout} reader": str(version) for layout, version in self.dataset.reader_versions.items()}
        tables = {table: self.digest_of(table) for table in manifest.rules.lookups or ()}
        return manifest.rules.changes_to(Rules(versions, tables))

    def for_log(self) -> dict[str, Any]:
        """The options that differ from their defaults, without any secret that a URL holds."""
        options = {
            each.name: vars(self)[each.name]
            for each in fields(self)
            if each.default not in (MISSING, vars(self)[each.name])
        }
        options |= {
            "sources": list(map(without_secrets, self.sources)),
            "lookups": self.gave_lookups,
            "endpoints": {name: without_secrets(address) for name, address in self.endpoints.chosen().items()},
            **vars(self.policy),
            **vars(self.hints),
        }
        return {name: value for name, value in options.items() if value or value is False}
