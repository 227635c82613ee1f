"""The state of one vintage on its way through the phases."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bmfkit.fetch.offers import Offer
from bmfkit.files import code_digest, digest
from bmfkit.lookups import Lookups
from bmfkit.pipeline.checkpoints import Checkpoint, checkpoint_path
from bmfkit.pipeline.fingerprints import CHECKPOINTS, Fingerprint
from bmfkit.pipeline.options import Options
from bmfkit.progress import Progress
from bmfkit.quality.evidence import Evidence
from bmfkit.quality.report import Report
from bmfkit.store.manifest import Manifest, StoredFile
from bmfkit.store.raw_copies import Capture
from bmfkit.store.workspace import Workspace, stem

OUTPUT_CODE = code_digest(
    "quality/*.py", "quality/templates/*", "pipeline/outputs.py", "transforms/dictionary.py", "scope.py"
)
MEASURING_TABLES = ("undefined_code",)  # the one table that the measurements use and no stage does


@dataclass
class Phase:
    name: str
    status: str = "done"  # or reused, failed, or in a dry run: would run, would reuse
    note: str = ""
    rows_read: int | None = None
    rows_written: int | None = None
    bytes: int = 0
    seconds: float = 0

    def __str__(self) -> str:
        rows = "" if self.rows_written is None else f"{self.rows_written:,} rows"
        return f"{self.name:<16}{self.status:<12}{rows:>15}{self.seconds:>7.1f} s  {self.note}".rstrip()


@dataclass
class Build:
    workspace: Workspace
    options: Options
    lookups: Lookups
    progress: Progress
    source: Offer | Capture
    phases: list[Phase] = field(default_factory=list)
    checkpoints: dict[str, Checkpoint] = field(default_factory=dict)
    #: The vintage as it stands, and its report if that was made from the same input, code and lookups.
    existing: Manifest | None = None
    standing_report: Report | None = None
    #: False while earlier vintages may still be on their way, as in a backfill.
    compares: bool = True
    evidence: Evidence = field(init=False)
    report: Report | None = None
    outputs: dict[str, StoredFile] = field(default_factory=dict)

    @property
    def vintage(self) -> str:
        return self.source.vintage

    @property
    def capture(self) -> Capture:
        assert isinstance(self.source, Capture), "extraction comes first"
        return self.source

    @property
    def scratch_folder(self) -> Path:
        """Holds the checkpoints of a run that keeps none."""
        return self.workspace.root / "data" / f".{stem(self.vintage)}.scratch"

    @property
    def checkpoint_folder(self) -> Path:
        return (
            self.workspace.checkpoints(self.options.checkpoint_dir) if self.options.checkpoints else self.scratch_folder
        )

    def checkpoint_path(self, name: str) -> Path:
        return checkpoint_path(self.checkpoint_folder, self.vintage, name)

    def wanted(self, name: str) -> Fingerprint:
        return Fingerprint.of(name, self.source.sha256, self.lookups)

    def fingerprints(self) -> list[Fingerprint]:
        """Those of the checkpoints in hand, which may be stale after --from-checkpoint, and of those to come."""
        return [
            self.checkpoints[name].fingerprint if name in self.checkpoints else self.wanted(name)
            for name in CHECKPOINTS
        ]

    def key(self) -> str:
        """A hash of everything that decides the outputs."""
        tables = list(map(self.lookups.digest, MEASURING_TABLES))
        return digest([list(map(asdict, self.fingerprints())), OUTPUT_CODE, tables, self.capture.is_national])

    @contextmanager
    def phase(self, name: str) -> Iterator[Phase]:
        phase, started = Phase(name), time.perf_counter()
        self.phases.append(phase)
        try:
            with self.progress.task(name):
                yield phase
        except BaseException:
            phase.status = "failed"
            raise
        finally:
            phase.seconds = round(time.perf_counter() - started, 3)
            self.progress.say(str(phase))
