"""Objects in S3, through s3fs."""

import datetime as dt
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import aiohttp
import s3fs
from botocore import exceptions as boto
from botocore.parsers import ResponseParserError
from fsspec.asyn import sync
from fsspec.callbacks import Callback

from bmfkit.core.errors import DataError, TransferError
from bmfkit.core.progress import Progress
from bmfkit.download import retry
from bmfkit.download.retry import RetryPolicy, TransientError, UnreachableError
from bmfkit.download.source import Endpoints, FileCheck, SourceFile, check_complete

ABSENT = (FileNotFoundError, PermissionError)  # where listing is refused, a missing key answers 403
BROKEN_OFF = (boto.HTTPClientError, boto.IncompleteReadError, ResponseParserError, aiohttp.ClientError, TimeoutError)
PROXY_FAULTS = (boto.ProxyConnectionError, boto.InvalidProxiesConfigError, aiohttp.InvalidURL, UnicodeError)
NETWORK_ADVICE = "Check the network and any proxy setting, and run the command again."
PUBLIC_BUCKET_REGIONS = {"nccsdata": "us-east-1"}
CHUNK_BYTES = 1 << 18

T = TypeVar("T")


def connect(endpoints: Endpoints, *, anonymous: bool, reading: str | None = None) -> Any:
    """An anonymous connection never searches for credentials. `reading` is the bucket or URL to read, if any."""
    config: dict[str, Any] = {
        "connect_timeout": 3,  # the default takes a minute to admit that there is no network
        "read_timeout": 30,
        "retries": {"total_max_attempts": 1 if reading else 4, "mode": "standard"},  # Patience retries the reads
    }
    bucket = (reading or "").removeprefix("s3://").strip("/").partition("/")[0]
    if bucket in PUBLIC_BUCKET_REGIONS and not endpoints.s3_endpoint:
        # AWS's own settings describe the user's storage, and this bucket is not there.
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
    try:
        yield
    except boto.NoCredentialsError as error:
        raise TransferError(
            f"Cannot {action}: it needs AWS credentials. Set AWS_PROFILE or AWS_ACCESS_KEY_ID."
        ) from error
    except ABSENT as error:
        raise TransferError(
            f"Cannot {action}: refused ({error}). Check the bucket's name and your permissions."
        ) from error
    except (OSError, boto.BotoCoreError, boto.ClientError, *BROKEN_OFF) as error:
        if retry.caused_by(error, PROXY_FAULTS):  # these may quote the proxy's password
            problem = f"Cannot {action} through the proxy, which for S3 must be http://HOST:PORT."
            raise UnreachableError(problem, NETWORK_ADVICE) from None
        raise _fault(f"Cannot {action} ({error}).", error) from error


def _fault(problem: str, error: Exception) -> TransferError:
    if isinstance(error, boto.ConnectionError):
        return retry.connection_fault(problem, error, NETWORK_ADVICE)
    if isinstance(error.__cause__, boto.ClientError):  # s3fs turns a server's answer into an OSError
        answer = error.__cause__.response["ResponseMetadata"]
        if answer["HTTPStatusCode"] == 412:
            return TransferError(f"{problem} It changed during the download. Run the command again.")
        if retry.is_busy(answer["HTTPStatusCode"]):
            return retry.busy_fault(problem, answer["HTTPHeaders"])
    if isinstance(error, BROKEN_OFF):
        return TransientError(problem)
    return TransferError(f"{problem} Check your AWS settings, and run the command again.")


def with_retries(action: str, request: Callable[[], T], progress: Progress | None = None) -> T:
    """Make a request, and again after a passing fault."""
    return RetryPolicy(progress or Progress()).run(transferring(action)(request))


def head(filesystem: Any, url: str) -> dict[str, Any] | None:
    """The object's metadata, or None if it is missing or refused. Unlike s3fs's info(), this never lists."""
    bucket, key, _ = filesystem.split_path(url)
    try:
        return dict(filesystem.call_s3("head_object", Bucket=bucket, Key=key))
    except ABSENT:
        return None


def s3_file(filesystem: Any, url: str, check: FileCheck, *, progress: Progress | None = None) -> SourceFile | None:
    """Ask what is at the address, without downloading it. `progress` is told of any wait for the answer."""
    found = with_retries(f"reach {url}", partial(head, filesystem, url), progress)
    if found is None:
        return None
    stamp = f"{found.get('ETag')} {found['ContentLength']}"
    modified = found["LastModified"].astimezone(dt.UTC).isoformat() if "LastModified" in found else None
    return SourceFile(PurePosixPath(url).name, url, stamp, partial(_download, filesystem, url, check, found), modified)


def reporting_to(report: Callable[[int], None]) -> Any:
    return Callback(hooks={"progress": lambda size, value: report(value)})


def _download(
    filesystem: Any, url: str, check: FileCheck, found: dict[str, Any], target: Path, progress: Progress
) -> None:
    size = found["ContentLength"]
    with progress.task(target.name, size) as report, target.open("wb") as file:
        patience = RetryPolicy(progress, has_answered=True, tick=lambda: report(file.tell()))

        def attempt() -> None:
            if file.tell() == size:  # a range that starts at the end would be refused
                return
            with closing(_chunks(filesystem, url, found, start=file.tell())) as chunks:
                for chunk in chunks:
                    file.write(chunk)
                    patience.keep(file.tell())
                    report(file.tell())
            if file.tell() != size:
                fault = TransientError if file.tell() < size else TransferError
                raise fault(f"The download of {url} has {file.tell():,} of {size:,} bytes.")

        patience.run(attempt)
    try:
        check_complete(target)
        check(target)
    except DataError as error:
        raise TransferError(f"{url} is not the data: {error}") from error


def _chunks(filesystem: Any, url: str, found: dict[str, Any], start: int) -> Generator[bytes, None, None]:
    """The version that was found, from `start` on. s3fs's get_file would resume from whichever version is there."""
    bucket, key, _ = filesystem.split_path(url)
    conditions = {"IfMatch": found["ETag"]} if "ETag" in found else {}
    if start:
        conditions["Range"] = f"bytes={start}-"
    with transferring(f"download {url}"):
        answer = filesystem.call_s3("get_object", Bucket=bucket, Key=key, **conditions)
        try:
            # Not every store that speaks S3 honors the conditions.
            version = "ETag" if "ETag" in found else "LastModified"
            if answer.get(version) != found.get(version):
                raise TransferError(f"{url} changed during the download. Run the command again.")
            if start and not answer.get("ContentRange", "").startswith(f"bytes {start}-"):
                raise TransferError(f"The download of {url} broke off, and its server cannot resume. Try again.")
            while chunk := sync(filesystem.loop, answer["Body"].read, CHUNK_BYTES):
                yield chunk
        finally:
            sync(filesystem.loop, answer["Body"].__aexit__, None, None, None)  # aiobotocore 2 has no aclose
