"""Progress for the command: bars on a terminal, plain lines in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bmfkit.cli.printing import printable, say
from bmfkit.progress import Progress


class PlainProgress(Progress):
    def say(self, message: str) -> None:
        say(message)


class TerminalProgress(PlainProgress):
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        name = progress.TextColumn("{task.description}", markup=False)
        columns = (
            progress.SpinnerColumn(),
            name,
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
        )
        self.bars = progress.Progress(
            *columns, console=Console(stderr=True, soft_wrap=True), transient=True, refresh_per_second=5
        )

    @contextmanager
    def task(self, name: str, total_bytes: int | None = None) -> Iterator[Callable[[int], None]]:
        task = self.bars.add_task(printable(name), total=total_bytes)
        try:
            yield lambda done: self.bars.update(task, completed=done)
        finally:
            self.bars.remove_task(task)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield PlainProgress()
        return
    progress = TerminalProgress()
    with progress.bars:
        yield progress
