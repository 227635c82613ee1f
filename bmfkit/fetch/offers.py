"""A source that has been found, but not yet fetched."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bmfkit.files import digest, sha256
from bmfkit.progress import Progress

NOT_FETCHED = "unknown"
#: Raises DataError unless a downloaded file starts like the data.
Check = Callable[[Path], object]


@dataclass(frozen=True)
class OfferedFile:
    name: str
    location: str  # a path, or a URL without secrets
    stamp: str | None  # changes whenever the content does; None if the source gives nothing to tell by
    fetch: Callable[[Path, Progress], object]
    modified: str | None = None  # when a server says that it last changed, in ISO form and UTC


@dataclass(frozen=True)
class Offer:
    vintage: str
    kind: str  # local, url, sample, or the name of a service, like irs
    files: Sequence[OfferedFile]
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


def local_file(path: Path) -> OfferedFile:
    return OfferedFile(path.name, str(path.resolve()), sha256(path), partial(_copy, path))


def _copy(path: Path, target: Path, progress: Progress) -> None:
    shutil.copyfile(path, target)
