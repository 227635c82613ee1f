"""How the workspace stands, without changing it or running any of its code."""

import datetime as dt
from collections.abc import Iterator

import polars as pl

from bmfkit.core.errors import BmfError, warn
from bmfkit.core.files import PathLike
from bmfkit.core.parquet import as_strings
from bmfkit.core.vintage import is_future, parse_vintage
from bmfkit.datasets.registry import DATASETS, datasets_named
from bmfkit.lookups import LookupSource
from bmfkit.pipeline.locate import latest_source
from bmfkit.pipeline.log import FAILURES, runs
from bmfkit.pipeline.options import RunOptions
from bmfkit.pipeline.plan import plan
from bmfkit.quality import site
from bmfkit.workspace import catalog, checkpoints
from bmfkit.workspace.checkpoints import MISSING, RAW
from bmfkit.workspace.paths import BMF, PARQUET, Workspace, dataset_option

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
    "dataset": pl.String,
}


def status(
    vintage: str | None = None,
    *,
    dataset: str = BMF,
    root: PathLike | None = None,
    lookups: LookupSource = None,
    checkpoint_dir: PathLike | None = None,
) -> pl.DataFrame:
    """Each checkpoint of a vintage as fresh, stale or missing, with the reason.

    Args:
        vintage: With None, the latest that has any.
        dataset: "bmf", "pub78" or "revocations".
        root: The workspace.
        lookups: Tables to use on top of the workspace's: a workbook, a folder of CSV files, or frames by name.
        checkpoint_dir: Where the checkpoints are, if not under the root.
    """
    workspace = Workspace.at(root)
    folder = workspace.checkpoints(checkpoint_dir)
    request = RunOptions.of(workspace, dataset_name=dataset, lookups=lookups, checkpoint_dir=folder)
    known = checkpoints.vintages_in(folder, dataset) or [each.vintage for each in catalog.manifests(workspace, dataset)]
    rows = []
    for name in [parse_vintage(vintage)] if vintage else known[-1:]:
        raw = request.store(name).find(RAW)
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

    Args:
        stage: Like "03_classification", with or without its number.
        vintage: With None, the latest that has checkpoints.
        root: The workspace.
        checkpoint_dir: Where the checkpoints are, if not under the root.
    """
    workspace = Workspace.at(root)
    folder = workspace.checkpoints(checkpoint_dir)
    request = RunOptions.of(workspace, lookups="bundled", checkpoint_dir=folder, stop_after=str(stage))
    store = request.store(parse_vintage(vintage) if vintage else checkpoints.default_vintage(workspace, folder))
    found = store.usable([name for name in (RAW, *request.stages) if name <= str(request.stop_after)])
    built = catalog.find(store.paths)
    if built and built.source.sha256 != found[0].label.fingerprint.input:
        warn(
            f"These checkpoints are of another source than the {built.vintage} that is built, such as a failed reissue."
        )
    return as_strings(checkpoints.combine_checkpoints(found).select()).collect()


def vintages(root: PathLike | None = None, *, dataset: str = BMF) -> pl.DataFrame:
    """The vintages built in the workspace, oldest first.

    `is_default` marks the one that calls use unless told, and `is_outdated` those that today's rules, lookups or
    transforms would give other values. `backfill(source="workspace")` brings them up to date.

    Args:
        root: The workspace.
        dataset: "bmf", "pub78", "revocations" or "all".
    """
    workspace = Workspace.at(root)
    return pl.DataFrame(
        [row for name in datasets_named(dataset) for row in _vintages(workspace, name)], VINTAGES, orient="row"
    )


def _vintages(workspace: Workspace, dataset: str) -> list[tuple[object, ...]]:
    if not (found := catalog.manifests(workspace, dataset)):
        return []
    default, request = catalog.default(found), None
    try:
        request = RunOptions.of(workspace, dataset_name=dataset)
    except BmfError as error:
        warn(f"Cannot tell which vintages are outdated. {error}")
    return [
        (
            *(each.vintage, each.release, catalog.parse_date(each.release_date), each.rows, str(each.scope)),
            *(each.source.kind, each.verdict, each is default, bool(request.outdates(each)) if request else None),
            dataset,
        )
        for each in found
    ]


def overdue(max_age: int, root: PathLike | None = None) -> list[str]:
    """What a monitor should complain of, in each dataset that has been run: an old vintage, or a failure since it.

    Args:
        max_age: The most days since the default vintage's release.
        root: The workspace.
    """
    workspace, log = Workspace.at(root), runs(root)
    problems = [problem for dataset in DATASETS for problem in _problems(workspace, dataset, max_age)]
    if not catalog.manifests(workspace):
        problems.append("No vintage has been built. Run `bmfkit run`.")
    for last in log.unique("dataset", keep="last", maintain_order=True).to_dicts():
        if last["status"] in FAILURES or last["verdict"] == "failed":
            run = "run" if last["dataset"] == BMF else f"run of {last['dataset']}"
            problems.append(f"The last {run}, at {last['started_at']:%Y-%m-%d %H:%M} UTC, failed. See `bmfkit log`.")
    return problems


def _problems(workspace: Workspace, dataset: str, max_age: int) -> Iterator[str]:
    if not (found := catalog.manifests(workspace, dataset)):
        return
    default, option = catalog.default(found), dataset_option(dataset)
    if (age := (dt.date.today() - catalog.parse_date(default.release_date)).days) > max_age:
        label = default.paths(workspace).label
        yield f"The default vintage, {label}, is {age} days old, over {max_age}. Run `bmfkit run{option}`."
    failed = {each.vintage for each in found if each.verdict != "passed"}
    failed |= {paths.vintage for paths in site.failures(workspace) if paths.dataset == dataset}
    for name in sorted(name for name in failed if name >= default.vintage):
        yield f"{workspace.paths(name, dataset).label} failed its checks. See {workspace.report_index}."
    for each in found:
        label = each.paths(workspace).label
        if not all((workspace.root / file.path).exists() for file in (each.outputs[PARQUET], *each.source.files)):
            yield f"A file of {label} is missing. See `bmfkit verify`."
        if is_future(each.vintage):
            yield f"{label} is in the future. Run `bmfkit remove {each.vintage}{option}`."
