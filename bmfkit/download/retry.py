"""Which faults deserve another try, and how long to wait for it. HTTP and S3 share this policy."""

import datetime as dt
import math
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from time import sleep
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception

from bmfkit.core.errors import TransferError
from bmfkit.core.progress import Progress

PATIENCE_SECONDS = 60
LONGEST_BACKOFF_SECONDS = 30
LONGEST_RETRY_AFTER_SECONDS = 300
TICK_SECONDS = 0.25
HUNG_UP = (ConnectionResetError, ConnectionAbortedError, BrokenPipeError, ssl.SSLEOFError, ssl.SSLZeroReturnError)

T = TypeVar("T")


class TransientError(TransferError):
    """A failure that another attempt may not meet."""

    def __init__(self, problem: str, advice: str = "Try again later.", retry_after: float = 0) -> None:
        super().__init__(problem)
        self.problem, self.advice, self.retry_after = problem, advice, retry_after

    def __str__(self) -> str:
        return f"{self.problem} {self.advice}"


class UnreachableError(TransientError):
    """Nothing answered. Unless the server did earlier, there is probably no network, and waiting will not help."""


@dataclass
class RetryPolicy:
    """The tries of one request or one download."""

    progress: Progress
    has_answered: bool = False
    tick: Callable[[], None] = lambda: None  # called throughout a wait, which it may end by raising
    waited: float = 0
    furthest: int = 0

    def run(self, attempt: Callable[[], T]) -> T:
        retrying = Retrying(
            retry=retry_if_exception(self._may_pass),
            wait=self._next_wait,
            stop=lambda _: self.waited >= PATIENCE_SECONDS,
            before_sleep=self._announce,
            sleep=self._sleep,
            reraise=True,
        )
        return retrying(attempt)

    def keep(self, size: int) -> None:
        """Note the bytes that a next attempt could resume from. More than ever before renews the patience."""
        if size > self.furthest:
            self.furthest, self.waited = size, 0

    def _may_pass(self, error: BaseException) -> bool:
        self.has_answered |= not isinstance(error, UnreachableError)
        return isinstance(error, TransientError) and self.has_answered

    def _next_wait(self, state: RetryCallState) -> float:
        backoff = min(self.waited + 1, LONGEST_BACKOFF_SECONDS)  # 1, 2, 4, 8, 16, 30
        return max(backoff, _fault(state).retry_after)

    def _announce(self, state: RetryCallState) -> None:
        self.progress.say(f"{_fault(state).problem} Trying again in {state.upcoming_sleep:.0f} s.")

    def _sleep(self, seconds: float) -> None:
        self.waited += seconds
        for _ in range(math.ceil(seconds / TICK_SECONDS)):
            self.tick()
            sleep(TICK_SECONDS)


def _fault(state: RetryCallState) -> TransientError:
    fault = state.outcome and state.outcome.exception()
    assert isinstance(fault, TransientError)
    return fault


def is_busy(status: int) -> bool:
    return status >= 500 or status in (408, 429)


def busy_fault(problem: str, headers: Mapping[str, str]) -> TransferError:
    """The error for a busy server, which may say how long to wait."""
    seconds = _retry_after(headers)
    if seconds > LONGEST_RETRY_AFTER_SECONDS:
        return TransferError(f"{problem} The server asks for a wait of {seconds / 60:,.0f} minutes. Try again then.")
    return TransientError(problem, retry_after=seconds)


def _retry_after(headers: Mapping[str, str]) -> float:
    value = headers.get("retry-after", "")
    if until := http_date(value):
        now = http_date(headers.get("date")) or dt.datetime.now(dt.UTC)  # the server's clock may differ from ours
        return (until - now).total_seconds()
    return float(value) if value.isdecimal() else 0


def http_date(value: str | None) -> dt.datetime | None:
    try:
        moment = parsedate_to_datetime(value or "")
    except (ValueError, OverflowError):
        return None
    return moment.astimezone(dt.UTC) if moment.tzinfo else moment.replace(tzinfo=dt.UTC)


def connection_fault(problem: str, error: BaseException, advice: str) -> TransferError:
    """The error for a connection that was never made. The clients have one type for all of these, so ask its cause."""
    if caused_by(error, ssl.SSLCertVerificationError):
        return TransferError(f"{problem} Its certificate is not trusted: check the address, the clock and any proxy.")
    return TransientError(problem) if caused_by(error, HUNG_UP) else UnreachableError(problem, advice)


def caused_by(error: BaseException | None, kinds: type | tuple[type, ...]) -> bool:
    # httpcore raises "from None", which leaves only the context.
    return error is not None and (isinstance(error, kinds) or caused_by(error.__cause__ or error.__context__, kinds))
