"""Running work on threads so that Ctrl-C still works. Once polars is imported, a wait with no timeout ignores it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import contextmanager
from typing import TypeVar

from bmfkit.core.progress import Progress

T = TypeVar("T")
POLL_SECONDS = 0.2


class Cancelled(BaseException):
    """Stops work that is no longer wanted. Like KeyboardInterrupt, it is not an Exception, so it is never retried."""


class CancellableProgress(Progress):
    """A thread cannot be interrupted, so cancelled work stops itself the next time that it reports progress."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._is_cancelled = False

    def cancel(self) -> None:
        self._is_cancelled = True

    def say(self, message: str) -> None:
        self._progress.say(message)

    @contextmanager
    def task(self, name: str, total_bytes: int | None = None) -> Iterator[Callable[[int], None]]:
        with self._progress.task(name, total_bytes) as report:

            def report_or_stop(done: int) -> None:
                if self._is_cancelled:
                    raise Cancelled
                report(done)

            report_or_stop(0)
            yield report_or_stop


def results_of(futures: Sequence[Future[T]], while_waiting: Callable[[], object] = lambda: None) -> list[T]:
    """Wait for the futures, and return their results in order. The first failure is raised at once."""
    while True:
        done, pending = wait(futures, POLL_SECONDS, FIRST_EXCEPTION)
        for future in futures:
            if future in done:
                future.result()
        if not pending:
            return [future.result() for future in futures]
        while_waiting()


def in_parallel(
    jobs: Sequence[Callable[[], T]], at_once: int = 4, while_waiting: Callable[[], object] = lambda: None
) -> list[T]:
    """Run the jobs on daemon threads. An executor's threads would keep the process alive until a stalled job ended."""
    futures: list[Future[T]] = [Future() for _ in jobs]
    queue = iter(list(zip(jobs, futures, strict=True)))

    def work() -> None:
        for job, future in queue:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except BaseException as error:
                    future.set_exception(error)

    for _ in jobs[:at_once]:
        threading.Thread(target=work, daemon=True).start()
    try:
        return results_of(futures, while_waiting)
    finally:
        for future in futures:
            future.cancel()
