"""Reading a published workspace through the user's cache.

The cache folder serves as the workspace's root, so name indexes and the unified table are kept there as usual. Each
query asks the server whether the index has changed, and a table is downloaded when a query first reads it.
"""

import datetime as dt
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from filelock import FileLock

from bmfkit.core.arguments import option
from bmfkit.core.errors import DataError, NotFoundError, TransferError, warn
from bmfkit.core.files import atomic, clear_temporary_files, delete_file, flush, replace_file, sha256, write_text
from bmfkit.core.progress import Progress, reporting
from bmfkit.core.threads import results_of
from bmfkit.core.wording import listed
from bmfkit.download.source import Endpoints, SourceFile
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import PARQUET, REPORT, PublishedRoot, Workspace
from bmfkit.workspace.published_index import INDEX, TABLES, Index, Issue, check_vintage, checked_manifest, is_known

#: If the index is in the cache, a server that has not answered after this long counts as offline.
SECONDS_TO_ANSWER = 6
#: After such a wait, the process uses the cache for this long before it asks again.
SECONDS_TO_STAY_OFFLINE = 60
INDEX_ATTEMPTS = 3

T = TypeVar("T")

_offline_until: dict[Path, float] = {}  # by cache folder


@dataclass(frozen=True)
class Listing:
    """The vintages of a published workspace, as one query sees them from start to end."""

    manifests: list[Manifest]  # oldest release first
    issues: dict[tuple[str, str], list[Issue]]  # by dataset and vintage
    is_offline: bool


def listing(workspace: Workspace) -> Listing:
    assert workspace.published
    return _read_listing(workspace, workspace.published)


@lru_cache(maxsize=8)  # Each `Workspace.at` makes a PublishedRoot that equals no other, so each query checks once.
def _read_listing(workspace: Workspace, published: PublishedRoot) -> Listing:
    is_online = _refresh_index(workspace, published)
    with FileLock(workspace.lock("index")):
        index = Index.decode((workspace.root / INDEX).read_bytes(), f"{published}/{INDEX}")
        _mark_failures(workspace, index)
        if not is_online:
            checked = dt.datetime.fromtimestamp(_stamp_path(workspace).stat().st_mtime)
            warn(
                f"Working offline: {published} is not responding. This result is from your cache, which was current "
                f"on {checked:%Y-%m-%d at %H:%M}. A newer vintage may have been published since."
            )
    entries = [entry for entry in index.vintages if is_known(entry.dataset)]
    return Listing(
        manifests=sorted(map(checked_manifest, entries), key=lambda manifest: manifest.order),
        issues={entry.key: entry.issues for entry in entries},
        is_offline=not is_online,
    )


def _stamp_path(workspace: Workspace) -> Path:
    """Return the file that holds the server's version of the cached index. Every check updates its date."""
    return workspace.root / "index.stamp"


def _refresh_index(workspace: Workspace, published: PublishedRoot) -> bool:
    """Bring the cached index up to date. Return False if there is a cached index and the server does not answer."""
    from bmfkit.download.retry import TransientError

    cached_stamp = _cached_stamp(workspace)
    is_cached = cached_stamp is not None
    if is_cached and time.monotonic() < _offline_until.get(workspace.root, 0):
        return False
    started = time.monotonic()
    attempts = 0
    while True:
        attempts += 1
        file = None
        try:
            file = _look_up(published, INDEX, SECONDS_TO_ANSWER if is_cached else math.inf)
            _store_index(workspace, file, cached_stamp)
            return True
        except (TransientError, TimeoutError) as error:  # neither a refusal nor an untrusted certificate is transient
            if not is_cached:
                problem = error.problem if isinstance(error, TransientError) else error
                raise TransferError(f"{problem} Your cache has nothing from {published}. Check the network.") from error
            if time.monotonic() - started > SECONDS_TO_ANSWER / 2:
                _offline_until[workspace.root] = time.monotonic() + SECONDS_TO_STAY_OFFLINE
            return False
        except NotFoundError as error:
            raise NotFoundError(
                f"{error} If bmfkit 0.2.0 published there, the publisher can add the index with "
                "`bmfkit backfill --source workspace --publish s3://...`."
            ) from error
        except TransferError:
            # A download that fails after a successful lookup means that a publisher has just replaced the index.
            if file is None or attempts == INDEX_ATTEMPTS:
                raise


def _cached_stamp(workspace: Workspace) -> str | None:
    """Return the stamp of the cached index, or None if the index is missing or damaged."""
    try:
        Index.decode((workspace.root / INDEX).read_bytes(), INDEX)
        return _stamp_path(workspace).read_text(encoding="utf-8")
    except (OSError, ValueError):
        return None


def _store_index(workspace: Workspace, file: SourceFile, cached_stamp: str | None) -> None:
    with FileLock(workspace.lock("index")):
        if file.stamp and file.stamp == cached_stamp:
            _stamp_path(workspace).touch()
            return
        with atomic(workspace.root / INDEX) as draft:
            file.fetch(draft, Progress())
            Index.decode(draft.read_bytes(), file.location)  # a login page must not replace a good index
        write_text(_stamp_path(workspace), file.stamp or "")


