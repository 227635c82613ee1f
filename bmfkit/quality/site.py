"""Keeping a workspace's folder of report pages, and its index, up to date with the stored reports."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bmfkit.core.errors import DataError
from bmfkit.core.files import PACKAGE_HASH, clear_temporary_files, digest, write_text
from bmfkit.core.vintage import parse_vintage
from bmfkit.quality import pages
from bmfkit.quality.change_gates import sum_areas
from bmfkit.quality.report import Check, Report
from bmfkit.workspace import catalog, documents, swap
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import EXCLUSIONS, MANIFEST, PAGE, REPORT, VintagePaths, Workspace

REPORT_NAME = re.compile(r"(?P<dataset>\w+?)_(?P<vintage>[0-9]{4}_[0-9]{2}(?:_nccs)?)_quality_report(_failed)?\.json")


@dataclass(frozen=True)
class _ChecksOnly:
    """The part of a report that the index shows."""

    checks: list[Check]


@dataclass(frozen=True)
class Entry:
    """A line of the index: a built vintage, or a failed run, which has no manifest."""

    paths: VintagePaths
    manifest: Manifest | None
    report: Path
    page: Path
    checks: Sequence[Check]
    change: float | None = None  # in rows, as a share of the previous vintage's


def failures(workspace: Workspace) -> list[VintagePaths]:
    """Return the vintages whose last run failed its checks."""
    failed = set()
    for path in workspace.folder_of(REPORT).glob("*.json"):
        if name := REPORT_NAME.fullmatch(path.name):
            paths = workspace.paths(parse_vintage(name["vintage"]), name["dataset"])
            if failure_files(paths)(REPORT).exists():
                failed.add(paths)
    return sorted(failed, key=lambda paths: paths.stem)


def failure_files(paths: VintagePaths) -> Callable[[str], Path]:
    """Return the function that names a failed run's files. They never overwrite the files of a built vintage."""
    return paths.failed if paths.output(MANIFEST).exists() else paths.output


def clear_failure(paths: VintagePaths) -> None:
    """Delete the files that a failed rerun of a built vintage left."""
    for name in (PAGE, EXCLUSIONS, REPORT):
        paths.failed(name).unlink(missing_ok=True)


def refresh(workspace: Workspace, *, last_run_failed: bool = False) -> None:
    """Rewrite each page, and the index, if it is out of date."""
    with swap.locked(workspace):
        clear_temporary_files(workspace.folder_of(PAGE), "")
        entries = list(_entries(workspace))
        for entry in entries:
            same_dataset = [other for other in entries if other.paths.dataset == entry.paths.dataset]
            with suppress(FileNotFoundError, DataError):  # `verify` reports a lost report, and a run rebuilds it
                _refresh_page(entry, same_dataset)
        newest_first = sorted(entries, key=lambda entry: (entry.paths.vintage, not entry.manifest), reverse=True)
        manifests = [entry.manifest for entry in entries if entry.manifest]
        index = pages.index_page(newest_first, manifests, last_run_failed)
        if not workspace.report_index.exists() or workspace.report_index.read_text(encoding="utf-8") != index:
            write_text(workspace.report_index, index)


def _entries(workspace: Workspace) -> Iterator[Entry]:
    manifests = catalog.manifests(workspace, None)
    for position, manifest in enumerate(manifests):
        paths = manifest.paths(workspace)
        report = workspace.root / manifest.outputs[REPORT].path
        change = _change_in_rows(manifest, manifests[:position])
        yield Entry(paths, manifest, report, paths.output(PAGE), _read_checks(report), change)
    for paths in failures(workspace):
        path_of = failure_files(paths)
        yield Entry(paths, None, path_of(REPORT), path_of(PAGE), _read_checks(path_of(REPORT)))


def _read_checks(report: Path) -> list[Check]:
    try:
        return documents.read(report, _ChecksOnly, if_damaged="").checks
    except (FileNotFoundError, DataError):
        return []


def _change_in_rows(manifest: Manifest, earlier: Sequence[Manifest]) -> float | None:
    """Return the relative change since the nearest vintage that passed, in the states that both cover."""
    for other in reversed(earlier):
        if other.dataset == manifest.dataset and other.is_trusted:
            shared = manifest.scope.shared_with(other.scope)
            if before := sum_areas(other.rows_by_area, shared):
                return sum_areas(manifest.rows_by_area, shared) / before - 1
    return None


def _refresh_page(entry: Entry, entries: Sequence[Entry]) -> None:
    """Rewrite a report's page if needed. A page ends with a hash of its inputs, so most pages can be skipped."""
    links = _navigation(entry, entries)
    other_runs = (other.page.name for other in entries if other.paths == entry.paths and other is not entry)
    other_run_page = next(other_runs, None)
    if entry.manifest:
        content = entry.manifest.outputs[REPORT].sha256 + entry.manifest.built_at
        exclusions = entry.paths.output(EXCLUSIONS)
    else:
        content = entry.report.read_bytes().hex()
        exclusions = failure_files(entry.paths)(EXCLUSIONS)

    stamp = f"<!-- {digest([PACKAGE_HASH, content, links, other_run_page])} -->"
    if entry.page.exists() and entry.page.read_bytes().rstrip().endswith(stamp.encode()):
        return
    page = pages.report_page(
        Report.read(entry.report),
        entry.manifest,
        links=links,
        other_run_page=other_run_page,
        exclusions=exclusions.relative_to(entry.paths.workspace.root).as_posix(),
        dataset=entry.paths.dataset,
    )
    write_text(entry.page, f"{page}\n{stamp}\n")


def _navigation(entry: Entry, entries: Sequence[Entry]) -> list[tuple[str, str]]:
    """Return the label and the target of the links to the previous built vintage, the index, and the next."""
    built = sorted((other.paths.vintage, other.page.name) for other in entries if other.manifest)
    earlier = [(f"← {vintage}", page) for vintage, page in built if vintage < entry.paths.vintage]
    later = [(f"{vintage} →", page) for vintage, page in built if vintage > entry.paths.vintage]
    return [*earlier[-1:], ("All reports", "index.html"), *later[:1]]
