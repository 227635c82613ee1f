"""What a run was asked to do, checked before anything is touched."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from bmfkit.errors import UsageError
from bmfkit.fetch.endpoints import Endpoints, without_secrets
from bmfkit.lookups import LookupSource
from bmfkit.pipeline.fingerprints import CHECKPOINTS
from bmfkit.quality.judging import Policy


@dataclass(frozen=True)
class Options:
    vintage: str | None = None
    sources: list[str] = field(default_factory=list)
    states: list[str] = field(default_factory=list)
    sample: bool = False
    lookups: LookupSource = None
    from_checkpoint: str | None = None
    stop_after: str | None = None
    force: bool = False
    force_stages: list[str] = field(default_factory=list)
    checkpoints: bool = True
    checkpoint_dir: Path | None = None
    strict: bool = True
    policy: Policy = field(default_factory=Policy)
    replace: bool = False
    lean: bool = False
    publish: str | None = None
    endpoints: Endpoints = field(default_factory=Endpoints)
    trigger: str = "run"

    def __post_init__(self) -> None:
        resumed, stop = self.from_checkpoint, self.stop_after
        conflicts = {
            "--from-checkpoint reuses checkpoints, so it cannot go with --force.": resumed and self.force,
            "--force-stage names a checkpoint that --from-checkpoint reuses.": resumed
            and any(name <= resumed for name in self.force_stages),
            "--stop-after names a stage before the one in --from-checkpoint.": resumed and stop and stop < resumed,
            "--no-checkpoints cannot go with --from-checkpoint, --stop-after or --checkpoint-dir.": not self.checkpoints
            and (resumed or stop or self.checkpoint_dir),
            "--publish needs a whole run, so it cannot go with --stop-after.": self.publish and stop,
            "--publish takes s3://bucket or s3://bucket/prefix.": self.publish
            and not (self.publish.startswith("s3://") and self.publish[5:].strip("/")),
            "The sample is made up, so it takes no --source or --state and cannot be published.": self.sample
            and (self.sources or self.states or self.publish),
        }
        for message, applies in conflicts.items():
            if applies:
                raise UsageError(message)

    def recomputes(self, name: str) -> bool:
        """Whether this checkpoint is made again even if it is fresh."""
        return self.force or name in self.force_stages or bool(self.from_checkpoint and name > self.from_checkpoint)

    @property
    def recomputes_any(self) -> bool:
        return bool(self.from_checkpoint) or any(map(self.recomputes, CHECKPOINTS))

    def for_log(self) -> dict[str, Any]:
        """Those that differ from their defaults, without any secret that a URL holds."""
        default = Options()
        chosen = {
            name: value for name, value in vars(self).items() if name != "lookups" and value != vars(default)[name]
        }
        if self.lookups is not None:
            chosen["lookups"] = str(self.lookups) if isinstance(self.lookups, str | Path) else "given in memory"
        if self.sources:
            chosen["sources"] = list(map(without_secrets, self.sources))
        if chosen.pop("endpoints", None):
            chosen["endpoints"] = {
                name: value and without_secrets(value) for name, value in asdict(self.endpoints).items()
            }
        if chosen.pop("policy", None):
            chosen |= asdict(self.policy)
        return chosen
