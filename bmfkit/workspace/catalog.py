"""Listing a workspace's vintages, and choosing the one to use. Readers rely on manifests, never on data file names."""

import calendar
import datetime as dt
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from bmfkit.core.arguments import option
from bmfkit.core.errors import DataError, NotFoundError, UsageError, cite, warn
from bmfkit.core.files import flush, temporary_path
from bmfkit.core.parquet import scan_pinned
from bmfkit.core.vintage import NCCS_SUFFIX, is_future, month_number, nearest_vintages, parse_vintage
from bmfkit.core.wording import counted, listed
from bmfkit.workspace import cache, migrations, raw_copies, swap
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import (
    ANY_MONTH,
    BMF,
    MANIFEST,
    PARQUET,
    PUB78,
    REVOCATIONS,
    SAMPLE_FOLDER,
    VintagePaths,
    Workspace,
    dataset_option,
)

#: A vintage that covers more states is preferred to a newer one for this many months.
PREFER_WIDER_FOR_MONTHS = 6
#: The IRS skips January, so a release can be this old before the next one is due.
OLDEST_IN_DAYS = 75


# Listing


def manifests(workspace: Workspace, dataset: str | None = BMF) -> list[Manifest]:
    """List every vintage of a dataset, or with None of all datasets, oldest release first."""
    if workspace.published:
        return [manifest for manifest in cache.listing(workspace).manifests if dataset in (None, manifest.dataset)]
    found = {}
    blocked = swap.finish_all(workspace)
    for path in workspace.folder_of(MANIFEST).glob(f"{dataset or '[!.]*'}_{ANY_MONTH}_{MANIFEST}"):
        with suppress(FileNotFoundError):  # it has just been removed
            manifest = Manifest.read(path, workspace)
            found[manifest.paths(workspace)] = manifest
    for manifest in blocked:
        if dataset in (None, manifest.dataset):
            found[manifest.paths(workspace)] = manifest
    return sorted(found.values(), key=lambda manifest: manifest.order)


def built(workspace: Workspace, dataset: str | None = BMF) -> list[Manifest]:
    """Like `manifests`, but raise NotFoundError if there is none."""
    if found := manifests(workspace, dataset):
        return found
    raise NotFoundError(nothing_built(workspace, dataset))


def nothing_built(workspace: Workspace, dataset: str | None) -> str:
    """Return the message for a workspace that has no vintage."""
    subject = f"No vintage of {dataset}" if dataset in (PUB78, REVOCATIONS) else "No vintage"
    if workspace.published:
        return f"{subject} has been published to {workspace.published}."
    advice = f"Run `bmfkit run{dataset_option(dataset)}`, or point {option('root')} at a workspace."
    sample = workspace.root / SAMPLE_FOLDER
    if manifests(Workspace(sample)):
        advice += f" To use the made-up sample, give {option('root', str(sample))}."
    return f"{subject} has been built in {workspace.root}. {advice}"


def find(paths: VintagePaths) -> Manifest | None:
    """Return one vintage's manifest, if the vintage has been built."""
    if paths.workspace.published:
        published = manifests(paths.workspace, paths.dataset)
        return next((manifest for manifest in published if manifest.vintage == paths.vintage), None)
    for manifest in swap.finish_all(paths.workspace):
        if manifest.paths(paths.workspace) == paths:
            return manifest
    path = paths.output(MANIFEST)
    return Manifest.read(path, paths.workspace) if path.exists() else None


def named(workspace: Workspace, vintage: str, dataset: str = BMF) -> Manifest:
    """Like `find`, for a name that the user typed. Raise NotFoundError if the vintage has not been built."""
    name = parse_vintage(vintage)
    paths = workspace.paths(name, dataset)
    if manifest := find(paths):
        return manifest
    nearest = nearest_vintages(name, (other.vintage for other in built(workspace, dataset)))
    if workspace.published:
        raise NotFoundError(f"Vintage {paths.label} has not been published to {workspace.published}. {nearest}")
    raise NotFoundError(f"Vintage {paths.label} has not been built. {nearest} To build it, run `{paths.run_command}`.")


# Choosing. `default` is the one rule. The functions after it pick its candidates, and tell the user about its choice.


def trusted(found: Sequence[Manifest]) -> list[Manifest]:
    """Keep the vintages that passed their checks. If none passed, keep them all."""
    return [manifest for manifest in found if manifest.is_trusted] or list(found)


