"""A release is not its name. Of two that share one, the month's own takes it, and the other gets a second name."""

import calendar
import datetime as dt
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from bmfkit.core.errors import DataError, NotFoundError, UsageError, cite, warn
from bmfkit.core.files import flush, temporary_path
from bmfkit.core.parquet import scan_pinned
from bmfkit.core.vintage import SECOND_NAME, is_future, month_number, nearest_vintages, parse_vintage
from bmfkit.core.wording import counted, listed
from bmfkit.workspace import migrations, raw_copies, swap
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import (
    ANY_MONTH,
    BMF,
    MANIFEST,
    PARQUET,
    SAMPLE_FOLDER,
    VintagePaths,
    Workspace,
    dataset_option,
)

# The vintages that a workspace holds, and which of them answers. Readers go by manifests, never by a glob of data.


#: For how many months a wider vintage outranks a narrower, newer one.
WIDER_HOLDS_FOR = 6
#: The IRS skips January, so a release can be this old before the next is due.
OLDEST_IN_DAYS = 75


def manifests(workspace: Workspace, dataset: str | None = BMF) -> list[Manifest]:
    """Every vintage of a dataset, or with None of all, oldest release first."""
    found = {}
    stuck = swap.finish_all(workspace)
    for path in workspace.folder_of(MANIFEST).glob(f"{dataset or '[!.]*'}_{ANY_MONTH}_{MANIFEST}"):
        with suppress(FileNotFoundError):  # it has just been removed
            manifest = Manifest.read(path)
            found[manifest.paths(workspace)] = manifest
    found |= {manifest.paths(workspace): manifest for manifest in stuck if dataset in (None, manifest.dataset)}
    return sorted(found.values(), key=lambda manifest: manifest.order)


def find(paths: VintagePaths) -> Manifest | None:
    for manifest in swap.finish_all(paths.workspace):
        if manifest.paths(paths.workspace) == paths:
            return manifest
    path = paths.output(MANIFEST)
    return Manifest.read(path) if path.exists() else None


def built(workspace: Workspace, dataset: str | None = BMF) -> list[Manifest]:
    """Like `manifests`, but none is an error."""
    if found := manifests(workspace, dataset):
        return found
    raise NotFoundError(nothing_built(workspace, dataset))


def nothing_built(workspace: Workspace, dataset: str | None) -> str:
    advice = f"Run `bmfkit run{dataset_option(dataset)}`, or point --root (root=) at a workspace."
    if manifests(Workspace(workspace.root / SAMPLE_FOLDER)):
        advice += f" The made-up sample is under --root {workspace.root / SAMPLE_FOLDER}."
    return f"No vintage has been built in {workspace.root}. {advice}"


def trusted(found: Sequence[Manifest]) -> list[Manifest]:
    """Those that passed. Failed ones count only if there is no other."""
    return [manifest for manifest in found if manifest.is_trusted] or list(found)


def recent(found: Sequence[Manifest]) -> list[Manifest]:
    """The newest trusted vintage, and those that may outrank it by being wider."""
    candidates = trusted(found)
    earliest = month_number(candidates[-1].release) - WIDER_HOLDS_FOR
    return [manifest for manifest in candidates if month_number(manifest.release) >= earliest]


def default(found: Sequence[Manifest], areas: Sequence[str] = ()) -> Manifest:
    """The newest that passed and covers these areas. With none asked for, the widest of the last six months."""
    if areas and (covering := [manifest for manifest in found if manifest.scope.covers(areas)]):
        return trusted(covering)[-1]
    return max(reversed(recent(found)), key=lambda manifest: len(manifest.scope.areas))


def named(workspace: Workspace, vintage: str, dataset: str = BMF) -> Manifest:
    name = parse_vintage(vintage)
    paths = workspace.paths(name, dataset)
    if manifest := find(paths):
        return manifest
    others = nearest_vintages(name, (other.vintage for other in built(workspace, dataset)))
    raise NotFoundError(f"Vintage {paths.label} has not been built. {others} To build it, run `{paths.run_command}`.")


def select_vintage(
    workspace: Workspace, vintage: str | None = None, as_of: str | dt.date | None = None, areas: Sequence[str] = ()
) -> Manifest:
    """The vintage to answer from: the named one, or the default, today or on a date."""
    if vintage and as_of:
        raise UsageError("Give a vintage or as_of, not both.")
    if vintage:
        return answering(workspace, [named(workspace, vintage)])
    found = built(workspace)
    if candidates := released_by(workspace, found, parse_date(as_of) if as_of else None):
        manifest = answering(workspace, candidates, areas)
        if as_of and (age := (parse_date(as_of) - parse_date(manifest.release_date)).days) > OLDEST_IN_DAYS:
            warn(
                f"On {parse_date(as_of)}, vintage {manifest.vintage} was {age:,} days old. "
                "A later one may be missing here."
            )
        if as_of and parse_date(manifest.release_date) > parse_date(as_of):
            warn(
                f"This is {manifest.vintage} as it was reissued on {manifest.release_date}, after {parse_date(as_of)}."
            )
        return manifest
    raise NotFoundError(
        f"No vintage was in force on {as_of}. The earliest, {found[0].vintage}, dates from {found[0].release_date}."
    )


