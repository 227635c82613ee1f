"""Files over HTTP."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

import httpx
from socksio import SOCKSError

from bmfkit import __version__
from bmfkit.core.errors import DataError, NotFoundError, TransferError
from bmfkit.core.files import sha256
from bmfkit.core.progress import Progress
from bmfkit.download.retry import RetryPolicy, TransientError, busy_fault, connection_fault, http_date, is_busy
from bmfkit.download.source import (
    FileCheck,
    SourceFile,
    TooLargeError,
    check_complete,
    check_size,
    gunzip,
    without_secrets,
)

# One HTTP request, and what each way of failing means.


HEADERS = {"User-Agent": f"bmfkit/{__version__}", "Accept-Encoding": "identity"}
TIMEOUT = httpx.Timeout(30, connect=4)
NETWORK_ADVICE = "Check the network and any proxy setting, or give local files with --source."
PROXY_ADVICE = (
    "Check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY. A proxy is http://HOST:PORT or socks5://HOST:PORT."
)


@contextmanager
def request(method: str, url: str, headers: Mapping[str, str] | None = None) -> Iterator[httpx.Response]:
    """A response whose body is yet to be read."""
    shown = without_secrets(url)
    steps: list[str] = []
    trace = {"trace": lambda step, _: steps.append(step)}
    try:
        with _client(shown) as client, client.stream(method, url, headers=headers, extensions=trace) as response:
            yield response
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        problem = f"Cannot reach {shown} ({error})."
        # A timeout in the TLS handshake comes from a server that is there.
        if isinstance(error, httpx.ConnectTimeout) and any(step.endswith("start_tls.failed") for step in steps):
            raise TransientError(problem) from error
        raise connection_fault(problem, error, NETWORK_ADVICE) from error
    except SOCKSError as error:  # httpx lets this through
        raise TransferError(f"Cannot reach {shown}: the proxy does not speak SOCKS5. {PROXY_ADVICE}") from error
    except (httpx.UnsupportedProtocol, httpx.InvalidURL, httpx.TooManyRedirects) as error:
        raise TransferError(f"Cannot reach {shown} ({error}). Check the address.") from error
    except (UnicodeError, OverflowError):  # from a host name or a port that no socket takes
        raise TransferError(f"Cannot reach {shown}: its address, or the proxy's, is malformed.") from None
    except httpx.HTTPError as error:
        raise TransientError(f"The download of {shown} broke off ({error}).") from error


def _client(shown: str) -> httpx.Client:
    try:
        return httpx.Client(headers=HEADERS, timeout=TIMEOUT, follow_redirects=True)
    except (ValueError, httpx.InvalidURL):  # these may quote the proxy's password
        raise TransferError(f"Cannot reach {shown}: the proxy setting is unusable. {PROXY_ADVICE}") from None


def check_status(response: httpx.Response, url: str) -> None:
    status = response.status_code
    problem = f"{without_secrets(url)} answered {status} {response.reason_phrase}."
    if status in (404, 410):
        raise NotFoundError(f"{problem} Check the address.")
    if is_busy(status):
        raise busy_fault(problem, response.headers)
    if status != 200:
        raise TransferError(f"{problem} {PROXY_ADVICE if status == 407 else 'Try again later.'}")


def web_file(
    url: str, check: FileCheck, *, ends_with_newline: bool = False, progress: Progress | None = None
) -> SourceFile:
    """Ask what is at the address, without downloading it. `progress` is told of any wait for the answer."""
    headers = RetryPolicy(progress or Progress()).run(partial(_headers, url))
    name = PurePosixPath(unquote(urlsplit(url).path)).name.lstrip(".") or "download.csv"

    def fetch(target: Path, progress: Progress) -> None:
        with progress.task(target.name, _size(headers) or None) as report:
            _Download(url, headers, check, ends_with_newline, target, progress, report).run()

    return SourceFile(name, without_secrets(url), _stamp(headers), fetch, _modified(headers))


def _headers(url: str) -> httpx.Headers:
    with request("HEAD", url) as response:
        if response.status_code not in (403, 405, 501):  # signed URLs and some servers allow only GET
            check_status(response, url)
            return response.headers
    with request("GET", url) as response:
        check_status(response, url)
        return response.headers


def _stamp(headers: httpx.Headers) -> str | None:
    version = " ".join(filter(None, (headers.get("last-modified"), headers.get("etag"))))
    return f"{version} {headers.get('content-length', '')}".strip() if version else None


def _modified(headers: httpx.Headers) -> str | None:
    moment = http_date(headers.get("last-modified"))
    return moment.isoformat() if moment else None


def _is_gzipped(headers: httpx.Headers) -> bool:
    """Some servers compress although we ask them not to."""
    return headers.get("content-encoding", "").lower() in ("gzip", "x-gzip")


def _size(headers: httpx.Headers) -> int:
    """Of the file, or 0 if the server does not say."""
    return 0 if _is_gzipped(headers) else int(headers.get("content-length", 0))


def _strong_validator(headers: httpx.Headers) -> str | None:
    """What proves that two answers are parts of the same bytes (RFC 9110, 13.1.5)."""
    if _is_gzipped(headers):  # another answer may be compressed differently
        return None
    if etag := headers.get("etag"):
        return None if etag.startswith("W/") else str(etag)
    # A file may change twice within the second that its date names.
    modified, now = http_date(headers.get("last-modified")), http_date(headers.get("date"))
    return headers["last-modified"] if modified and now and modified < now else None


class _Download:
    """The attempts at one file, each of which goes on from the last where it can."""

    def __init__(
        self,
        url: str,
        announced: httpx.Headers,
        check: FileCheck,
        ends_with_newline: bool,
        target: Path,
        progress: Progress,
        report: Callable[[int], None],
    ) -> None:
        self.url, self.shown, self.announced = url, without_secrets(url), announced
        self.check, self.ends_with_newline = check, ends_with_newline
        self.target, self.report = target, report
        self.patience = RetryPolicy(progress, has_answered=True, tick=lambda: report(self.received))
        self.received = 0
        self.size = 0  # of the whole, if a resumed answer has told it
        self.validator: str | None = None  # of the bytes received; without one, the next attempt starts again
        self.unconfirmed: set[str] = set()

    def run(self) -> None:
        self.patience.run(self._attempt)

    def _attempt(self) -> None:
        headers = self._receive()
        if self.received < self.size:  # a server may send less of a range than was asked for
            raise self._stopped_short()
        self.validator = None  # if what came is wrong, adding to it will not help
        self._check_content(headers)
        if _modified(headers) not in (None, _modified(self.announced)):
            raise TransferError(
                f"{self.shown} changed during the download, so a release is being posted. Try again later."
            )
        self._check_end(headers)

    def _receive(self) -> httpx.Headers:
        rest = {"Range": f"bytes={self.received}-", "If-Range": self.validator} if self.validator else None
        with request("GET", self.url, rest) as response:
            if rest and response.status_code in (206, 416):
                self._resume(response.headers)
            else:
                check_status(response, self.url)
                self.received, self.size, self.validator = 0, 0, _strong_validator(response.headers)
            with self.target.open("ab" if self.received else "wb") as file:
                for chunk in response.iter_raw():  # httpx's own gzip decoder accepts a cut stream
                    self.received += file.write(chunk)
                    check_size(self.shown, self.received)
                    self.patience.keep(self.received if self.validator else 0)
                    self.report(self.received)
        return response.headers

    def _resume(self, headers: httpx.Headers) -> None:
        # Some servers honor Range but not If-Range, so the answer must itself show that it fits.
        span = re.fullmatch(rf"bytes {self.received}-\d+/(\d+)", headers.get("content-range", ""))
        if not span or _strong_validator(headers) != self.validator:
            self.validator = None
            raise TransientError(f"The download of {self.shown} could not be resumed.")
        self.size = int(span[1])

    def _check_content(self, headers: httpx.Headers) -> None:
        try:
            if _is_gzipped(headers):
                gunzip(self.target)
            check_complete(self.target)
            self.check(self.target)
        except TooLargeError:
            raise
        except DataError as error:
            if _size(headers) and _stamp(headers) and _stamp(headers) == _stamp(self.announced):  # the file, and whole
                raise TransferError(f"{self.shown} is not the data: {error}") from error
            raise TransientError(f"{self.shown} sent a cut file or an error page, not the data: {error}") from error

    def _check_end(self, headers: httpx.Headers) -> None:
        size = _size(self.announced)
        if self.target.stat().st_size < size or (self.ends_with_newline and _last_byte(self.target) != b"\n"):
            raise self._stopped_short()
        # Without a length or chunks, a dropped connection looks like the end. Only a second copy can tell.
        is_framed = size or self.size or "content-length" in headers or "transfer-encoding" in headers
        if not is_framed and (content := sha256(self.target)) not in self.unconfirmed:
            self.unconfirmed.add(content)
            raise TransientError(f"{self.shown} gives no length, and no two downloads of it have agreed.")

    def _stopped_short(self) -> TransientError:
        return TransientError(f"The download of {self.shown} stopped short, at {self.received:,} bytes.")


def _last_byte(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 1, 0))
        return file.read()
