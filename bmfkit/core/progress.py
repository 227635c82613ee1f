"""Waiting for other threads so that Ctrl-C is answered. Once polars is imported, a wait with no timeout ignores it."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import contextmanager
from typing import TypeVar

# How long-running work tells of its progress. The library logs; the command draws on the terminal.


logger = logging.getLogger("bmfkit")


class Progress:
    def say(self, message: str) -> None:
        logger.info(message)

    @contextmanager
    def task(self, name: str, total_bytes: int | None = None) -> Iterator[Callable[[int], None]]:
        """Work that is under way. A transfer reports its bytes so far to the function that this gives."""
        yield lambda done: None


T = TypeVar("T")
POLL_SECONDS = 0.2


class Cancelled(BaseException):
    """Ends work that nobody waits for any more. Like KeyboardInterrupt, it is no failure to retry."""


class CancellableProgress(Progress):
    """For work on another thread, which cannot be interrupted. It stops itself when it next tells of its progress."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self.is_abandoned = False

    def say(self, message: str) -> None:
        self._progress.say(message)

    @contextmanager
    def task(self, name: str, total_bytes: int | None = None) -> Iterator[Callable[[int], None]]:
        with self._progress.task(name, total_bytes) as report:

            def report_or_stop(done: int) -> None:
                if self.is_abandoned:
                    raise Cancelled
                report(done)

            report_or_stop(0)
            yield report_or_stop


def results_of(futures: Sequence[Future[T]], meanwhile: Callable[[], object] = lambda: None) -> list[T]:
    """The results in order. The first failure is raised at once."""
    while True:
        done, pending = wait(futures, POLL_SECONDS, FIRST_EXCEPTION)
        for future in futures:
            if future in done:
                future.result()
        if not pending:
            return [future.result() for future in futures]
        meanwhile()


def in_parallel(jobs: Sequence[Callable[[], T]], at_once: int = 4) -> list[T]:
    """Run the jobs on daemon threads. An executor's threads would keep the process alive until a stalled one ends."""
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
        return results_of(futures)
    finally:
        for future in futures:
            future.cancel()
