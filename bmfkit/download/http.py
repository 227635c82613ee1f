"""Downloading files over HTTP."""

import os
import re
import socket
import ssl
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

import certifi
import httpx
import truststore
from socksio import SOCKSError

from bmfkit import __version__
from bmfkit.core.arguments import option
from bmfkit.core.errors import DataError, NotFoundError, TransferError
from bmfkit.core.files import sha256
from bmfkit.core.progress import Progress
from bmfkit.download import retry
from bmfkit.download.retry import RetryPolicy, TransientError, busy_error, connection_error, is_busy, parse_http_date
from bmfkit.download.source import (
    FileCheck,
    SourceFile,
    TooLargeError,
    check_complete,
    check_size,
    gunzip,
    without_secrets,
)

HEADERS = {"User-Agent": f"bmfkit/{__version__}", "Accept-Encoding": "identity"}
TIMEOUT = httpx.Timeout(30, connect=4)
PROXY_ADVICE = (
    "Check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY. A proxy is http://HOST:PORT or socks5://HOST:PORT."
)


def web_file(
    url: str, check: FileCheck, *, ends_with_newline: bool = False, progress: Progress | None = None
) -> SourceFile:
    """Look up the file at a URL, without downloading it.

    Args:
        url: The file's address.
        check: Is called on the file after it is downloaded.
        ends_with_newline: Treat a download as truncated unless its last byte is a newline.
        progress: Is told about any retries of the lookup.
    """
    headers = RetryPolicy(progress or Progress()).run(partial(_fetch_headers, url))
    name = PurePosixPath(unquote(urlsplit(url).path)).name.lstrip(".") or "download.csv"

    def fetch(target: Path, progress: Progress) -> None:
        with progress.task(target.name, _file_size(headers) or None) as report:
            _Download(url, headers, check, ends_with_newline, target, progress, report).run()

    return SourceFile(name, without_secrets(url), _stamp(headers), fetch, _modified(headers))


def _fetch_headers(url: str) -> httpx.Headers:
    with _request("HEAD", url) as response:
        if response.status_code not in (403, 405, 501):  # signed URLs and some servers allow only GET
            _check_status(response, url)
            return response.headers
    with _request("GET", url) as response:
        _check_status(response, url)
        return response.headers


