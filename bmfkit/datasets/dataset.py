"""Sources that the user names: files, folders and URLs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bmfkit.core.errors import NotFoundError, UsageError
from bmfkit.core.progress import Progress
from bmfkit.core.vintage import vintage_in
from bmfkit.download.source import Endpoints, FileCheck, Source, SourceFile, local_file
from bmfkit.formats.archive import list_files
from bmfkit.formats.tables import ReadOptions
from bmfkit.quality.gate import Gate
from bmfkit.quality.measure import ProfileSpec
from bmfkit.quality.measurements import RawProfile, Reading
from bmfkit.quality.source_reader import Reader
from bmfkit.transforms.stages import Stage
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.raw_copies import RawCopy
from bmfkit.workspace.scope import Scope

# What a dataset declares. The runner knows nothing else about it.


@dataclass(frozen=True)
class SourceRequest:
    """A source, as the user asked for it."""

    month: str | None
    sources: Sequence[str]
    states: Sequence[str]
    endpoints: Endpoints
    progress: Progress
    hints: ReadOptions


@dataclass(frozen=True, kw_only=True)
class Dataset:
    name: str  # starts its files' names
    title: str
    find: Callable[[SourceRequest], Source]
    sample: Callable[[str | None], Source]
    reader: Callable[[Sequence[Path], ReadOptions], Reader]
    #: The reader's rule version for each layout. See `Stage`.
    reader_versions: Mapping[str, int]
    stages: Sequence[Stage]
    survey: ProfileSpec
    gates: Sequence[Gate]
    #: The bundled lookup tables that the reader uses.
    reader_tables: Sequence[str] = ()
    #: Whether a raw copy is of the states that were asked for.
    suits: Callable[[RawCopy, Sequence[str]], bool] = lambda copy, states: not states
    #: The release that a source holds, given its month, its kind, and those of its files that are at hand.
    release_of: Callable[[str, str, Sequence[Path]], str] = lambda month, kind, files: month
    scope_of: Callable[[RawCopy, Reading, RawProfile], Scope] = lambda *_: Scope.of({}, from_national_source=True)
    takes_own_stages: bool = False
    #: A vintage's folder in a bucket.
    folder_of: Callable[[Manifest], str] = lambda manifest: manifest.dataset


def given_source(wanted: SourceRequest, check: FileCheck) -> Source:
    files = [file for source in wanted.sources for file in _offered(source, wanted, check)]
    named = set(map(_month_of, files))
    if not wanted.month and (len(named) > 1 or not all(named)):
        raise UsageError("The source's name does not say which month it is. Give --year and --month.")
    kind = "url" if any("://" in source for source in wanted.sources) else "local"
    return Source(wanted.month or named.pop(), kind, files)


def _month_of(file: SourceFile) -> str:
    """The month is in the file's name or its folder's, or else in a web server's Last-Modified."""
    posted = file.modified if file.location.startswith("http") else None  # S3 has only the day of an upload
    return vintage_in(file.name) or vintage_in(Path(file.location).parent.name) or (posted or "")[:7]


def _offered(source: str, wanted: SourceRequest, check: FileCheck) -> list[SourceFile]:
    if source.startswith(("http://", "https://")):
        from bmfkit.download.http import web_file

        return [web_file(source, check, progress=wanted.progress)]
    if not source.startswith("s3://"):
        return [local_file(path) for path in list_files(source)]
    from bmfkit.download import s3

    is_public = source.startswith(f"s3://{wanted.endpoints.bucket}/")
    for anonymous in [True] if is_public else [True, False]:
        filesystem = s3.connect(wanted.endpoints, anonymous=anonymous, reading=source)
        if file := s3.s3_file(filesystem, source, check, progress=wanted.progress):
            return [file]
    raise NotFoundError(f"{source} is missing or refused. Give the key of one file.")