def recent(found: Sequence[Manifest]) -> list[Manifest]:
    """Keep the trusted vintages that are new enough to be preferred to the newest for covering more states."""
    candidates = trusted(found)
    earliest = month_number(candidates[-1].release) - PREFER_WIDER_FOR_MONTHS
    return [manifest for manifest in candidates if month_number(manifest.release) >= earliest]


def default(found: Sequence[Manifest], areas: Sequence[str] = ()) -> Manifest:
    """Choose the newest trusted vintage that covers these areas. With no areas, choose the widest recent one."""
    covering = [manifest for manifest in found if manifest.scope.covers(areas)]
    if areas and covering:
        return trusted(covering)[-1]
    return max(reversed(recent(found)), key=lambda manifest: len(manifest.scope.areas))


def in_force(workspace: Workspace, dataset: str, date: dt.date | None = None) -> Manifest | None:
    """Return a dataset's default vintage, today or on a date, without any warning. Return None if there is none."""
    found = _released_by(workspace, manifests(workspace, dataset), date)
    return default(found) if found else None


def select_vintage(
    workspace: Workspace,
    vintage: str | None = None,
    as_of: str | dt.date | None = None,
    areas: Sequence[str] = (),
    dataset: str = BMF,
) -> Manifest:
    """Choose the vintage for a query: the named one, or else the default, today or on a date."""
    if vintage and as_of:
        raise UsageError(f"Give {option('vintage')} or {option('as_of')}, not both.")
    if vintage:
        return answering(workspace, [named(workspace, vintage, dataset)])
    found = built(workspace, dataset)
    if not as_of:
        return answering(workspace, found, areas)

    date = parse_date(as_of)
    manifest = answering(workspace, _in_force_by(workspace, found, as_of), areas)
    age = (date - parse_date(manifest.release_date)).days
    if age > OLDEST_IN_DAYS:
        warn(
            f"On {date}, vintage {manifest.vintage} was {age:,} days old. "
            "This workspace may be missing a later release."
        )
    if age < 0:
        warn(
            f"Using the corrected version of {manifest.vintage}, which was reissued on {manifest.release_date}, "
            f"after {date}."
        )
    return manifest


def answering(workspace: Workspace, found: Sequence[Manifest], areas: Sequence[str] = ()) -> Manifest:
    """Choose the default of these vintages and cite it. Warn if it is not the newest, or if it failed its checks."""
    manifest = default(found, areas)
    newer = [f"{other.vintage} ({_drawback(other)})" for other in reversed(found) if other.release > manifest.release]
    if newer:
        warn(f"Using {manifest.vintage} ({manifest.scope}), not the newer {listed(newer, most=2)}.")
    if not manifest.is_trusted:
        advice = where_to_ask(workspace)
        warn(f"This result is from {manifest.paths(workspace).label}, which {_drawback(manifest)}. {advice}")
    if obstacle := swap.obstacle(manifest.paths(workspace)):
        warn(f"{obstacle} This result is from the new build.")
    cite(f"From {manifest.caption}.", manifest)
    return manifest


def where_to_ask(workspace: Workspace) -> str:
    """Say where to learn why a vintage failed its checks."""
    return "Ask its publisher why." if workspace.published else f"See {workspace.report_index}."


def history(workspace: Workspace, as_of: str | dt.date | None = None) -> list[Manifest]:
    """Choose the vintages for a query across months and cite them. Warn about any that failed its checks."""
    found = built(workspace)
    if as_of:
        found = _in_force_by(workspace, found, as_of)
    used = trusted(found)
    untrusted = [f"{manifest.vintage} ({_drawback(manifest)})" for manifest in found if not manifest.is_trusted]
    if untrusted:
        verb = "includes" if used == found else "excludes"
        warn(f"This result {verb} {listed(untrusted, most=4)}.")
    scopes = " or ".join(dict.fromkeys(str(manifest.scope) for manifest in used))
    cite(f"From {counted(len(used), 'vintage')}, {used[0].vintage} to {used[-1].vintage}, covering {scopes}.", *used)
    return used


def _in_force_by(workspace: Workspace, found: Sequence[Manifest], as_of: str | dt.date) -> list[Manifest]:
    """Like `_released_by`, for a date that the user typed. Raise NotFoundError if no vintage is that old."""
    if released := _released_by(workspace, found, parse_date(as_of)):
        return released
    raise NotFoundError(
        f"No vintage had been released by {as_of}. "
        f"The earliest, {found[0].vintage}, was released on {found[0].release_date}."
    )


