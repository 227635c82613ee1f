"""A record of every run, failed and killed ones too."""

import datetime as dt
import json
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
from filelock import FileLock, Timeout

from bmfkit.errors import BmfError
from bmfkit.files import PathLike, write_json
from bmfkit.store.manifest import FORMAT_VERSION
from bmfkit.store.workspace import Workspace

if TYPE_CHECKING:
    from bmfkit.pipeline.build import Build
    from bmfkit.pipeline.options import Options

FAILURES = ("failed", "killed")
PHASE = pl.Struct({
    "name": pl.String, "status": pl.String, "note": pl.String, "rows_read": pl.Int64, "rows_written": pl.Int64,
    "bytes": pl.Int64, "seconds": pl.Float64,
})  # fmt: skip
SCHEMA = pl.Schema({
    "started_at": pl.String(), "vintage": pl.String(), "status": pl.String(), "verdict": pl.String(),
    "rows": pl.Int64(), "seconds": pl.Float64(), "error": pl.String(), "options": pl.String(),
    "source": pl.List(pl.String), "phases": pl.List(PHASE),
})  # fmt: skip


class RunRecord:
    """A killed run cannot write its own record. So it leaves one under a lock, for whoever finds the lock free."""

    def __init__(self, workspace: Workspace, options: "Options") -> None:
        self.status = "killed"
        self.error: str | None = None
        self.build: Build | None = None
        self.marker = workspace.lock(f"run-{uuid.uuid4().hex}").with_suffix(".json")
        self._options = options
        self._started_at, self._started = dt.datetime.now(dt.UTC), time.perf_counter()

    def follow(self, build: "Build") -> None:
        self.build = build
        write_json(self.marker, self.to_dict())

    def to_dict(self) -> dict[str, Any]:
        build = self.build
        report = build.report if build else None
        return {
            "format_version": FORMAT_VERSION,
            "started_at": self._started_at.isoformat(timespec="microseconds"),
            "vintage": build.vintage if build else self._options.vintage,
            "status": self.status,
            "verdict": report.verdict if report else None,
            "rows": report.rows if report else None,
            "seconds": None if self.status == "killed" else round(time.perf_counter() - self._started, 3),
            "error": self.error,
            "options": self._options.for_log(),
            "source": build.source.locations if build else [],
            "phases": [asdict(phase) for phase in build.phases] if build else [],
        }


@contextmanager
def logged(workspace: Workspace, options: "Options") -> Iterator[RunRecord]:
    record = RunRecord(workspace, options)
    lock = FileLock(record.marker.with_suffix(".lock"))
    try:
        lock.acquire()
        _log_killed_runs(workspace)
        write_json(record.marker, record.to_dict())
        yield record
    except BaseException as error:
        record.status, record.error = "failed", str(error) or type(error).__name__
        if _is_disk_trouble(error):
            raise BmfError(
                f"Cannot read or write in {workspace.root}: {str(error).splitlines()[0]}. No vintage was harmed. "
                "Free some space (see `bmfkit prune`) or mend the permissions, and run again."
            ) from error
        raise
    finally:
        with suppress(OSError):  # on a full disk the marker stays, and tells of the run
            _append(workspace, record.to_dict())
            _discard(record.marker)
        lock.release()


def _is_disk_trouble(error: BaseException) -> bool:
    """polars reports a failed write as its own error, and one inside a parquet footer as a "transport error"."""
    is_from_polars = isinstance(error, pl.exceptions.PolarsError)
    return isinstance(error, OSError) or (
        is_from_polars and bool(re.search(r"os error|\[Errno|transport error", str(error)))
    )


def _append(workspace: Workspace, record: dict[str, Any]) -> None:
    with FileLock(workspace.lock("log")), workspace.run_log.open("ab+") as file:
        file.seek(max(file.tell() - 1, 0))
        is_cut = file.read(1) not in (b"", b"\n")  # by a full disk
        file.write(b"\n" * is_cut + json.dumps(record, default=str).encode() + b"\n")


def _discard(marker: Path) -> None:
    for path in marker.parent.glob(f"*{marker.stem}*"):
        path.unlink(missing_ok=True)


def _log_killed_runs(workspace: Workspace) -> None:
    for lock in workspace.lock("log").parent.glob("run-*.lock"):
        with suppress(Timeout, OSError), FileLock(lock, timeout=0):
            if (marker := lock.with_suffix(".json")).exists():
                _append(workspace, json.loads(marker.read_text(encoding="utf-8")))
            _discard(marker)


def runs(root: PathLike | None = None) -> pl.DataFrame:
    """Every run, oldest first. `status` is built, unchanged, stopped, failed or killed; `options` is JSON."""
    workspace = Workspace.at(root)
    _log_killed_runs(workspace)
    records = []
    for line in workspace.run_log.read_bytes().splitlines() if workspace.run_log.exists() else []:
        with suppress(ValueError):  # a line that a full disk cut
            record = json.loads(line)
            records.append({name: record[name] for name in SCHEMA} | {"options": json.dumps(record["options"])})
    table = pl.DataFrame(records, SCHEMA)
    return table.with_columns(pl.col("started_at").str.to_datetime("%+", time_zone="UTC")).sort(
        "started_at", maintain_order=True
    )
