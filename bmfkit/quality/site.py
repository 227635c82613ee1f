"""Keeping a workspace's folder of report pages, and its index, up to date with the stored reports and the run log."""

import datetime as dt
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bmfkit.core.errors import DataError, NotPostedError, warn
from bmfkit.core.files import PACKAGE_HASH, clear_temporary_files, delete_file, digest, write_text
from bmfkit.core.vintage import month_of, parse_vintage
from bmfkit.quality import pages
from bmfkit.quality.report import Check, Report
from bmfkit.workspace import catalog, documents, run_log, swap
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import EXCLUSIONS, MANIFEST, PAGE, REPORT, VintagePaths, Workspace

REPORT_NAME = re.compile(r"(?P<dataset>\w+?)_(?P<vintage>[0-9]{4}_[0-9]{2}(?:_nccs)?)_quality_report(_failed)?\.json")


@dataclass(frozen=True)
class _ReportSummary:
    """The part of a report that the index shows."""

    checks: list[Check] = field(default_factory=list)
    change: dict[str, Any] | None = None


@dataclass(frozen=True)
class Entry:
    """A line of the index: a built vintage, or a failed run, which has no manifest."""

    paths: VintagePaths
    manifest: Manifest | None
    report: Path
    page: Path
    summary: _ReportSummary
    previous: Manifest | None  # the vintage that the report compares with

    @property
    def verdict(self) -> str:
        return self.manifest.verdict if self.manifest else "failed"

    @property
    def order(self) -> tuple[str, str, bool]:
        """The key that sorts entries from oldest to newest. A failed rerun is newer than the build that was kept."""
        release = self.manifest.release if self.manifest else month_of(self.paths.vintage)
        return release, self.paths.vintage, self.manifest is None

    @property
    def change(self) -> pages.RowChange | None:
        if not (self.manifest and self.previous and self.summary.change):
            return None
        return pages.RowChange.of(self.summary.change, self.manifest.rows_by_area, self.previous)


@dataclass(frozen=True)
class DatasetStatus:
    """A dataset's card at the top of the index."""

    name: str
    entries: Sequence[Entry]  # newest first
    in_use: Entry | None  # the vintage that queries use by default
    last_failure: dict[str, Any] | None  # a record of the run log
    is_failing: bool  # whether `last_failure` is also the last run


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
        delete_file(paths.failed(name))


def refresh(workspace: Workspace) -> None:
    """Rewrite each page, and the index, if it is out of date."""
    with swap.locked(workspace):
        clear_temporary_files(workspace.folder_of(PAGE), "")
        entries = sorted(_entries(workspace), key=lambda entry: entry.order, reverse=True)
        runs = sorted(run_log.read_records(workspace), key=lambda run: run["started_at"])
        names = {entry.paths.dataset for entry in entries} | {run["dataset"] for run in runs}
        datasets = [_status(name, entries, runs) for name in sorted(names)]
        for dataset in datasets:
            for entry in dataset.entries:
                with suppress(FileNotFoundError, DataError):  # `verify` reports a lost report, and a run rebuilds it
                    _refresh_page(entry, dataset.entries)
        index = pages.index_page(datasets, entries, dt.date.today())
        if not workspace.report_index.exists() or workspace.report_index.read_text(encoding="utf-8") != index:
            write_text(workspace.report_index, index)


def refresh_or_warn(workspace: Workspace) -> None:
    """Refresh the site after a run. The vintage is safely stored by then, so a failure here does not fail the run."""
    try:
        refresh(workspace)
    except OSError as error:
        warn(f"The report site could not be updated ({error}). The next run will try again.")


def _entries(workspace: Workspace) -> Iterator[Entry]:
    built = {manifest.paths(workspace): manifest for manifest in catalog.manifests(workspace, None)}

    def entry(paths: VintagePaths, manifest: Manifest | None, report: Path, page: Path) -> Entry:
        summary = _read_summary(report)
        previous = built.get(paths.named(summary.change["previous"])) if summary.change else None
        return Entry(paths, manifest, report, page, summary, previous)

    for paths, manifest in built.items():
        yield entry(paths, manifest, workspace.root / manifest.outputs[REPORT].path, paths.output(PAGE))
    for paths in failures(workspace):
        path_of = failure_files(paths)
        yield entry(paths, None, path_of(REPORT), path_of(PAGE))


def _read_summary(report: Path) -> _ReportSummary:
    try:
        return documents.read(report, _ReportSummary, if_damaged="")
    except (FileNotFoundError, DataError):
        return _ReportSummary()


def _status(dataset: str, entries: Sequence[Entry], runs: Sequence[dict[str, Any]]) -> DatasetStatus:
    """Sum up one dataset, given the entries (newest first) and the runs (oldest first) of every dataset."""
    entries = [entry for entry in entries if entry.paths.dataset == dataset]
    manifests = [entry.manifest for entry in reversed(entries) if entry.manifest]
    in_use = None
    if manifests:
        default = catalog.default(manifests)
        in_use = next(entry for entry in entries if entry.manifest is default)

    runs = [run for run in runs if run["dataset"] == dataset and run["status"] != NotPostedError.log_status]
    failed = [run for run in runs if run["status"] in ("failed", "killed") or run["verdict"] == "failed"]
    if not failed:
        return DatasetStatus(dataset, entries, in_use, last_failure=None, is_failing=False)
    return DatasetStatus(dataset, entries, in_use, last_failure=failed[-1], is_failing=failed[-1] is runs[-1])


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
    previous_rows = entry.previous.rows_by_area if entry.previous else None

    stamp = f"<!-- {digest([PACKAGE_HASH, content, links, other_run_page, previous_rows])} -->"
    if entry.page.exists() and entry.page.read_bytes().rstrip().endswith(stamp.encode()):
        return
    page = pages.report_page(
        Report.read(entry.report),
        entry.manifest,
        previous=entry.previous,
        links=links,
        other_run_page=other_run_page,
        exclusions=exclusions.relative_to(entry.paths.workspace.root).as_posix(),
        month=entry.paths.named(month_of(entry.paths.vintage)),
    )
    write_text(entry.page, f"{page}\n{stamp}\n")


def _navigation(entry: Entry, entries: Sequence[Entry]) -> list[tuple[str, str]]:
    """Return the label and the target of the links to the previous built vintage, the index, and the next."""
    built = sorted((other.paths.vintage, other.page.name) for other in entries if other.manifest)
    earlier = [(f"← {vintage}", page) for vintage, page in built if vintage < entry.paths.vintage]
    later = [(f"{vintage} →", page) for vintage, page in built if vintage > entry.paths.vintage]
    return [*earlier[-1:], ("All reports", "index.html"), *later[:1]]
