"""Where data comes from: the addresses to look at, the files found there, and checking that a download is whole."""

import gzip
import os
import shutil
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bmfkit.core.errors import DataError
from bmfkit.core.files import delete_file, digest, replace_file, sha256
from bmfkit.core.progress import Progress
from bmfkit.formats.archive import CHUNK_BYTES, MAX_UNPACKED_BYTES, list_tables

#: Stands for the hash of a remote source until the source is fetched. It equals no real hash.
NOT_FETCHED = "unknown"
#: A function that raises DataError unless a downloaded file starts like the expected data.
FileCheck = Callable[[Path], object]


class _Default(str):
    """Marks a built-in address, which bmfkit.toml may override. It may not override an address that the user gave."""


def _from_environment(variable: str, default: str | None) -> Any:
    """Declare a field that defaults to an environment variable, or else to `default`."""

    def value() -> str | None:
        if given := os.environ.get(variable):
            return given
        return None if default is None else _Default(default)

    return field(default_factory=value)


@dataclass(frozen=True)
class Endpoints:
    """The addresses that bmfkit downloads from.

    An address that you leave out is taken from its environment variable, or else from `[endpoints]` in the workspace's
    bmfkit.toml, or else from the default. The variable is `BMFKIT_` plus the name in capitals, such as `BMFKIT_BUCKET`.

    Args:
        irs_url: The folder with the IRS's current BMF files. The default is `https://www.irs.gov/pub/irs-soi`.
        bucket: The S3 bucket with past months. The default is NCCS's public bucket, `nccsdata`.
        raw_prefix: The bucket's folder of monthly copies of the IRS files. The default is `raw/bmf`.
        legacy_prefix: The bucket's folder of legacy files, from 1989 to 2022. The default is `legacy/bmf`.
        s3_endpoint: The URL of an S3-compatible service. By default, `nccsdata` is read from AWS, and other buckets
            follow your AWS settings.
        lists_url: The folder with the IRS's Publication 78 and revocation lists. The default is `irs_url` if you set
            that, and otherwise `https://apps.irs.gov/pub/epostcard`.

    Example:
        Pass the result as `endpoints=` to `run` or `backfill`.

        >>> endpoints = bmfkit.Endpoints(bucket="our-mirror")
        >>> endpoints.bucket
        'our-mirror'
        >>> endpoints.raw_prefix
        'raw/bmf'
    """

    irs_url: str = _from_environment("BMFKIT_IRS_URL", "https://www.irs.gov/pub/irs-soi")
    bucket: str = _from_environment("BMFKIT_BUCKET", "nccsdata")
    raw_prefix: str = _from_environment("BMFKIT_RAW_PREFIX", "raw/bmf")
    legacy_prefix: str = _from_environment("BMFKIT_LEGACY_PREFIX", "legacy/bmf")
    s3_endpoint: str | None = _from_environment("BMFKIT_S3_ENDPOINT", None)
    lists_url: str = _from_environment("BMFKIT_LISTS_URL", "https://apps.irs.gov/pub/epostcard")

    def chosen(self) -> dict[str, str]:
        """Return the addresses that are not defaults, by name."""
        return {name: value for name, value in vars(self).items() if not isinstance(value, _Default | None)}

    def with_settings(self, settings: Mapping[str, str]) -> "Endpoints":
        """Return a copy in which the `[endpoints]` of bmfkit.toml replace the defaults."""
        addresses = {**settings, **self.chosen()}
        merged = replace(self, **addresses)
        if "irs_url" in addresses and "lists_url" not in addresses:  # a mirror of the IRS serves its lists too
            return replace(merged, lists_url=_Default(merged.irs_url))
        return merged


ENDPOINT_NAMES = [endpoint.name for endpoint in fields(Endpoints)]


@dataclass(frozen=True)
class SourceFile:
    """One local or remote file, and the way to fetch it."""

    name: str
    location: str  # a path, or a URL without secrets
    #: Changes whenever the content does: a local file's hash, or a server's ETag and the like. None if there is none.
    stamp: str | None
    fetch: Callable[[Path, Progress], object]  # writes the file to the given path
    modified: str | None = None  # the server's last-modified time, in ISO format and UTC


@dataclass(frozen=True)
class Source:
    """The files of one vintage."""

    vintage: str
    kind: str  # "local", "url", "sample", or the name of a service, such as "irs"
    files: Sequence[SourceFile]
    release_date: str | None = None

    @property
    def locations(self) -> list[str]:
        return [file.location for file in self.files]

    @property
    def local_paths(self) -> list[Path]:
        return [Path(location) for location in self.locations if "://" not in location]

    @property
    def stamps(self) -> list[str | None]:
        return [file.stamp for file in self.files]

    @property
    def modified(self) -> list[str | None]:
        return [file.modified for file in self.files]

    @property
    def sha256(self) -> str:
        """The hash of the content, or NOT_FETCHED for a remote source."""
        return combined_hash(self.stamps) if self.kind in ("local", "sample") else NOT_FETCHED


def combined_hash(hashes: Sequence[str | None]) -> str:
    """Return one hash for a list of files. For a single file, this is the file's own hash."""
    return str(hashes[0]) if len(hashes) == 1 else digest(hashes, length=64)


def local_file(path: Path) -> SourceFile:
    return SourceFile(path.name, str(path.resolve()), stamp=sha256(path), fetch=partial(_copy, path))


def _copy(path: Path, target: Path, progress: Progress) -> None:
    shutil.copyfile(path, target)


def without_secrets(location: str) -> str:
    """Remove a URL's password and its query, which may hold a token. Return a path unchanged."""
    if "://" not in location:
        return location
    parts = urlsplit(location)
    host = parts.netloc.rpartition("@")[2]
    return parts._replace(netloc=host, query="", fragment="").geturl()


class TooLargeError(DataError):
    """A download is over the size limit. Unlike other bad content, this is not retried."""


def check_size(name: str, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise TooLargeError(f"{name} is larger than the limit of {MAX_UNPACKED_BYTES >> 30} GiB.")


def check_complete(path: Path) -> None:
    """Raise DataError for a truncated gzip or zip file. Only its end shows that, so a header check cannot."""
    tables = list_tables(path)  # for a zip, this reads the directory at the end of the file
    if tables[0].kind == "gzip":
        for _ in _gunzip_chunks(path):
            pass


def gunzip(path: Path) -> None:
    """Replace a gzip file with its content. Raise DataError if the file is truncated."""
    packed = replace_file(path, path.with_name(f".{path.name}.packed"))
    try:
        with path.open("wb") as file:
            file.writelines(_gunzip_chunks(packed))
    finally:
        delete_file(packed)


def _gunzip_chunks(path: Path) -> Iterator[bytes]:
    try:
        with gzip.open(path) as file:
            while chunk := file.read(CHUNK_BYTES):
                check_size("The unpacked download", file.tell())
                yield chunk
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"The gzip stream is damaged or cut short ({error}).") from error
