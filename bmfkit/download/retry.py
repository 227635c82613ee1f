"""Which failures are retried, and how long to wait between attempts. HTTP and S3 share this policy."""

import datetime as dt
import math
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from time import monotonic, sleep
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception

from bmfkit.core.errors import TransferError
from bmfkit.core.progress import Progress

MAX_TOTAL_WAIT_SECONDS = 60
MAX_BACKOFF_SECONDS = 30
MAX_RETRY_AFTER_SECONDS = 300
TICK_SECONDS = 0.25
#: A transfer has stalled if it receives less than MIN_PROGRESS_BYTES, or no whole headers, in STALL_SECONDS.
STALL_SECONDS = 60
MIN_PROGRESS_BYTES = 100_000
#: These errors show that a server accepted the connection and then closed it.
CONNECTION_CLOSED = (
    ConnectionResetError,
    ConnectionAbortedError,
    BrokenPipeError,
    ssl.SSLEOFError,
    ssl.SSLZeroReturnError,
)

T = TypeVar("T")


class TransientError(TransferError):
    """A failure that may not happen on another attempt."""

    def __init__(self, problem: str, advice: str = "Try again later.", retry_after: float = 0) -> None:
        super().__init__(problem)
        self.problem = problem
        self.advice = advice  # is shown only after the last attempt
        self.retry_after = retry_after  # the seconds that the server asked the client to wait

    def __str__(self) -> str:
        return f"{self.problem} {self.advice}"


class UnreachableError(TransientError):
    """No server answered. This is retried only if the server answered earlier, since there is probably no network."""


class StalledError(TransientError):
    """A server answers too slowly to be of use. This is not retried, because it has used up the time limit."""

    def __init__(self, action: str) -> None:
        super().__init__(f"Cannot {action}: almost nothing arrived in {STALL_SECONDS} s.")


@dataclass
class StallDetector:
    """Watches the body of one response. A read timeout does not catch a server that drips a byte at a time."""

    url: str
    recent_bytes: int = 0
    since: float = field(default_factory=monotonic)

    def record(self, chunk: bytes) -> None:
        """Count a chunk, and raise StalledError if the download has stalled."""
        self.recent_bytes += len(chunk)
        if self.recent_bytes >= MIN_PROGRESS_BYTES:
            self.recent_bytes = 0
            self.since = monotonic()
        elif monotonic() - self.since > STALL_SECONDS:
            raise StalledError(f"download {self.url}")


@dataclass
class RetryPolicy:
    """Retries one request or one download, until it has waited a minute without making progress."""

    progress: Progress
    has_answered: bool = False  # whether the server is known to be reachable
    tick: Callable[[], None] = lambda: None  # is called throughout each wait, and can cancel the download by raising
    seconds_waited: float = 0
    most_bytes: int = 0

    def run(self, attempt: Callable[[], T]) -> T:
        retrying = Retrying(
            retry=retry_if_exception(self._should_retry),
            wait=self._next_wait,
            stop=lambda _: self.seconds_waited >= MAX_TOTAL_WAIT_SECONDS,
            before_sleep=self._announce,
            sleep=self._sleep,
            reraise=True,
        )
        return retrying(attempt)

    def record_progress(self, resumable_bytes: int) -> None:
        """Record where the next attempt could resume. Getting well beyond the last record resets the time limit."""
        if resumable_bytes >= self.most_bytes + MIN_PROGRESS_BYTES:
            self.most_bytes = resumable_bytes
            self.seconds_waited = 0

    def _should_retry(self, error: BaseException) -> bool:
        if isinstance(error, StalledError):
            return False
        if not isinstance(error, UnreachableError):
            self.has_answered = True
        return isinstance(error, TransientError) and self.has_answered

    def _next_wait(self, state: RetryCallState) -> float:
        backoff = min(self.seconds_waited + 1, MAX_BACKOFF_SECONDS)  # 1, 2, 4, 8, 16, 30
        return max(backoff, _last_error(state).retry_after)

    def _announce(self, state: RetryCallState) -> None:
        self.progress.say(f"{_last_error(state).problem} Trying again in {state.upcoming_sleep:.0f} s.")

    def _sleep(self, seconds: float) -> None:
        self.seconds_waited += seconds
        for _ in range(math.ceil(seconds / TICK_SECONDS)):
            self.tick()
            sleep(TICK_SECONDS)


def _last_error(state: RetryCallState) -> TransientError:
    assert state.outcome is not None
    error = state.outcome.exception()
    assert isinstance(error, TransientError)
    return error


def is_busy(status: int) -> bool:
    """Return whether an HTTP status means that the same request may succeed later."""
    return status >= 500 or status in (408, 429)


def busy_error(problem: str, headers: Mapping[str, str]) -> TransferError:
    """Return the error for a busy server. The error is transient unless the server asks for too long a wait."""
    seconds = _retry_after_seconds(headers)
    if seconds > MAX_RETRY_AFTER_SECONDS:
        return TransferError(f"{problem} The server asks for a wait of {seconds / 60:,.0f} minutes. Try again then.")
    return TransientError(problem, retry_after=seconds)


def _retry_after_seconds(headers: Mapping[str, str]) -> float:
    value = headers.get("retry-after", "")  # either a date or a number of seconds
    if until := parse_http_date(value):
        now = parse_http_date(headers.get("date")) or dt.datetime.now(dt.UTC)  # the server's clock may differ from ours
        return (until - now).total_seconds()
    return float(value) if value.isdecimal() else 0


def parse_http_date(value: str | None) -> dt.datetime | None:
    """Return a date header as a time in UTC, or None if the header is missing or invalid."""
    try:
        moment = parsedate_to_datetime(value or "")
    except (ValueError, OverflowError):
        return None
    return moment.astimezone(dt.UTC) if moment.tzinfo else moment.replace(tzinfo=dt.UTC)


def connection_error(problem: str, error: BaseException, advice: str) -> TransferError:
    """Return the error for a failed connection. The clients use one type for all of these, so check the cause."""
    if caused_by(error, ssl.SSLCertVerificationError):
        return TransferError(
            f"{problem} Its certificate is not trusted: check the address and the clock. If your network inspects "
            "HTTPS, add its certificate authority to this computer's certificate store."
        )
    if caused_by(error, CONNECTION_CLOSED):
        return TransientError(problem)
    return UnreachableError(problem, advice)


def caused_by(error: BaseException | None, kinds: type | tuple[type, ...]) -> bool:
    """Return whether an error, or any error that led to it, is of one of these types."""
    while error is not None:
        if isinstance(error, kinds):
            return True
        error = error.__cause__ or error.__context__  # httpcore raises "from None", which leaves only the context
    return False
