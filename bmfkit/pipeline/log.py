"""A record of every run, failed and killed ones too."""

import datetime as dt
import json
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock, Timeout

from bmfkit.core.errors import BmfError
from bmfkit.core.files import PathLike
from bmfkit.pipeline.phases import Phases
from bmfkit.quality.report import Report
from bmfkit.workspace import documents
from bmfkit.workspace.paths import BMF, Workspace

FAILURES = ("failed", "killed")
PHASE = pl.Struct(
    {
        "name": pl.String,
        "status": pl.String,
        "note": pl.String,
        "rows_read": pl.Int64,
        "rows_written": pl.Int64,
        "bytes": pl.Int64,
        "seconds": pl.Float64,
    }
)
SCHEMA = pl.Schema(
    {
        "started_at": pl.String(),
        "vintage": pl.String(),
        "status": pl.String(),
        "verdict": pl.String(),
        "rows": pl.Int64(),
        "seconds": pl.Float64(),
        "error": pl.String(),
        "options": pl.String(),
        "source": pl.List(pl.String),
        "phases": pl.List(PHASE),
        "dataset": pl.String(),
    }
)


class Record:
    """A killed run cannot write its own record. So it leaves one under a lock, for whoever finds the lock free."""

    def __init__(self, workspace: Workspace, phases: Phases) -> None:
        self.status = "killed"
        self.error: str | None = None
        self.report: Report | None = None
        self.phases = phases
        self.marker = workspace.lock(f"run-{uuid.uuid4().hex}").with_suffix(".json")
        self._subject: dict[str, Any] = {"vintage": None, "options": {}, "source": []}
        self._started_at, self._started = dt.datetime.now(dt.UTC), time.perf_counter()

    def follow(self, options: dict[str, Any], vintage: str | None, source: Sequence[str]) -> None:
        self._subject = {"vintage": vintage, "options": options, "source": source}
        documents.write(self.marker, self.to_dict())

    def to_dict(self) -> dict[str, Any]:
        report = self.report
        return documents.fields_of(
            {
                "started_at": self._started_at.isoformat(timespec="microseconds"),
                **self._subject,
                **({"vintage": report.vintage} if report else {}),
                "status": self.status,
                "verdict": report.verdict if report else None,
                "rows": report.rows if report else None,
                "seconds": None if self.status == "killed" else round(time.perf_counter() - self._started, 3),
                "error": self.error,
                "phases": list(self.phases.by_name.values()),
            }
        )


@contextmanager
def logged(workspace: Workspace, phases: Phases) -> Iterator[Record]:
    record = Record(workspace, phases)
    lock = FileLock(record.marker.with_suffix(".lock"))
    try:
        lock.acquire()
        _log_killed_runs(workspace)
        yield record
    except BaseException as error:
        record.status, record.error = "failed", str(error) or type(error).__name__
        if isinstance(error, OSError):
            raise BmfError(
                f"Cannot read or write in {workspace.root}: {error}. No vintage was harmed. "
                "Free some space (see `bmfkit prune`) or mend the permissions, and run again."
            ) from error
        raise
    finally:
        with suppress(OSError):  # on a full disk the marker stays, and tells of the run
            _append(workspace, record.to_dict())
            _discard(record.marker)
        lock.release()


def _append(workspace: Workspace, record: dict[str, Any]) -> None:
    with FileLock(workspace.lock("log")), workspace.run_log.open("ab+") as file:
        file.seek(max(file.tell() - 1, 0))
        is_cut = file.read(1) not in (b"", b"\n")  # by a full disk
        file.write((b"\n" if is_cut else b"") + json.dumps(record, default=str).encode() + b"\n")


def _discard(marker: Path) -> None:
    for path in marker.parent.glob(f"*{marker.stem}*"):
        path.unlink(missing_ok=True)


def _log_killed_runs(workspace: Workspace) -> None:
    for lock in workspace.lock("log").parent.glob("run-*.lock"):
        with suppress(Timeout, OSError), FileLock(lock, timeout=0):
            if (marker := lock.with_suffix(".json")).exists():
                _append(workspace, json.loads(marker.read_text(encoding="utf-8")))
            _discard(marker)


def _records(workspace: Workspace) -> Iterator[dict[str, Any]]:
    _log_killed_runs(workspace)
    for line in workspace.run_log.read_bytes().splitlines() if workspace.run_log.exists() else []:
        with suppress(ValueError):  # a line that a full disk cut
            record = json.loads(line)
            yield record | {"dataset": record["options"].get("dataset_name", BMF)}


def runs(root: PathLike | None = None) -> pl.DataFrame:
    """Every run, oldest first. `status` is built, unchanged, stopped, failed or killed; `options` is JSON.

    Args:
        root: The workspace.
    """
    records = [each | {"options": json.dumps(each["options"])} for each in _records(Workspace.at(root))]
    table = pl.DataFrame([{name: each[name] for name in SCHEMA} for each in records], SCHEMA, strict=False)
    started = pl.col("started_at").str.to_datetime("%+", time_zone="UTC")
    return table.with_columns(started).sort("started_at", maintain_order=True)


def lookups_given(workspace: Workspace, vintage: str) -> str | None:
    """The lookups that the run which last built a vintage was given, if any."""
    built = [each for each in _records(workspace) if (each["vintage"], each["status"]) == (vintage, "built")]
    built = [each for each in built if each["dataset"] == BMF]
    return built[-1]["options"].get("lookups") if built else None
