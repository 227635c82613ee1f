"""Compressed downloads. Only its end shows whether one is whole, and a reader of the header never gets that far."""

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
from bmfkit.core.files import digest, sha256
from bmfkit.core.progress import Progress
from bmfkit.formats.archive import CHUNK_BYTES, MAX_UNPACKED_BYTES, members

# The addresses of the IRS and of NCCS's bucket.


class _Default(str):
    """An address that nobody chose, so that a workspace's settings may."""


def _setting(variable: str, default: str | None) -> Any:
    return field(default_factory=lambda: os.environ.get(variable) or (default and _Default(default)))


@dataclass(frozen=True)
class Endpoints:
    """Where to fetch from. Each comes from the call, else the environment, else bmfkit.toml, else the default."""

    irs_url: str = _setting("BMFKIT_IRS_URL", "https://www.irs.gov/pub/irs-soi")
    bucket: str = _setting("BMFKIT_BUCKET", "nccsdata")
    raw_prefix: str = _setting("BMFKIT_RAW_PREFIX", "raw/bmf")
    legacy_prefix: str = _setting("BMFKIT_LEGACY_PREFIX", "legacy/bmf")
    s3_endpoint: str | None = _setting("BMFKIT_S3_ENDPOINT", None)
    lists_url: str = _setting("BMFKIT_LISTS_URL", "https://apps.irs.gov/pub/epostcard")

    def chosen(self) -> dict[str, str]:
        """Those that the call or the environment set."""
        return {name: value for name, value in vars(self).items() if not isinstance(value, _Default | None)}

    def over(self, settings: Mapping[str, str]) -> "Endpoints":
        merged = replace(self, **{**settings, **self.chosen()})
        if isinstance(merged.lists_url, _Default) and not isinstance(merged.irs_url, _Default):
            return replace(merged, lists_url=_Default(merged.irs_url))  # a mirror or a stand-in is for all of the IRS
        return merged


NAMES = [each.name for each in fields(Endpoints)]


def without_secrets(location: str) -> str:
    """A URL without its password and query, which may hold a token. Anything else is returned as it is."""
    if "://" not in location:
        return location
    parts = urlsplit(location)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


# A source that has been found, but not yet fetched.


NOT_FETCHED = "unknown"
#: Raises DataError unless a downloaded file starts like the data.
FileCheck = Callable[[Path], object]


@dataclass(frozen=True)
class SourceFile:
    name: str
    location: str  # a path, or a URL without secrets
    stamp: str | None  # changes whenever the content does; None if the source gives nothing to tell by
    fetch: Callable[[Path, Progress], object]
    modified: str | None = None  # when a server says that it last changed, in ISO form and UTC


@dataclass(frozen=True)
class Source:
    vintage: str
    kind: str  # local, url, sample, or the name of a service, like irs
    files: Sequence[SourceFile]
    release_date: str | None = None

    @property
    def locations(self) -> list[str]:
        return [file.location for file in self.files]

    @property
    def sha256(self) -> str:
        """Of the content. That of a remote source is unknown until it is fetched, and equals no real one."""
        return combined_hash(self.stamps) if self.kind in ("local", "sample") else NOT_FETCHED

    @property
    def modified(self) -> list[str | None]:
        return [file.modified for file in self.files]

    @property
    def local_paths(self) -> list[Path]:
        return [Path(location) for location in self.locations if "://" not in location]

    @property
    def stamps(self) -> list[str | None]:
        return [file.stamp for file in self.files]


def combined_hash(hashes: Sequence[str | None]) -> str:
    return str(hashes[0]) if len(hashes) == 1 else digest(hashes, length=64)


def local_file(path: Path) -> SourceFile:
    return SourceFile(path.name, str(path.resolve()), sha256(path), partial(_copy, path))


def _copy(path: Path, target: Path, progress: Progress) -> None:
    shutil.copyfile(path, target)


class TooLargeError(DataError):
    """Getting the file again would not help."""


def check_size(name: str, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise TooLargeError(f"{name} is larger than the limit of {MAX_UNPACKED_BYTES >> 30} GiB.")


def check_complete(path: Path) -> None:
    """Raise DataError for a cut gzip or zip file."""
    if members(path)[0].kind == "gzip":  # members() reads a zip's directory, which is at its end
        for _ in _gunzipped(path):
            pass


def gunzip(path: Path) -> None:
    """Replace a gzip file with its content. Raise DataError if it is cut."""
    packed = path.replace(path.with_name(f".{path.name}.packed"))
    try:
        with path.open("wb") as file:
            file.writelines(_gunzipped(packed))
    finally:
        packed.unlink()


def _gunzipped(path: Path) -> Iterator[bytes]:
    try:
        with gzip.open(path) as file:
            while chunk := file.read(CHUNK_BYTES):
                check_size("The unpacked download", file.tell())
                yield chunk
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"The gzip stream is damaged or cut short ({error}).") from error
