"""Where a backfill's months are executed: here, on threads, or on a dask cluster."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

from bmfkit.errors import BmfError, TransferError, UsageError
from bmfkit.pipeline.execute import Staged, execute
from bmfkit.pipeline.phases import Phases
from bmfkit.pipeline.plan import Plan
from bmfkit.progress import Progress
from bmfkit.waiting import Abandonable, results_of

Executed = tuple[Staged | BmfError, Phases]
SECONDS_BETWEEN_LOOKS = 2


@dataclass(frozen=True)
class Workers:
    executor: Executor | None  # None is this thread: one month already keeps every core busy
    width: int  # how many months to have under way
    progress: Progress = field(default_factory=Progress)
    meanwhile: Callable[[], None] = lambda: None

    def start(self, plan: Plan) -> Callable[[], Executed]:
        """Gives a function that waits for the outcome."""
        if not self.executor or not plan.steps:
            return lambda: _execute(plan, Progress())
        future = self.executor.submit(_execute, plan, self.progress)
        return lambda: results_of([future], self.meanwhile)[0]


def _execute(plan: Plan, progress: Progress) -> Executed:
    """The phases come back even if it failed, for the log."""
    phases = Phases(progress)
    try:
        return execute(plan, phases), phases
    except BmfError as error:
        return error, phases


@contextmanager
def workers_for(
    given: Executor | None, scheduler: str | None, count: int | None, progress: Progress
) -> Iterator[Workers]:
    if given:
        yield Workers(given, count or 4)
    elif scheduler:
        with _cluster(scheduler, count, progress) as workers:
            yield workers
    elif count and count > 1:
        watched = Abandonable(Progress())
        with ThreadPoolExecutor(count) as pool:
            try:
                yield Workers(pool, count, watched)
            finally:
                watched.is_abandoned = True
    else:
        yield Workers(None, 1)


@contextmanager
def _cluster(scheduler: str, count: int | None, progress: Progress) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ImportError as error:
        raise UsageError("--scheduler needs the extra cluster: pip install 'bmfkit[cluster]'.") from error
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TransferError(f"Cannot reach the scheduler at {scheduler}: {error}") from error
    next_look, had_workers = 0.0, True

    def say_if_idle() -> None:
        nonlocal next_look, had_workers
        if time.monotonic() >= next_look:
            has_workers = bool(client.nthreads())
            if had_workers and not has_workers:
                progress.say(f"The cluster at {scheduler} has no workers. Waiting for one; Ctrl-C stops.")
            next_look, had_workers = time.monotonic() + SECONDS_BETWEEN_LOOKS, has_workers

    with client:
        yield Workers(
            client.get_executor(pure=False), count or max(2, 2 * len(client.nthreads())), meanwhile=say_if_idle
        )
