"""The vintages that a workspace holds. Readers go by manifests, never by a glob of data files."""

import calendar
import datetime as dt
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from bmfkit.errors import DataError, NotFoundError, UsageError
from bmfkit.files import PathLike
from bmfkit.parquet import scan_file
from bmfkit.store.manifest import Manifest
from bmfkit.store.swap import finish_swaps
from bmfkit.store.workspace import SAMPLE_FOLDER, Workspace
from bmfkit.vintage import neighbours, parse_vintage, run_command


def manifests(workspace: Workspace) -> list[Manifest]:
    """Every vintage, oldest release first."""
    finish_swaps(workspace)
    found = [
        Manifest.read(path) for path in workspace.processed.glob("bmf_[0-9][0-9][0-9][0-9]_[0-9][0-9]_manifest.json")
    ]
    return sorted(found, key=lambda manifest: (manifest.release, manifest.vintage))


def find(workspace: Workspace, vintage: str) -> Manifest | None:
    finish_swaps(workspace)
    path = workspace.output(vintage, "manifest.json")
    return Manifest.read(path) if path.exists() else None


def built(workspace: Workspace) -> list[Manifest]:
    """Like `manifests`, but none is an error."""
    if found := manifests(workspace):
        return found
    message = (
        f"No vintage has been built in {workspace.root}. Run `bmfkit run`, or point --root (root=) at a workspace."
    )
    if manifests(Workspace(workspace.root / SAMPLE_FOLDER)):
        message += f" The made-up sample is under --root {workspace.root / SAMPLE_FOLDER}."
    raise NotFoundError(message)


def is_narrow(manifest: Manifest, others: Sequence[Manifest]) -> bool:
    """Whether it is a small part, such as one state, of what an earlier vintage covers."""
    earlier = others[: others.index(manifest)]
    return any(manifest.scope.is_small_part_of(other.scope) for other in earlier)


def newest(found: Sequence[Manifest]) -> Manifest:
    """The default vintage. A one-state month never hides a national one."""
    return next(manifest for manifest in reversed(found) if not is_narrow(manifest, found))


def choose(workspace: Workspace, vintage: str | None = None, as_of: str | dt.date | None = None) -> Manifest:
    """The named vintage, or the one in force on a date, or else the newest."""
    if vintage and as_of:
        raise UsageError("Give a vintage or as_of, not both.")
    if vintage and (manifest := find(workspace, parse_vintage(vintage))):
        return manifest
    found = built(workspace)
    if vintage:
        name = parse_vintage(vintage)
        raise NotFoundError(
            f"Vintage {name} has not been built. {neighbours(name, (other.vintage for other in found))} "
            f"To build it, run `{run_command(name)}`."
        )
    in_force = [manifest for manifest in found if not as_of or manifest.release_date <= _day(as_of).isoformat()]
    if not in_force:
        raise NotFoundError(
            f"No vintage was in force on {as_of}. The earliest, {found[0].vintage}, dates from {found[0].release_date}."
        )
    return newest(in_force)


def _day(as_of: str | dt.date) -> dt.date:
    """A month stands for its last day."""
    text = str(as_of).strip()
    try:
        if len(text) == len("2024-01"):
            first = dt.date.fromisoformat(f"{text}-01")
            return first.replace(day=calendar.monthrange(first.year, first.month)[1])
        return dt.datetime.fromisoformat(text).date()
    except ValueError:
        raise UsageError(f"as_of {as_of!r} is not a date. Write it like 2024-01-15.") from None


def scan_processed(workspace: Workspace, manifest: Manifest) -> pl.LazyFrame:
    return scan_file(processed_path(workspace, manifest))


def processed_path(workspace: Workspace, manifest: Manifest) -> Path:
    output = manifest.outputs["processed.parquet"]
    path = workspace.root / output.path
    if not path.exists() or path.stat().st_size != output.bytes:
        if (latest := find(workspace, manifest.vintage)) and latest != manifest:  # a run has just replaced it
            return processed_path(workspace, latest)
        raise DataError(f"{path} is missing or damaged. Rebuild it: `{run_command(manifest.vintage)}`.")
    return path


def vintages(root: PathLike | None = None) -> pl.DataFrame:
    """The vintages built in the workspace, oldest first. `is_default` marks the one that calls use unless told."""
    found = manifests(Workspace.at(root))
    default = newest(found) if found else None
    text = pl.String()
    schema = {
        "vintage": text, "release": text, "release_date": pl.Date(), "rows": pl.Int64(), "scope": text, "source": text,
        "verdict": text, "is_default": pl.Boolean(),
    }  # fmt: skip
    rows = [
        (m.vintage, m.release, _day(m.release_date), m.rows, str(m.scope), m.source["kind"], m.verdict, m is default)
        for m in found
    ]
    return pl.DataFrame(rows, schema, orient="row")