def _mark_failures(workspace: Workspace, index: Index) -> None:
    """Keep an empty report for each failed issue. `check` finds failures by their reports, as in any workspace."""
    reports = set()
    for issue in index.failed:
        with suppress(ValueError):
            check_vintage(issue.vintage)
            if is_known(issue.dataset):
                reports.add(workspace.paths(issue.vintage, issue.dataset).output(REPORT))
    existing = set(workspace.folder_of(REPORT).glob("*.json"))
    for report in reports - existing:
        write_text(report, "")
    for report in existing - reports:
        delete_file(report)


def _look_up(published: PublishedRoot, key: str, timeout: float = math.inf) -> SourceFile:
    """Ask the server about a file, without downloading it. Raise TimeoutError after `timeout` seconds."""
    url = published.url_of(key)
    if published.url.scheme != "s3":
        from bmfkit.download import http

        return _within(timeout, partial(http.web_file, url, _accept))

    from bmfkit.download import s3

    def look_up(*, anonymous: bool) -> SourceFile | None:
        return s3.s3_file(s3.connect(Endpoints(), anonymous=anonymous, reading=url), url, _accept)

    # A public bucket needs no credentials. A refusal shows that the server answers, so the login is not timed.
    file = _within(timeout, partial(look_up, anonymous=True)) or look_up(anonymous=False)
    if not file:
        raise NotFoundError(f"{url} is missing, or access was denied. Check the address and your AWS login.")
    return file


def _within(seconds: float, request: Callable[[], T]) -> T:
    """Make a request on a daemon thread, and stop waiting after this long. No client's timeout covers a DNS lookup."""
    answer: Future[T] = Future()
    deadline = time.monotonic() + seconds

    def ask() -> None:
        try:
            answer.set_result(request())
        except Exception as error:
            answer.set_exception(error)

    def check_deadline() -> None:
        if time.monotonic() > deadline:
            raise TimeoutError

    threading.Thread(target=ask, daemon=True).start()
    return results_of([answer], check_deadline)[0]


def _accept(path: Path) -> None:
    """Accept any download. The callers check the content, which another attempt would not change."""


def fetch_table(workspace: Workspace, manifest: Manifest) -> Path:
    """Return the path of a vintage's table in the cache. Download the table first if it is missing or has changed."""
    table = manifest.outputs[PARQUET]
    path = workspace.root / table.path
    verified = path.with_suffix(".verified")  # a table that is no newer than this file need not be hashed again
    if table.is_intact(workspace.root, verified):
        return path
    if listing(workspace).is_offline:
        raise TransferError(_not_in_cache(workspace, manifest))
    stem = manifest.paths(workspace).stem
    with FileLock(workspace.lock(stem)):
        if not table.is_intact(workspace.root, verified):  # another process may have downloaded it meanwhile
            clear_temporary_files(path.parent, path.name)
            _download_table(workspace, manifest)
            verified.touch()
        for other in files_of(workspace, stem):
            if other.stem != path.stem:
                with suppress(OSError):  # on Windows, another process may have the replaced build open
                    other.unlink()
    return path


def files_of(workspace: Workspace, stem: str) -> list[Path]:
    """List the cached files of every build of a vintage. `stem` may be a glob pattern."""
    return sorted((workspace.root / TABLES).glob(f"{stem}_{'?' * 16}.*"))


def _download_table(workspace: Workspace, manifest: Manifest) -> None:
    assert workspace.published
    table = manifest.outputs[PARQUET]
    path = workspace.root / table.path
    file = _look_up(workspace.published, table.path)
    path.parent.mkdir(exist_ok=True)
    # The draft has a folder of its own, because the progress bar shows its name.
    with reporting(True) as progress, TemporaryDirectory(".tmp", f".{path.name}.", path.parent) as folder:
        label = manifest.paths(workspace).label
        progress.say(f"Downloading {label} ({table.bytes / 1e6:,.1f} MB) from {workspace.published} to your cache.")
        draft = Path(folder) / path.name
        file.fetch(draft, progress)
        if sha256(draft) != table.sha256 or draft.stat().st_size != table.bytes:
            raise DataError(
                f"{file.location} does not match its manifest, so it was not used. If this happens again, "
                "ask the publisher to delete that file and to publish the month again."
            )
        flush(draft)
        replace_file(draft, path)


def _not_in_cache(workspace: Workspace, manifest: Manifest) -> str:
    message = (
        f"{workspace.published} is not responding, and your cache does not have {manifest.paths(workspace).label}."
    )
    cached = []
    for other in reversed(listing(workspace).manifests):
        if other.dataset == manifest.dataset and (workspace.root / other.outputs[PARQUET].path).exists():
            cached.append(other.vintage)
    if cached:
        message += f" It has {listed(cached, most=4)}, which you can choose with {option('vintage')}."
    return message
