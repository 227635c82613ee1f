"""Connecting to S3 through s3fs, and downloading objects."""

import asyncio
import datetime as dt
import ssl
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import aiohttp
import s3fs
import truststore
from aiobotocore.httpsession import AIOHTTPSession
from botocore import exceptions as boto
from botocore.parsers import ResponseParserError
from fsspec.asyn import sync
from fsspec.callbacks import Callback

from bmfkit.core.errors import DataError, TransferError
from bmfkit.core.progress import Progress
from bmfkit.download import retry
from bmfkit.download.retry import RetryPolicy, TransientError, UnreachableError
from bmfkit.download.source import Endpoints, FileCheck, SourceFile, check_complete, without_secrets

#: In a bucket that refuses listing, a missing key gives 403, so the two cases cannot be told apart.
MISSING_OR_REFUSED = (FileNotFoundError, PermissionError)
INTERRUPTED = (boto.HTTPClientError, boto.IncompleteReadError, ResponseParserError, aiohttp.ClientError, TimeoutError)
PROXY_ERRORS = (boto.ProxyConnectionError, boto.InvalidProxiesConfigError, aiohttp.InvalidURL, UnicodeError)
NETWORK_ADVICE = "Check the network and any proxy setting, and try again."
PUBLIC_BUCKET_REGIONS = {"nccsdata": "us-east-1"}
CHUNK_BYTES = 1 << 18

T = TypeVar("T")


class _Session(AIOHTTPSession):  # type: ignore[misc]
    """aiobotocore's HTTP client, with two things that it has no option for."""

    def _get_ssl_context(self) -> ssl.SSLContext:
        """Trust the system's certificate store. The caller adds botocore's own bundle, or AWS_CA_BUNDLE."""
        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    async def send(self, request: Any) -> Any:
        """Limit the whole wait for a listing or for an object's headers. An upload may rightly take longer."""
        limit = retry.STALL_SECONDS if request.method in ("GET", "HEAD") else None
        try:
            async with asyncio.timeout(limit) as deadline:
                return await super().send(request)
        except TimeoutError:
            if deadline.expired():
                raise retry.StalledError(f"reach {without_secrets(request.url)}") from None
            raise


def connect(endpoints: Endpoints, *, anonymous: bool, reading: str | None = None) -> Any:
    """Return an s3fs filesystem.

    Args:
        endpoints: Gives the address of the S3 service, if the user set one.
        anonymous: Send unsigned requests, and never search for credentials.
        reading: The bucket or URL to read from, or None for a connection that uploads.
    """
    # RetryPolicy retries reads, so botocore and s3fs try those only once. The two libraries do retry uploads.
    config: dict[str, Any] = {
        "connect_timeout": 3,  # with the default, it takes a minute to find that there is no network
        "read_timeout": 30,
        "http_session_cls": _Session,
        "retries": {"total_max_attempts": 1 if reading else 4, "mode": "standard"},
    }
    bucket = (reading or "").removeprefix("s3://").strip("/").partition("/")[0]
    if bucket in PUBLIC_BUCKET_REGIONS and not endpoints.s3_endpoint:
        # The user's AWS settings describe their own storage, which may be another service or region.
        config |= {
            "ignore_configured_endpoint_urls": True,
            "region_name": PUBLIC_BUCKET_REGIONS[bucket],
            "s3": {"use_accelerate_endpoint": False},
        }
    filesystem = s3fs.S3FileSystem(
        anon=anonymous,
        endpoint_url=endpoints.s3_endpoint,
        config_kwargs=config,
        use_listings_cache=False,
        skip_instance_cache=True,
    )
    filesystem.retries = 1 if reading else 2
    return filesystem


@contextmanager
def transferring(action: str) -> Iterator[None]:
    """Convert the errors of s3fs and botocore into a TransferError that starts "Cannot {action}"."""
    try:
        yield
    except boto.NoCredentialsError as error:
        raise TransferError(
            f"Cannot {action}: it needs AWS credentials. Set AWS_PROFILE or AWS_ACCESS_KEY_ID."
        ) from error
    except MISSING_OR_REFUSED as error:
        raise TransferError(
            f"Cannot {action}: access was denied ({error}). Check the bucket's name and your permissions."
        ) from error
    except (OSError, boto.BotoCoreError, boto.ClientError, *INTERRUPTED) as error:
        if retry.caused_by(error, PROXY_ERRORS):  # not chained, because it may quote the proxy's password
            problem = f"Cannot {action} through the proxy, which for S3 must be http://HOST:PORT."
            raise UnreachableError(problem, NETWORK_ADVICE) from None
        raise _classify_error(f"Cannot {action} ({error}).", error) from error


