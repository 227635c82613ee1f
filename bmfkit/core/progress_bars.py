"""Drawing progress bars that disappear when the work ends, on a terminal or in a notebook."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import rich.progress
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from bmfkit.core.wording import printable


class Display:
    """A line of text above a bar for each task. Nothing is drawn until there is something to show."""

    def __init__(self, *, in_notebook: bool) -> None:
        self._latest_message = ""
        self.bars = rich.progress.Progress(
            rich.progress.SpinnerColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TimeElapsedColumn(),
        )
        if in_notebook:
            self._live: Live = NotebookLive(self._draw)
        else:
            console = Console(stderr=True, soft_wrap=True)
            self._live = Live(console=console, get_renderable=self._draw, transient=True, redirect_stdout=False)

    def show(self, message: str) -> None:
        self._latest_message = printable(message).strip()
        self._live.start()

    @contextmanager
    def bar(self, name: str, total: int | None) -> Iterator[Callable[[int], None]]:
        task = self.bars.add_task(printable(name), total=total)
        self._live.start()
        try:
            yield lambda done: self.bars.update(task, completed=done)
        finally:
            self.bars.remove_task(task)

    def close(self) -> None:
        """Erase the bars."""
        self._live.stop()

    def _draw(self) -> Table:
        rows = Table.grid()
        if self._latest_message:
            rows.add_row(Text(self._latest_message))
        if self.bars.tasks:
            rows.add_row(self.bars)
        return rows


class NotebookLive(Live):
    """Redraws one output of a notebook cell, and empties it at the end. rich's own way of doing so needs ipywidgets."""

    def __init__(self, draw: Callable[[], Table]) -> None:
        # A quiet console keeps rich from adding outputs of its own.
        super().__init__(console=Console(quiet=True), get_renderable=draw, redirect_stdout=False, redirect_stderr=False)
        self._output: Any = None

    def refresh(self) -> None:
        from IPython.display import display

        if self._output:
            self._output.update(self.get_renderable())
        else:
            self._output = display(self.get_renderable(), display_id=True)  # type: ignore[no-untyped-call]

    def stop(self) -> None:
        super().stop()
        if self._output:
            self._output.update({"text/plain": ""}, raw=True)
