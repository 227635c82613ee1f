"""Reporting the progress of long-running work, to a logger or as bars on a terminal or in a notebook."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from bmfkit.core.errors import ipython_shell
from bmfkit.core.wording import printable

logger = logging.getLogger("bmfkit")
#: Held by the call that draws bars. A nested call, or one on another thread, would draw over them.
_screen = threading.Lock()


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


class ProgressBars(Progress):
    """Draws a bar for each task that is under way. It prints the messages, or logs them and shows only the latest."""

    def __init__(self, *, in_notebook: bool, prints_messages: bool) -> None:
        from bmfkit.core.progress_bars import Display  # rich is slow to import

        self.display = Display(in_notebook=in_notebook)
        self._prints_messages = prints_messages

    def say(self, message: str) -> None:
        if self._prints_messages:
            PrintedProgress().say(message)
        else:
            super().say(message)
            self.display.show(message)

    @contextmanager
    def task(self, name: str, total_bytes: int | None = None) -> Iterator[Callable[[int], None]]:
        with self.display.bar(name, total_bytes) as report:
            yield report


@contextmanager
def reporting(progress: Progress | bool | None) -> Iterator[Progress]:
    """Turn a public call's `progress` argument into a `Progress`.

    True prints the messages, and None and False log them. On a terminal or in a notebook, True and None also draw bars.
    """
    if isinstance(progress, Progress):
        yield progress
        return

    in_notebook = hasattr(ipython_shell(), "kernel")
    on_terminal = sys.stderr is not None and sys.stderr.isatty()  # pythonw has no standard error
    wants_bars = progress is not False and (in_notebook or on_terminal)
    if not wants_bars or not _screen.acquire(blocking=False):
        yield PrintedProgress() if progress else Progress()
        return

    try:
        bars = ProgressBars(in_notebook=in_notebook, prints_messages=bool(progress))
        with closing(bars.display):
            yield bars
    finally:
        _screen.release()