def _classify_error(problem: str, error: Exception) -> TransferError:
    """Return a TransientError if the request is worth retrying, and otherwise a plain TransferError."""
    if isinstance(error, boto.ConnectionError):
        return retry.connection_error(problem, error, NETWORK_ADVICE)
    if isinstance(error.__cause__, boto.ClientError):  # s3fs wraps the server's response in an OSError
        response = error.__cause__.response["ResponseMetadata"]
        if response["HTTPStatusCode"] == 412:
            return TransferError(f"{problem} The object changed during the download. Try again.")
        if retry.is_busy(response["HTTPStatusCode"]):
            return retry.busy_error(problem, response["HTTPHeaders"])
    if isinstance(error, INTERRUPTED):
        return TransientError(problem)
    return TransferError(f"{problem} Check your AWS settings, and try again.")


def with_retries(action: str, request: Callable[[], T], progress: Progress | None = None) -> T:
    """Make a request, and repeat it after a transient failure."""

    def attempt() -> T:
        with transferring(action):
            return request()

    return RetryPolicy(progress or Progress()).run(attempt)


def head(filesystem: Any, url: str) -> dict[str, Any] | None:
    """Return an object's metadata, or None if it is missing or refused. Unlike s3fs's info(), this never lists."""
    bucket, key, _ = filesystem.split_path(url)
    try:
        return dict(filesystem.call_s3("head_object", Bucket=bucket, Key=key))
    except MISSING_OR_REFUSED:
        return None


def s3_file(filesystem: Any, url: str, check: FileCheck, *, progress: Progress | None = None) -> SourceFile | None:
    """Look up an object without downloading it. Return None if the object is missing or refused.

    `check` is called on the file after it is downloaded. `progress` is told about any retries of the lookup.
    """
    metadata = with_retries(f"reach {url}", partial(head, filesystem, url), progress)
    if metadata is None:
        return None
    stamp = f"{metadata.get('ETag')} {metadata['ContentLength']}"
    modified = metadata["LastModified"].astimezone(dt.UTC).isoformat() if "LastModified" in metadata else None
    fetch = partial(_download, filesystem, url, check, metadata)
    return SourceFile(PurePosixPath(url).name, url, stamp, fetch, modified)


def reporting_to(report: Callable[[int], None]) -> Any:
    """Return an fsspec callback that passes the number of bytes transferred to `report`."""
    return Callback(hooks={"progress": lambda size, value: report(value)})


def _download(
    filesystem: Any, url: str, check: FileCheck, metadata: dict[str, Any], target: Path, progress: Progress
) -> None:
    size = metadata["ContentLength"]
    with progress.task(target.name, size) as report, target.open("wb") as file:
        retries = RetryPolicy(progress, has_answered=True, tick=lambda: report(file.tell()))

        def attempt() -> None:
            if file.tell() == size:  # a range that starts at the end would be refused
                return
            with closing(_chunks(filesystem, url, metadata, start=file.tell())) as chunks:
                for chunk in chunks:
                    file.write(chunk)
                    retries.record_progress(file.tell())
                    report(file.tell())
            problem = f"The download of {url} has {file.tell():,} of {size:,} bytes."
            if file.tell() < size:
                raise TransientError(problem)
            if file.tell() > size:
                raise TransferError(problem)

        retries.run(attempt)
    try:
        check_complete(target)
        check(target)
    except DataError as error:
        raise TransferError(f"{url} is not the expected data file: {error}") from error


def _chunks(filesystem: Any, url: str, metadata: dict[str, Any], start: int) -> Generator[bytes, None, None]:
    """Yield the bytes from `start` on, of the version of the object that `metadata` describes.

    s3fs's get_file is not used, because it would resume from a newer version and so splice two files together.
    """
    bucket, key, _ = filesystem.split_path(url)
    conditions = {"IfMatch": metadata["ETag"]} if "ETag" in metadata else {}
    if start:
        conditions["Range"] = f"bytes={start}-"
    with transferring(f"download {url}"):
        response = filesystem.call_s3("get_object", Bucket=bucket, Key=key, **conditions)
        stall_detector = retry.StallDetector(url)
        try:
            # Some S3-compatible services ignore the conditions, so check the response too.
            version = "ETag" if "ETag" in metadata else "LastModified"
            if response.get(version) != metadata.get(version):
                raise TransferError(f"{url} changed during the download. Try again.")
            if start and not response.get("ContentRange", "").startswith(f"bytes {start}-"):
                raise TransferError(
                    f"The download of {url} was interrupted, and the server cannot resume it. Try again."
                )
            while chunk := sync(filesystem.loop, response["Body"].read, CHUNK_BYTES):
                stall_detector.record(chunk)
                yield chunk
        finally:
            sync(filesystem.loop, response["Body"].__aexit__, None, None, None)  # aiobotocore 2 has no aclose
