"""Files over HTTP."""

import datetime as dt
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from email.utils import parsedate_to_datetime
from functools import partial
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

import httpx
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential

from bmfkit import __version__
from bmfkit.errors import DataError, NotFoundError, TransferError
from bmfkit.fetch.endpoints import without_secrets
from bmfkit.fetch.offers import Check, OfferedFile
from bmfkit.files import sha256
from bmfkit.progress import Progress
from bmfkit.tables.unpacking import MAX_UNPACKED_BYTES

HEADERS = {"User-Agent": f"bmfkit/{__version__}", "Accept-Encoding": "identity"}
TIMEOUT = httpx.Timeout(30, connect=4)
ATTEMPTS = 4


class PassingFault(TransferError):
    """A failure that another attempt may not meet."""


with_retries = retry(
    retry=retry_if_exception_type(PassingFault),
    stop=stop_after_attempt(ATTEMPTS),
    wait=wait_exponential(0.25),
    reraise=True,
)


def web_file(url: str, check: Check, *, ends_with_newline: bool = False) -> OfferedFile:
    """Ask what is at the address, without downloading it."""
    headers = _headers(url)
    name = PurePosixPath(unquote(urlsplit(url).path)).name.lstrip(".") or "download.csv"
    stamp = " ".join(filter(None, (headers.get("last-modified"), headers.get("etag"))))
    fetch = partial(_download, url, check, headers, ends_with_newline)
    sized = f"{stamp} {headers.get('content-length', '')}".strip()
    return OfferedFile(name, without_secrets(url), sized if stamp else None, fetch, _modified(headers))


@contextmanager
def _request(method: str, url: str) -> Iterator[httpx.Response]:
    shown = without_secrets(url)
    try:
        with httpx.stream(method, url, headers=HEADERS, timeout=TIMEOUT, follow_redirects=True) as response:
            yield response
    except (
        httpx.ConnectError,
        httpx.ConnectTimeout,
        httpx.ProxyError,
        httpx.UnsupportedProtocol,
        httpx.InvalidURL,
    ) as error:
        raise TransferError(
            f"Cannot reach {shown} ({error}). Check the network, or give local files with --source."
        ) from error
    except httpx.HTTPError as error:
        raise PassingFault(f"The download of {shown} broke off ({error}). Try again.") from error


def _check_status(response: httpx.Response, url: str) -> None:
    status = response.status_code
    message = f"{without_secrets(url)} answered {status} {response.reason_phrase}."
    if status in (404, 410):
        raise NotFoundError(f"{message} Check the address.")
    if status != 200:
        raise (PassingFault if status >= 500 or status in (408, 429) else TransferError)(f"{message} Try again later.")


@with_retries
def _headers(url: str) -> httpx.Headers:
    with _request("HEAD", url) as response:
        if response.status_code not in (403, 405, 501):  # signed URLs and some servers allow only GET
            _check_status(response, url)
            return response.headers
    with _request("GET", url) as response:
        _check_status(response, url)
        return response.headers


def _modified(headers: httpx.Headers) -> str | None:
    try:
        return parsedate_to_datetime(headers.get("last-modified", "")).astimezone(dt.UTC).isoformat()
    except ValueError:
        return None


def _download(
    url: str, check: Check, announced: httpx.Headers, ends_with_newline: bool, target: Path, progress: Progress
) -> None:
    shown, unconfirmed = without_secrets(url), set[str]()
    size = int(announced.get("content-length") or 0) if "content-encoding" not in announced else 0

    @with_retries
    def attempt(report: Callable[[int], None]) -> None:
        last = b""
        with _request("GET", url) as response, target.open("wb") as file:
            _check_status(response, url)
            for last in response.iter_bytes():
                file.write(last)
                report(file.tell())
                if file.tell() > MAX_UNPACKED_BYTES:
                    raise DataError(f"{shown} is larger than the limit of {MAX_UNPACKED_BYTES >> 30} GiB.")
        try:
            check(target)
        except DataError as error:
            raise PassingFault(f"{shown} sent something other than the data, perhaps an error page: {error}") from error
        if _modified(response.headers) not in (None, _modified(announced)):
            raise TransferError(f"{shown} changed during the download, so a release is being posted. Try again later.")
        if target.stat().st_size < size or (ends_with_newline and not last.endswith(b"\n")):
            raise PassingFault(f"The download of {shown} stopped short, at {target.stat().st_size:,} bytes. Try again.")
        # Without a length or chunks, a dropped connection looks like the end. Only a second copy can tell.
        is_framed = size or "content-length" in response.headers or "transfer-encoding" in response.headers
        if not is_framed and (content := sha256(target)) not in unconfirmed:
            unconfirmed.add(content)
            raise PassingFault(f"{shown} gives no length, and no two downloads of it agreed. Try again.")

    with progress.task(target.name, size or None) as report:
        attempt(report)
