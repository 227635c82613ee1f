"""The run log, data/runs.jsonl. Every run gets a line with the timing of its phases, even a run that is killed."""

import datetime as dt
import errno
import json
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from bmfkit.core.errors import BmfError
from bmfkit.core.files import delete_file
from bmfkit.core.progress import Progress
from bmfkit.core.wording import counted
from bmfkit.workspace import documents
from bmfkit.workspace.paths import BMF, Workspace


@dataclass
class Phase:
    """One step of a run, which is one line of its summary.

    Attributes:
        name: The step, such as "extraction" or the name of a stage.
        status: Whether the step was done, reused from a checkpoint, skipped or failed, or what a dry run would do.
        note: Any detail, such as why a stage ran again.
        rows_read: The number of rows that the step read, or None if it does not read rows.
        rows_written: The number of rows that the step wrote, or None if it does not write rows.
        bytes: The size of what the step wrote.
        seconds: How long the step took.
    """

    name: str
    status: Literal["done", "reused", "skipped", "failed", "would run", "would reuse"] = "done"
    note: str = ""
    rows_read: int | None = None
    rows_written: int | None = None
    bytes: int = 0
    seconds: float = 0.0

    def __str__(self) -> str:
        rows = "" if self.rows_written is None else counted(self.rows_written, "row")
        return f"{self.name:<15} {self.status:<12}{rows:>15}{self.seconds:>7.1f} s  {self.note}".rstrip()


@dataclass
class Phases:
    """Collects a run's phases, and reports each as it ends."""

    progress: Progress = field(default_factory=Progress)
    by_name: dict[str, Phase] = field(default_factory=dict)

    def add(self, phase: Phase) -> None:
        self.by_name[phase.name] = phase
        self.progress.say(str(phase))

    @contextmanager
    def timing(self, name: str, *, continues: bool = False) -> Iterator[Phase]:
        """Time a phase. If it `continues` in a later block, it is reported only when that block ends."""
        phase = self.by_name.get(name, Phase(name))
        started = time.perf_counter()
        try:
            with self.progress.task(name):
                yield phase
        except BaseException:
            phase.status = "failed"
            raise
        finally:
            phase.seconds = round(phase.seconds + time.perf_counter() - started, 3)
            self.by_name[name] = phase
            if not continues:
                self.add(phase)


@dataclass
class RunRecord:
    """A run's line in the log.

    A killed run cannot write its line. So every run saves a marker file that says "killed" and holds a lock on it, and
    any process that later finds the lock free moves the marker into the log.
    """

    marker: Path
    phases: Phases
    status: str = "killed"
    error: str | None = None
    verdict: str | None = None
    rows: int | None = None
    vintage: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    source: Sequence[str] = ()
    started_at: dt.datetime = field(default_factory=lambda: dt.datetime.now(dt.UTC))

    def save_marker(self, options: dict[str, Any], vintage: str | None, source: Sequence[str] = ()) -> None:
        self.options = options
        self.vintage = vintage
        self.source = source
        documents.write(self.marker, self.to_dict())

    def set_outcome(self, vintage: str, verdict: str, rows: int) -> None:
        self.vintage = vintage
        self.verdict = verdict
        self.rows = rows

    def to_dict(self) -> dict[str, Any]:
        seconds = (dt.datetime.now(dt.UTC) - self.started_at).total_seconds()
        fields = {
            "started_at": self.started_at.isoformat(timespec="microseconds"),
            "vintage": self.vintage,
            "options": self.options,
            "source": self.source,
            "status": self.status,
            "verdict": self.verdict,
            "rows": self.rows,
            "seconds": None if self.status == "killed" else round(seconds, 3),
            "error": self.error,
            "phases": list(self.phases.by_name.values()),
        }
        return documents.fields_of(fields)


@contextmanager
def recording(workspace: Workspace, phases: Phases, on_failure: Callable[[], object]) -> Iterator[RunRecord]:
    """Log the run however it ends. If it fails, call `on_failure` afterward."""
    workspace.require_local()
    lock_path = workspace.lock(f"run-{uuid.uuid4().hex}")
    lock = FileLock(lock_path)
    record = RunRecord(lock_path.with_suffix(".json"), phases)
    try:
        lock.acquire()
        _log_killed_runs(workspace)
        yield record
    except BaseException as error:
        record.status = "failed"
        record.error = str(error) or type(error).__name__
        if isinstance(error, OSError):
            raise BmfError(_describe(error, workspace)) from error
        raise
    finally:
        with suppress(OSError):  # on a full disk the marker stays, and is logged later
            _append(workspace, record.to_dict())
            _delete_marker(record.marker)
        lock.release()
        if record.status == "failed":
            with suppress(OSError, BmfError):
                on_failure()


def _describe(error: OSError, workspace: Workspace) -> str:
    message = f"The run in {workspace.root} stopped: {error}. Your existing data is intact."
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{message} Free some space (see `bmfkit prune`), and run again."
    if isinstance(error, PermissionError) or error.errno == errno.EROFS:
        return f"{message} Check the permissions, close any program that has the file open, and run again."
    return message


def read_records(workspace: Workspace) -> Iterator[dict[str, Any]]:
    _log_killed_runs(workspace)
    if workspace.run_log.exists():
        for line in workspace.run_log.read_bytes().splitlines():
            with suppress(ValueError):  # a full disk cut the line short
                record = json.loads(line)
                yield record | {"dataset": record["options"].get("dataset_name", BMF)}


def _append(workspace: Workspace, record: dict[str, Any]) -> None:
    with FileLock(workspace.lock("log")), workspace.run_log.open("ab+") as file:
        file.seek(max(file.tell() - 1, 0))
        if file.read(1) not in (b"", b"\n"):  # a full disk cut the last line short
            file.write(b"\n")
        file.write(json.dumps(record, default=str).encode() + b"\n")


def _delete_marker(marker: Path) -> None:
    delete_file(marker)
    for path in marker.parent.glob(f"*{marker.stem}*"):
        with suppress(OSError):  # Windows cannot delete the lock while it is held. filelock deletes it on release
            path.unlink()


def _log_killed_runs(workspace: Workspace) -> None:
    for lock in workspace.lock("log").parent.glob("run-*.lock"):
        with suppress(Timeout, OSError), FileLock(lock, timeout=0):
            marker = lock.with_suffix(".json")
            if marker.exists():
                _append(workspace, json.loads(marker.read_text(encoding="utf-8")))
            _delete_marker(marker)
