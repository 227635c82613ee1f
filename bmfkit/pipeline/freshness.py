"""Whether the checkpoints, and the workspace as a whole, are up to date."""

import datetime as dt
from pathlib import Path

import polars as pl

from bmfkit.fetch.offers import hash_of_files
from bmfkit.files import PathLike
from bmfkit.lookups import LookupSource, load_lookups
from bmfkit.pipeline import checkpoints
from bmfkit.pipeline.fingerprints import CHECKPOINTS, Fingerprint
from bmfkit.pipeline.run_log import FAILURES, runs
from bmfkit.store import catalog, raw_copies
from bmfkit.store.workspace import Workspace
from bmfkit.vintage import parse_vintage

STATUS_SCHEMA = {"vintage": pl.String, "checkpoint": pl.String, "status": pl.String, "reason": pl.String}


def status(
    vintage: str | None = None,
    *,
    root: PathLike | None = None,
    lookups: LookupSource = None,
    checkpoint_dir: PathLike | None = None,
) -> pl.DataFrame:
    """Each checkpoint of a vintage, by default the latest with any, as fresh, stale or missing, with the reason."""
    workspace, tables = Workspace.at(root), load_lookups(lookups)
    folder = workspace.checkpoints(checkpoint_dir)
    known = checkpoints.checkpointed_vintages(folder) or [manifest.vintage for manifest in catalog.manifests(workspace)]
    rows = []
    for month in [parse_vintage(vintage)] if vintage else known[-1:]:
        found = {name: checkpoints.read(checkpoints.checkpoint_path(folder, month, name)) for name in CHECKPOINTS}
        inputs = [each.fingerprint.input for each in found.values() if not isinstance(each, str)]
        current = inputs and (latest_input(workspace, month, inputs[0]) or inputs[0])
        for name, each in found.items():
            reason = (
                each
                if isinstance(each, str)
                else each.fingerprint.changes_to(Fingerprint.of(name, str(current), tables))
            )
            is_there = checkpoints.checkpoint_path(folder, month, name).exists()
            rows.append(
                (
                    month,
                    name,
                    "missing" if not is_there else "stale" if reason else "fresh",
                    reason if is_there else None,
                )
            )
    return pl.DataFrame(rows, STATUS_SCHEMA, orient="row")


def latest_input(workspace: Workspace, vintage: str, used: str) -> str | None:
    """The hash that the input has now, given that it had the hash `used`. None if no copy is left to tell by."""
    captures = raw_copies.captures(workspace, vintage)
    places = [capture.locations for capture in captures if capture.sha256 == used]
    for capture in reversed(captures):
        if capture.locations in places:
            originals = [Path(location) for location in capture.locations if "://" not in location]
            for paths in (originals, capture.paths(workspace)):
                if paths and all(path.is_file() for path in paths) and (now := hash_of_files(paths)) != used:
                    return now
            return used
    return None


def overdue(max_age: int, root: PathLike | None = None) -> list[str]:
    """What a monitor should complain of: a newest release over `max_age` days old, or a last run that failed."""
    problems = []
    if found := catalog.manifests(Workspace.at(root)):
        newest = catalog.newest(found)
        age = (dt.date.today() - dt.date.fromisoformat(newest.release_date)).days
        if age > max_age:
            problems.append(
                f"The newest vintage, {newest.vintage}, is {age} days old, over {max_age}. Run `bmfkit run`."
            )
    else:
        problems.append("No vintage has been built. Run `bmfkit run`.")
    for last in runs(root).tail(1).to_dicts():
        if last["status"] in FAILURES or last["verdict"] == "failed":
            problems.append(f"The last run, at {last['started_at']:%Y-%m-%d %H:%M} UTC, failed. See `bmfkit log`.")
    return problems