class _Download:
    """The download of one file. Each attempt resumes where the last one stopped, if that is safe."""

    def __init__(
        self,
        url: str,
        lookup_headers: httpx.Headers,
        check: FileCheck,
        ends_with_newline: bool,
        target: Path,
        progress: Progress,
        report: Callable[[int], None],
    ) -> None:
        self.url = url
        self.safe_url = without_secrets(url)
        self.lookup_headers = lookup_headers  # what the server said about the file before the download
        self.check = check
        self.ends_with_newline = ends_with_newline
        self.target = target
        self.report = report
        self.retries = RetryPolicy(progress, has_answered=True, tick=lambda: report(self.received))
        self.received = 0
        self.range_total = 0  # the size of the whole file, once a Content-Range header has given it
        self.validator: str | None = None  # identifies the version received so far. If None, the next attempt restarts
        self.earlier_hashes: set[str] = set()  # of earlier downloads whose completeness could not be confirmed

    def run(self) -> None:
        self.retries.run(self._attempt)

    def _attempt(self) -> None:
        headers = self._receive()
        if self.received < self.range_total:  # a server may send less of a range than was requested
            raise self._truncation_error()
        self.validator = None  # if a check below fails, resuming will not help
        self._check_content(headers)
        if _modified(headers) not in (None, _modified(self.lookup_headers)):
            raise TransferError(
                f"{self.safe_url} changed during the download, so a new release is probably being posted. "
                "Try again later."
            )
        self._check_not_truncated(headers)

    def _receive(self) -> httpx.Headers:
        """Request the file, or the rest of it, and write the response to the target. Return the response's headers."""
        range_headers = {"Range": f"bytes={self.received}-", "If-Range": self.validator} if self.validator else None
        with _request("GET", self.url, range_headers) as response:
            if range_headers and response.status_code in (206, 416):
                self._accept_range(response.headers)
            else:
                _check_status(response, self.url)
                self.received = 0
                self.range_total = 0
                self.validator = _strong_validator(response.headers)
            stall_detector = retry.StallDetector(self.safe_url)
            with self.target.open("ab" if self.received else "wb") as file:
                for chunk in response.iter_raw():  # raw, because httpx's gzip decoder accepts a truncated stream
                    self.received += file.write(chunk)
                    check_size(self.safe_url, self.received)
                    stall_detector.record(chunk)
                    if self.validator:
                        self.retries.record_progress(self.received)
                    self.report(self.received)
        return response.headers

    def _accept_range(self, headers: httpx.Headers) -> None:
        """Check that a partial response continues the same version. Some servers honor Range but ignore If-Range."""
        content_range = re.fullmatch(rf"bytes {self.received}-\d+/(\d+)", headers.get("content-range", ""))
        if not content_range or _strong_validator(headers) != self.validator:
            self.validator = None
            raise TransientError(f"The download of {self.safe_url} could not be resumed.")
        self.range_total = int(content_range[1])

    def _check_content(self, headers: httpx.Headers) -> None:
        try:
            if _is_gzipped(headers):
                gunzip(self.target)
            check_complete(self.target)
            self.check(self.target)
        except TooLargeError:
            raise
        except DataError as error:
            # If the whole of the expected file arrived, another download would only give the same bytes.
            is_expected_file = _stamp(headers) is not None and _stamp(headers) == _stamp(self.lookup_headers)
            if _file_size(headers) and is_expected_file:
                raise TransferError(f"{self.safe_url} is not the expected data file: {error}") from error
            raise TransientError(
                f"{self.safe_url} sent a truncated file or an error page instead of the data: {error}"
            ) from error

    def _check_not_truncated(self, headers: httpx.Headers) -> None:
        expected_size = _file_size(self.lookup_headers)
        if self.target.stat().st_size < expected_size:
            raise self._truncation_error()
        if self.ends_with_newline and _last_byte(self.target) != b"\n":
            raise self._truncation_error()
        if expected_size or self.range_total or "content-length" in headers or "transfer-encoding" in headers:
            return
        # Without a length or chunked encoding, a dropped connection looks like the end, so two downloads must agree.
        content_hash = sha256(self.target)
        if content_hash not in self.earlier_hashes:
            self.earlier_hashes.add(content_hash)
            raise TransientError(
                f"{self.safe_url} does not report its size, and repeated downloads differed, so the file may be "
                "incomplete."
            )

    def _truncation_error(self) -> TransientError:
        return TransientError(f"The download of {self.safe_url} ended early, after {self.received:,} bytes.")


def _last_byte(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 1, 0))
        return file.read()


class _RequestWatcher:
    """Follows a request through httpx's trace events, and can break its connection from another thread."""

    def __init__(self) -> None:
        self.has_failed_handshake = False
        self.has_stalled = False
        self._socket: socket.socket | None = None

    def trace(self, event: str, details: Mapping[str, Any]) -> None:
        if event.endswith("start_tls.failed"):
            self.has_failed_handshake = True
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")

    def give_up(self) -> None:
        self.has_stalled = True
        if self._socket:
            with suppress(OSError):  # the connection has just closed
                self._socket.shutdown(socket.SHUT_RDWR)


