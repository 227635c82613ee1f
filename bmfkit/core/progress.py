"""Reporting the progress of long-running work, to a logger or as bars on a terminal or in a notebook."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bmfkit.core.wording import printable

logger = logging.getLogger("bmfkit")


class Progress:
    """Receives progress reports. This class sends messages to the logger "bmfkit"; subclass it to do otherwise."""

    def say(self, message: str) -> None:
        """Report a line of text, such as a finished phase."""
        logger.info(message)

    @contextmanager
    def task(self, name: str, total_bytes: int | None = None) -> Iterator[Callable[[int], None]]:
        """Mark work as under way. A transfer calls the yielded function with the number of bytes done so far."""
        yield lambda done: None


class PrintedProgress(Progress):
    """Prints plain lines to standard error, which suits a log file."""

    def say(self, message: str) -> None:
        print(printable(message), file=sys.stderr, flush=True)


class ProgressBars(PrintedProgress):
    """Prints the same lines, and draws a bar for each task that is under way."""

    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        self.bars = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True, soft_wrap=True),
            transient=True,
            refresh_per_second=5,
        )

    @contextmanager
    def task(self, name: str, total_bytes: int | None = None) -> Iterator[Callable[[int], None]]:
        task = self.bars.add_task(printable(name), total=total_bytes)
        try:
            yield lambda done: self.bars.update(task, completed=done)
        finally:
            self.bars.remove_task(task)


@contextmanager
def reporting(progress: Progress | bool | None) -> Iterator[Progress]:
    """Turn a public call's `progress` argument into a `Progress`. True shows it, and False or None only logs it."""
    if isinstance(progress, Progress):
        yield progress
    elif not progress:
        yield Progress()
    elif sys.stderr.isatty():
        display = ProgressBars()
        with display.bars:
            yield display
    else:
        yield PrintedProgress()
