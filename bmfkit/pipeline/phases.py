"""The account of a run's phases, for the terminal and the log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from bmfkit.core.progress import Progress
from bmfkit.core.wording import counted

LAST_PHASES = ("post-validation", "intermediate", "processed")


@dataclass
class Phase:
    name: str
    status: str = "done"  # or reused, skipped, failed; in a dry run, would run or would reuse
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
    progress: Progress = field(default_factory=Progress)
    by_name: dict[str, Phase] = field(default_factory=dict)

    def add(self, phase: Phase) -> None:
        self.by_name[phase.name] = phase
        self.progress.say(str(phase))

    @contextmanager
    def timing(self, name: str, *, goes_on: bool = False) -> Iterator[Phase]:
        """Time a phase. One that `goes_on` is announced only when it has been timed once more."""
        phase, started = self.by_name.setdefault(name, Phase(name)), time.perf_counter()
        try:
            with self.progress.task(name):
                yield phase
        except BaseException:
            phase.status = "failed"
            raise
        finally:
            phase.seconds = round(phase.seconds + time.perf_counter() - started, 3)
            if not goes_on:
                self.add(phase)