@contextmanager
def _request(method: str, url: str, headers: Mapping[str, str] | None = None) -> Iterator[httpx.Response]:
    """Yield a response whose body is not yet read. Convert any failure, during reading too, into a TransferError."""
    safe_url = without_secrets(url)
    watcher = _RequestWatcher()
    trace = {"trace": watcher.trace}
    # httpx limits only the time between two bytes, so a server could drip its headers for days.
    header_timer = threading.Timer(retry.STALL_SECONDS, watcher.give_up)
    try:
        header_timer.start()
        with _client(safe_url) as client, client.stream(method, url, headers=headers, extensions=trace) as response:
            header_timer.cancel()
            yield response
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        problem = f"Cannot reach {safe_url} ({error})."
        # A timeout during the TLS handshake shows that the server is reachable, so it is worth retrying.
        if isinstance(error, httpx.ConnectTimeout) and watcher.has_failed_handshake:
            raise TransientError(problem) from error
        advice = f"Check the network and any proxy setting, or give local files with {option('source')}."
        raise connection_error(problem, error, advice) from error
    except SOCKSError as error:  # httpx does not wrap this one
        raise TransferError(f"Cannot reach {safe_url}: the proxy does not support SOCKS5. {PROXY_ADVICE}") from error
    except (httpx.UnsupportedProtocol, httpx.InvalidURL, httpx.TooManyRedirects) as error:
        raise TransferError(f"Cannot reach {safe_url} ({error}). Check the address.") from error
    except (UnicodeError, OverflowError):  # the socket module raises these for an invalid host name or port
        raise TransferError(f"Cannot reach {safe_url}: its address, or the proxy's, is malformed.") from None
    except httpx.HTTPError as error:
        if watcher.has_stalled:
            raise retry.StalledError(f"reach {safe_url}") from error
        raise TransientError(f"The download of {safe_url} was interrupted ({error}).") from error
    finally:
        header_timer.cancel()


def _client(safe_url: str) -> httpx.Client:
    try:
        return httpx.Client(headers=HEADERS, timeout=TIMEOUT, follow_redirects=True, verify=_tls_context())
    except (ValueError, httpx.InvalidURL):  # these are not chained, because they may quote the proxy's password
        raise TransferError(f"Cannot reach {safe_url}: the proxy setting is unusable. {PROXY_ADVICE}") from None


def _tls_context() -> ssl.SSLContext:
    """Trust the system's certificate store, where a company installs its own authority, and what httpx would trust."""
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    bundle = os.environ.get("SSL_CERT_FILE") or certifi.where()  # a small container may have no store of its own
    try:
        context.load_verify_locations(bundle, os.environ.get("SSL_CERT_DIR") or None)
    except OSError as error:
        raise TransferError(f"Cannot read the certificates in {bundle} ({error}). Check SSL_CERT_FILE.") from error
    return context


def _check_status(response: httpx.Response, url: str) -> None:
    status = response.status_code
    problem = f"{without_secrets(url)} returned {status} {response.reason_phrase}."
    if status in (404, 410):
        raise NotFoundError(f"{problem} Check the address.")
    if status in (401, 403):
        raise TransferError(f"{problem} The server refused access. Check your login or token, if it needs one.")
    if status == 407:
        raise TransferError(f"{problem} {PROXY_ADVICE}")
    if is_busy(status):
        raise busy_error(problem, response.headers)
    if status != 200:
        raise TransferError(f"{problem} Try again later.")


def _stamp(headers: httpx.Headers) -> str | None:
    """Return text that changes whenever the file does, or None if the server gives neither a date nor an ETag."""
    version = " ".join(filter(None, (headers.get("last-modified"), headers.get("etag"))))
    if not version:
        return None
    return f"{version} {headers.get('content-length', '')}".strip()


def _modified(headers: httpx.Headers) -> str | None:
    moment = parse_http_date(headers.get("last-modified"))
    return moment.isoformat() if moment else None


def _is_gzipped(headers: httpx.Headers) -> bool:
    """Return whether the server compressed the response. Some do, although the request asks them not to."""
    return headers.get("content-encoding", "").lower() in ("gzip", "x-gzip")


def _file_size(headers: httpx.Headers) -> int:
    """Return the size of the file before any compression by the server, or 0 if the headers do not give it."""
    return 0 if _is_gzipped(headers) else int(headers.get("content-length", 0))


def _strong_validator(headers: httpx.Headers) -> str | None:
    """Return an ETag or date that proves that two responses are parts of the same bytes (RFC 9110, 13.1.5)."""
    if _is_gzipped(headers):  # another response may be compressed differently
        return None
    if etag := headers.get("etag"):
        return None if etag.startswith("W/") else str(etag)
    # A file can change twice within one second, so its date identifies it only after that second has passed.
    modified = parse_http_date(headers.get("last-modified"))
    now = parse_http_date(headers.get("date"))
    if modified and now and modified < now:
        return headers["last-modified"]
    return None