def released_by(workspace: Workspace, found: Sequence[Manifest], date: dt.date | None) -> list[Manifest]:
    """A vintage that has been reissued was in force from its first issue."""

    def first_issue(manifest: Manifest) -> str:
        copies = raw_copies.list_copies(manifest.paths(workspace))
        dates = [each.release_date for each in copies if each.has_passed and each.release == manifest.release]
        return min([manifest.release_date, *filter(None, dates)])

    last = date.isoformat() if date else "9"
    return [each for each in found if each.release_date <= last or (each.release <= last and first_issue(each) <= last)]


def in_force(workspace: Workspace, dataset: str, date: dt.date | None = None) -> Manifest | None:
    """A dataset's default vintage, today or on a date, if it has one. Nothing is said of it."""
    found = released_by(workspace, manifests(workspace, dataset), date)
    return default(found) if found else None


def answering(workspace: Workspace, found: Sequence[Manifest], areas: Sequence[str] = ()) -> Manifest:
    """The default of these, having said so if it passes over a newer one or is not to be trusted."""
    manifest = default(found, areas)
    if newer := [f"{other.vintage} ({_flaw(other)})" for other in reversed(found) if other.release > manifest.release]:
        warn(f"Using {manifest.vintage} ({manifest.scope}), not the newer {listed(newer, most=2)}.")
    if not manifest.is_trusted:
        warn(f"This answer is from {manifest.vintage}, which {_flaw(manifest)}. See {workspace.report_index}.")
    if obstacle := swap.obstacle(manifest.paths(workspace)):
        warn(f"{obstacle} This answer is from the new build.")
    cite(f"From {manifest.caption}.")
    return manifest


def history(workspace: Workspace) -> list[Manifest]:
    """The vintages that an answer across months may rest on. Warns of those that it leaves out, or cannot."""
    found = built(workspace)
    used = trusted(found)
    if flawed := [f"{manifest.vintage} ({_flaw(manifest)})" for manifest in found if not manifest.is_trusted]:
        warn(f"This answer {'rests on' if used == found else 'leaves out'} {listed(flawed, most=4)}.")
    scopes = " or ".join(dict.fromkeys(str(manifest.scope) for manifest in used))
    cite(f"From {counted(len(used), 'vintage')}, {used[0].vintage} to {used[-1].vintage}, covering {scopes}.")
    return used


def _flaw(manifest: Manifest) -> str:
    if is_future(manifest.vintage):
        return "is dated in the future"
    return f"covers only {manifest.scope}" if manifest.is_trusted else "failed its checks"


def parse_date(as_of: str | dt.date) -> dt.date:
    """A month stands for its last day."""
    text = str(as_of).strip()
    try:
        if len(text) == len("2024-01"):
            first = dt.date.fromisoformat(f"{text}-01")
            return first.replace(day=calendar.monthrange(first.year, first.month)[1])
        return dt.datetime.fromisoformat(text).date()
    except ValueError:
        raise UsageError(f"{as_of!r} is not a date. Write it like 2024-01-15.") from None


def scan_processed(workspace: Workspace, manifest: Manifest) -> pl.LazyFrame:
    """This build's rows, for as long as the frame is kept."""
    table = scan_pinned(processed_path(workspace, manifest))
    processed_path(workspace, manifest)  # in case it was replaced in between
    return migrations.upgrade_table(table, manifest.rules.versions)


def processed_path(workspace: Workspace, manifest: Manifest) -> Path:
    output = manifest.outputs[PARQUET]
    path = workspace.root / output.path
    if path.is_file() and path.stat().st_size == output.bytes:
        return path
    if find(manifest.paths(workspace)) != manifest:
        raise DataError(f"{manifest.vintage} was rebuilt or removed just now. Ask again.")
    raise DataError(f"{path} is missing or damaged. Rebuild it: `{manifest.paths(workspace).rebuild_command}`.")


def place_of(month: VintagePaths, release: str) -> tuple[VintagePaths, Manifest | None]:
    """Where a release that is named for this month belongs, and its vintage, if it has been built."""
    holder, second = find(month), month.named(month.vintage + SECOND_NAME)
    if release != month.vintage and ((aside := find(second)) or (holder and holder.release != release)):
        return second, aside
    return month, holder if holder and holder.release == release else None


def make_room(paths: VintagePaths, release: str) -> Manifest | None:
    """Copy any other release in the paths to its second name. It is whole under both until this one is swapped in."""
    holder, workspace = find(paths), paths.workspace
    if not holder or holder.release == release:
        return None
    second, drafts, files = paths.named(paths.vintage + SECOND_NAME), {}, {}
    for name, file in holder.outputs.items():
        files[name] = replace(file, path=second.output(name).relative_to(workspace.root).as_posix())
        if (workspace.root / file.path).exists():
            drafts[name] = shutil.copyfile(workspace.root / file.path, temporary_path(second.output(name)))
            flush(drafts[name])
    swap.commit(workspace, replace(holder, vintage=second.vintage, outputs=files), drafts)
    warn(f"The {paths.vintage} that was here holds the release of {holder.release}. It is now {second.vintage}.")
    return holder
