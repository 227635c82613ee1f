"""What a dataset declares, and how any dataset finds the files, folders and URLs that the user names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bmfkit.core.arguments import option
from bmfkit.core.errors import NotFoundError, NotPostedError, UsageError
from bmfkit.core.progress import Progress
from bmfkit.core.vintage import month_number, vintage_in
from bmfkit.download.source import Endpoints, FileCheck, Source, SourceFile, local_file
from bmfkit.formats.archive import list_files
from bmfkit.formats.tables import ReadOptions
from bmfkit.quality.gate import Gate
from bmfkit.quality.measure import ProfileSpec
from bmfkit.quality.measurements import RawProfile, Reading
from bmfkit.quality.source_reader import Reader
from bmfkit.transforms.stages import Stage
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import BMF, Workspace
from bmfkit.workspace.raw_copies import RawCopy
from bmfkit.workspace.scope import Scope


@dataclass(frozen=True)
class SourceRequest:
    """The source that the user asked for."""

    month: str | None
    sources: Sequence[str]  # paths, URLs, or the name of a service, like "irs"
    states: Sequence[str]
    endpoints: Endpoints
    progress: Progress
    read_options: ReadOptions


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """Everything that the runner knows about a dataset. To add a dataset, declare one and list it in registry.py."""

    #: The name that users type, which also starts the name of each of its files.
    name: str
    title: str
    #: Locates the requested source, without downloading it.
    find: Callable[[SourceRequest], Source]
    #: Returns the bundled made-up sample, labeled with the given month.
    sample: Callable[[str | None], Source]
    reader: Callable[[Sequence[Path], ReadOptions], Reader]
    #: The reader's rule version for each layout. See `Stage`.
    reader_versions: Mapping[str, int]
    stages: Sequence[Stage]
    #: What to measure for the gates and the report.
    profile_spec: ProfileSpec
    gates: Sequence[Gate]
    #: The bundled lookup tables that the reader uses.
    reader_tables: Sequence[str] = ()
    #: Returns whether a stored raw copy can serve a request for these states.
    copy_has_states: Callable[[RawCopy, Sequence[str]], bool] = lambda copy, states: not states
    #: Returns the IRS release that a source contains, given its month, its kind, and any of its files that are local.
    release_of: Callable[[str, str, Sequence[Path]], str] = lambda month, kind, files: month
    #: Returns the IRS's own release of the requested month, or None if the IRS has moved on. Only a dataset with a
    #: mirror needs this, because the mirror's copy of a month must give way to the IRS's.
    find_at_irs: Callable[[SourceRequest], Source | None] = lambda request: None
    #: Returns the part of the nation that a source covers.
    scope_of: Callable[[RawCopy, Reading, RawProfile], Scope] = lambda *_: Scope.of({}, from_national_source=True)
    #: Whether the user's own transforms run on this dataset.
    takes_own_stages: bool = False
    #: Returns the folder in a bucket that a vintage is published to.
    folder_of: Callable[[Manifest], str] = lambda manifest: manifest.dataset

    def may_supersede(self, copy: RawCopy, workspace: Workspace) -> bool:
        """Check whether a copy holds an earlier release than its name, and the IRS may still have the named one."""
        release = copy.release or self.release_of(copy.vintage, copy.kind, ())
        if release >= copy.vintage:
            return False
        return all(manifest.release <= copy.vintage for manifest in catalog.manifests(workspace, self.name))


def given_source(request: SourceRequest, check: FileCheck) -> Source:
    """Locate the files, folders and URLs that the user named. `check` is run on each file that is downloaded."""
    files = [file for location in request.sources for file in _files_at(location, request, check)]
    kind = "url" if any("://" in location for location in request.sources) else "local"
    if request.month:
        return Source(request.month, kind, files)
    months = {_month_of(file) for file in files}
    if len(months) > 1 or "" in months:
        raise UsageError(f"The source's name does not say which month it is. Give {year_and_month()}.")
    return Source(months.pop(), kind, files)


def refuse_if_not_posted(month: str | None, current: str, name: str) -> None:
    """Raise NotPostedError if the requested month is later than the IRS's current release."""
    if not month or month <= current:
        return
    advice = "Try again later: the IRS usually posts on the second Tuesday, but skips some months."
    if name == BMF and month.endswith("-01") and month_number(month) - month_number(current) == 1:
        advice = "The IRS usually skips January, so its next release will probably be February's."
    raise NotPostedError(
        f"The IRS has not posted {name} {month}, so nothing was built. Its current release is {current}. {advice}"
    )


def year_and_month() -> str:
    """Name the two arguments that choose a month, for a message."""
    return f"{option('year')} and {option('month')}"


def _month_of(file: SourceFile) -> str:
    """Return the month in a file's name, its folder's name, or a web server's Last-Modified. Return "" if none."""
    if month := vintage_in(file.name) or vintage_in(Path(file.location).parent.name):
        return month
    if file.modified and file.location.startswith("http"):  # the date in S3 is only that of the upload
        return file.modified[:7]
    return ""


def _files_at(location: str, request: SourceRequest, check: FileCheck) -> list[SourceFile]:
    # The download modules are slow to import, and a local source does not need them.
    if location.startswith(("http://", "https://")):
        from bmfkit.download.http import web_file

        return [web_file(location, check, progress=request.progress)]
    if not location.startswith("s3://"):
        return [local_file(path) for path in list_files(location)]
    from bmfkit.download import s3

    # Try without credentials first. NCCS's public bucket never needs them.
    is_public = location.startswith(f"s3://{request.endpoints.bucket}/")
    for anonymous in [True] if is_public else [True, False]:
        filesystem = s3.connect(request.endpoints, anonymous=anonymous, reading=location)
        if file := s3.s3_file(filesystem, location, check, progress=request.progress):
            return [file]
    raise NotFoundError(f"{location} is missing, or access was denied. The URL must name one file, not a folder.")