def _released_by(workspace: Workspace, found: Sequence[Manifest], date: dt.date | None) -> list[Manifest]:
    """Keep the vintages that had been released by the date. A reissued vintage counts from its first issue."""
    if date is None:
        return list(found)
    day = date.isoformat()
    released = []
    for manifest in found:
        # Comparing the month first saves reading the receipts of later vintages.
        if manifest.release_date <= day or (manifest.release <= day and _first_issue(workspace, manifest) <= day):
            released.append(manifest)
    # An old list that was served again keeps its first date. Its own month is the less confusing name for it.
    return [manifest for manifest in released if manifest.release <= day] or released


def _first_issue(workspace: Workspace, manifest: Manifest) -> str:
    return raw_copies.first_issue_date(manifest, raw_copies.list_issues(workspace, manifest))


def _drawback(manifest: Manifest) -> str:
    if is_future(manifest.vintage):
        return "is dated in the future"
    return f"covers only {manifest.scope}" if manifest.is_trusted else "failed its checks"


def parse_date(as_of: str | dt.date) -> dt.date:
    """Read a date. A month, such as "2024-01", stands for its last day."""
    text = str(as_of).strip()
    try:
        if len(text) == len("2024-01"):
            first = dt.date.fromisoformat(f"{text}-01")
            return first.replace(day=calendar.monthrange(first.year, first.month)[1])
        return dt.datetime.fromisoformat(text).date()
    except ValueError:
        raise UsageError(f"{as_of!r} is not a date. Write it like 2024-01-15.") from None


# Reading


def scan_processed(workspace: Workspace, manifest: Manifest) -> pl.LazyFrame:
    """Scan a vintage's table. The frame keeps giving this build's rows even if a run replaces the file."""
    table = scan_pinned(processed_path(workspace, manifest))
    processed_path(workspace, manifest)  # raises if the file was replaced just before it was opened
    return migrations.upgrade_table(table, manifest.rules.versions)


def processed_path(workspace: Workspace, manifest: Manifest) -> Path:
    """Return the path of a vintage's parquet file, after checking that it has the size that the manifest records."""
    if workspace.published:
        return cache.fetch_table(workspace, manifest)
    output = manifest.outputs[PARQUET]
    path = workspace.root / output.path
    if path.is_file() and path.stat().st_size == output.bytes:
        return path
    if find(manifest.paths(workspace)) != manifest:
        raise DataError(f"{manifest.vintage} was rebuilt or removed while it was being read. Try again.")
    raise DataError(f"{path} is missing or damaged. Rebuild it: `{manifest.paths(workspace).rebuild_command}`.")


# Naming. NCCS labels each file one month later than the IRS release that it contains, so two releases can have the same
# name. The IRS's release of that month keeps the name, and NCCS's becomes "2026-04-nccs".


def place_of(month: VintagePaths, release: str) -> tuple[VintagePaths, Manifest | None]:
    """Return where a source that is named for this month belongs, and its manifest if that release is built."""
    current = find(month)
    holds_this_release = current is not None and current.release == release
    if release != month.vintage:
        second_name = month.named(month.vintage + NCCS_SUFFIX)
        under_second_name = find(second_name)
        if under_second_name or (current and not holds_this_release):
            return second_name, under_second_name
    return month, current if holds_this_release else None


def make_room(paths: VintagePaths, release: str) -> Manifest | None:
    """If another release has this name, copy it to its second name and return its old manifest.

    The files are copied and not moved, so that the other release is whole under one name or both at every moment.
    """
    workspace = paths.workspace
    current = find(paths)
    if not current or current.release == release:
        return None
    second_name = paths.named(paths.vintage + NCCS_SUFFIX)
    outputs = {}
    copies = {}
    for name, file in current.outputs.items():
        outputs[name] = replace(file, path=workspace.relative(second_name.output(name)))
        if (workspace.root / file.path).exists():
            copies[name] = shutil.copyfile(workspace.root / file.path, temporary_path(second_name.output(name)))
            flush(copies[name])
    swap.commit(workspace, replace(current, vintage=second_name.vintage, outputs=outputs), copies)
    warn(
        f"Renamed your existing {paths.vintage} to {second_name.vintage}, because it contains the IRS's release of "
        f"{current.release}."
    )
    return current
