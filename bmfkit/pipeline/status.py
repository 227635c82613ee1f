"""How the workspace stands, without changing it or running any of its code."""

import datetime as dt

import polars as pl

from bmfkit.errors import BmfError, warn
from bmfkit.files import PathLike
from bmfkit.lookups import LookupSource
from bmfkit.parquet import as_strings
from bmfkit.pipeline.locate import latest_source
from bmfkit.pipeline.log import FAILURES, runs
from bmfkit.pipeline.plan import plan
from bmfkit.pipeline.request import Request
from bmfkit.quality import site
from bmfkit.store import catalog, checkpoints
from bmfkit.store.checkpoints import MISSING, RAW
from bmfkit.store.workspace import BMF, PARQUET, Workspace
from bmfkit.vintage import is_future, parse_vintage

STATUS = dict.fromkeys(("vintage", "checkpoint", "status", "reason"), pl.String)
VINTAGES = {
    "vintage": pl.String,
    "release": pl.String,
    "release_date": pl.Date,
    "rows": pl.Int64,
    "scope": pl.String,
    "source": pl.String,
    "verdict": pl.String,
    "is_default": pl.Boolean,
    "is_outdated": pl.Boolean,
}


def status(
    vintage: str | None = None,
    *,
    root: PathLike | None = None,
    lookups: LookupSource = None,
    checkpoint_dir: PathLike | None = None,
) -> pl.DataFrame:
    """Each checkpoint of a vintage, by default the latest with any, as fresh, stale or missing, with the reason."""
    workspace = Workspace.at(root)
    folder = workspace.checkpoints(checkpoint_dir)
    request = Request.of(workspace, lookups=lookups, checkpoint_dir=folder)
    known = checkpoints.vintages_in(folder, BMF) or [manifest.vintage for manifest in catalog.manifests(workspace)]
    rows = []
    for name in [parse_vintage(vintage)] if vintage else known[-1:]:
        raw = request.shelf(name).find(RAW)
        source = latest_source(request, name) or (None if isinstance(raw, str) else raw.notes.capture)
        steps = plan(request, source).steps if source else ()
        reasons = dict.fromkeys([RAW, *request.stages], raw) | {step.checkpoint: step.reason for step in steps}
        for checkpoint, reason in reasons.items():
            state = "missing" if reason == MISSING else "stale" if reason else "fresh"
            rows.append((name, checkpoint, state, None if reason == MISSING else reason))
    return pl.DataFrame(rows, STATUS, orient="row")


def load_checkpoint(
    stage: str, vintage: str | None = None, *, root: PathLike | None = None, checkpoint_dir: PathLike | None = None
) -> pl.DataFrame:
    """The table as it stood after a stage: the raw columns, and those of every stage up to it.

    Pipe it into the next stage to debug by hand: `load_checkpoint("03_classification").pipe(transform_activity)`.
    """
    workspace = Workspace.at(root)
    folder = workspace.checkpoints(checkpoint_dir)
    request = Request.of(workspace, lookups="bundled", checkpoint_dir=folder, stop_after=str(stage))
    shelf = request.shelf(parse_vintage(vintage) if vintage else checkpoints.default_vintage(workspace, folder))
    found = shelf.usable([name for name in (RAW, *request.stages) if name <= str(request.stop_after)])
    return as_strings(checkpoints.side_by_side(found)).collect()


def vintages(root: PathLike | None = None) -> pl.DataFrame:
    """The vintages built in the workspace, oldest first.

    `is_default` marks the one that calls use unless told, and `is_outdated` those that today's rules, lookups or
    transforms would give other values. `backfill(source="workspace")` brings them up to date.
    """
    workspace = Workspace.at(root)
    found, request = catalog.manifests(workspace), None
    try:
        request = Request.of(workspace)
    except BmfError as error:
        warn(f"Cannot tell which vintages are outdated. {error}")
    default = catalog.default(found) if found else None
    rows = [
        (
            *(each.vintage, each.release, catalog.day(each.release_date), each.rows, str(each.scope)),
            *(each.source.kind, each.verdict, each is default, bool(request.outdates(each)) if request else None),
        )
        for each in found
    ]
    return pl.DataFrame(rows, VINTAGES, orient="row")


def overdue(max_age: int, root: PathLike | None = None) -> list[str]:
    """What a monitor should complain of: a default vintage over `max_age` days old, or a failure since it."""
    workspace, problems = Workspace.at(root), []
    if found := catalog.manifests(workspace):
        default = catalog.default(found)
        age = (dt.date.today() - catalog.day(default.release_date)).days
        if age > max_age:
            problems.append(
                f"The default vintage, {default.vintage}, is {age} days old, over {max_age}. Run `bmfkit run`."
            )
        failed = {each.vintage for each in found if each.verdict != "passed"} | {
            slot.vintage for slot in site.failures(workspace)
        }
        problems += [
            f"{name} failed its checks. See {workspace.report_index}."
            for name in sorted(failed)
            if name >= default.vintage
        ]
        problems += [
            f"A file of {each.vintage} is missing. See `bmfkit verify`."
            for each in found
            if not all((workspace.root / file.path).exists() for file in (each.outputs[PARQUET], *each.source.files))
        ]
        problems += [
            f"{each.vintage} is in the future. Run `bmfkit remove {each.vintage}`."
            for each in found
            if is_future(each.vintage)
        ]
    else:
        problems.append("No vintage has been built. Run `bmfkit run`.")
    for last in runs(root).tail(1).to_dicts():
        if last["status"] in FAILURES or last["verdict"] == "failed":
            problems.append(f"The last run, at {last['started_at']:%Y-%m-%d %H:%M} UTC, failed. See `bmfkit log`.")
    return problems
