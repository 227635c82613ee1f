"""Objects in S3, through s3fs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import s3fs
from aiohttp import ClientError as HttpError
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from fsspec.callbacks import Callback

from bmfkit.errors import DataError, TransferError
from bmfkit.fetch.endpoints import Endpoints
from bmfkit.fetch.offers import Check, OfferedFile
from bmfkit.progress import Progress

ABSENT = (FileNotFoundError, PermissionError)  # where listing is refused, a missing key answers 403


def connect(endpoints: Endpoints, *, anonymous: bool) -> Any:
    """An anonymous connection never searches for credentials."""
    # The defaults take a minute to admit that there is no network.
    config = {
        "connect_timeout": 3,
        "read_timeout": 30,
        "retries": {"total_max_attempts": 2 if anonymous else 4, "mode": "standard"},
    }
    filesystem = s3fs.S3FileSystem(
        anon=anonymous, endpoint_url=endpoints.s3_endpoint, config_kwargs=config, use_listings_cache=False,
        skip_instance_cache=True,
    )  # fmt: skip
    filesystem.retries = 2
    return filesystem


@contextmanager
def transferring(action: str) -> Iterator[None]:
    try:
        yield
    except NoCredentialsError as error:
        raise TransferError(
            f"Cannot {action}: it needs AWS credentials. Set AWS_PROFILE or AWS_ACCESS_KEY_ID."
        ) from error
    except ABSENT as error:
        raise TransferError(
            f"Cannot {action}: refused ({error}). Check the bucket's name and your permissions."
        ) from error
    except (OSError, BotoCoreError, ClientError, HttpError) as error:
        raise TransferError(f"Cannot {action} ({error}). Check the network, and run the command again.") from error


def head(filesystem: Any, url: str) -> dict[str, Any] | None:
    """The object's metadata, or None if it is missing or refused. Unlike s3fs's info(), this never lists."""
    bucket, key, _ = filesystem.split_path(url)
    try:
        return dict(filesystem.call_s3("head_object", Bucket=bucket, Key=key))
    except ABSENT:
        return None


def s3_file(filesystem: Any, url: str, check: Check) -> OfferedFile | None:
    with transferring(f"reach {url}"):
        found = head(filesystem, url)
    if found is None:
        return None
    size = found["ContentLength"]
    return OfferedFile(
        PurePosixPath(url).name, url, f"{found.get('ETag')} {size}", partial(_download, filesystem, url, check, size)
    )


def reporting_to(report: Callable[[int], None]) -> Any:
    return Callback(hooks={"progress": lambda size, value: report(value)})


def _download(filesystem: Any, url: str, check: Check, size: int, target: Path, progress: Progress) -> None:
    with progress.task(target.name, size) as report, transferring(f"download {url}"):
        filesystem.get_file(url, str(target), callback=reporting_to(report))
    if target.stat().st_size != size:
        raise TransferError(f"The download of {url} has {target.stat().st_size:,} of {size:,} bytes. Try again.")
    try:
        check(target)
    except DataError as error:
        raise TransferError(f"{url} is not the data: {error}") from error
