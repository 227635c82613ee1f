"""The folder of report pages, and its index. Each page is a view of a report, redrawn when it would differ."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bmfkit.core.code_hash import PACKAGE_HASH
from bmfkit.core.errors import DataError
from bmfkit.core.files import clear_temporary_files, digest, write_text
from bmfkit.core.vintage import parse_vintage
from bmfkit.quality import pages
from bmfkit.quality.change_gates import total
from bmfkit.quality.report import Check, Report
from bmfkit.workspace import catalog, documents, swap
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import EXCLUSIONS, MANIFEST, PAGE, REPORT, VintagePaths, Workspace

REPORT_NAME = re.compile(r"(\w+?)_([0-9]{4}_[0-9]{2}(?:_nccs)?)_quality_report(_failed)?\.json")


@dataclass(frozen=True)
class _Checks:
    """The part of a report that the index shows."""

    checks: list[Check]


@dataclass(frozen=True)
class Entry:
    """A line of the index: a vintage, or a run that failed to build one."""

    paths: VintagePaths
    manifest: Manifest | None
    report: Path
    page: Path
    checks: Sequence[Check]
    change: float | None = None


def failures(workspace: Workspace) -> list[VintagePaths]:
    """The vintages whose last attempt failed its checks."""
    found = (REPORT_NAME.fullmatch(path.name) for path in workspace.folder_of(REPORT).glob("*.json"))
    vintages = {workspace.paths(parse_vintage(name[2]), name[1]) for name in found if name}
    return sorted((paths for paths in vintages if failure_files(paths)(REPORT).exists()), key=lambda paths: paths.stem)


def failure_files(paths: VintagePaths) -> Callable[[str], Path]:
    """Where a failed run leaves each file. It never takes the place of a built vintage's."""
    return paths.failed if paths.output(MANIFEST).exists() else paths.output


def clear_failure(paths: VintagePaths) -> None:
    for name in (PAGE, EXCLUSIONS, REPORT):
        paths.failed(name).unlink(missing_ok=True)


def refresh(workspace: Workspace, *, last_run_failed: bool = False) -> None:
    with swap.locked(workspace):
        clear_temporary_files(workspace.folder_of(PAGE), "")
        entries = list(_entries(workspace))
        for entry in entries:
            with suppress(FileNotFoundError, DataError):  # `verify` names a lost report, and a run makes it again
                _draw(entry, [other for other in entries if other.paths.dataset == entry.paths.dataset])
        newest_first = sorted(entries, key=lambda entry: (entry.paths.vintage, not entry.manifest), reverse=True)
        built = [entry.manifest for entry in entries if entry.manifest]
        page = pages.index_page(newest_first, built, last_run_failed)
        if not workspace.report_index.exists() or workspace.report_index.read_text(encoding="utf-8") != page:
            write_text(workspace.report_index, page)


def _entries(workspace: Workspace) -> Iterator[Entry]:
    held = catalog.manifests(workspace, None)
    for position, manifest in enumerate(held):
        paths, report = manifest.paths(workspace), workspace.root / manifest.outputs[REPORT].path
        yield Entry(paths, manifest, report, paths.output(PAGE), _checks_in(report), _change(manifest, held[:position]))
    for paths in failures(workspace):
        place = failure_files(paths)
        yield Entry(paths, None, place(REPORT), place(PAGE), _checks_in(place(REPORT)))


def _checks_in(report: Path) -> list[Check]:
    with suppress(FileNotFoundError, DataError):
        return documents.read(report, _Checks, if_damaged="").checks
    return []


def _change(manifest: Manifest, earlier: Sequence[Manifest]) -> float | None:
    for other in reversed(earlier):
        if other.dataset == manifest.dataset and other.is_trusted:
            shared = manifest.scope.shared_with(other.scope)
            if before := total(other.rows_by_area, shared):
                return total(manifest.rows_by_area, shared) / before - 1
    return None


def _draw(entry: Entry, others: Sequence[Entry]) -> None:
    """A page ends with a hash of what it was drawn from, so that most need not be drawn again."""
    vintage = entry.paths.vintage
    built = sorted((other.paths.vintage, other.page.name) for other in others if other.manifest)
    links = [(f"← {name}", page) for name, page in built if name < vintage][-1:]
    links.append(("All reports", "index.html"))
    links += [(f"{name} →", page) for name, page in built if name > vintage][:1]
    twin = next((other.page.name for other in others if other.paths == entry.paths and other is not entry), None)
    exclusions = entry.paths.output if entry.manifest else failure_files(entry.paths)
    draw = partial(
        pages.report_page,
        manifest=entry.manifest,
        links=links,
        twin=twin,
        dataset=entry.paths.dataset,
        exclusions=exclusions(EXCLUSIONS).relative_to(entry.paths.workspace.root).as_posix(),
    )
    made_from = (
        (entry.manifest.outputs[REPORT].sha256, entry.manifest.built_at)
        if entry.manifest
        else entry.report.read_bytes().hex()
    )
    stamp = f"\n<!-- {digest([PACKAGE_HASH, made_from, links, twin])} -->\n"
    if not entry.page.exists() or not entry.page.read_bytes().rstrip().endswith(stamp.strip().encode()):
        write_text(entry.page, draw(Report.read(entry.report)) + stamp)
