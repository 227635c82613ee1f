"""Reporting on a workspace: its vintages, checkpoints and runs. Nothing is changed, and no user's code is run."""

import datetime as dt
import json
from collections.abc import Iterator
from typing import Literal

import polars as pl

from bmfkit.core.errors import BmfError, NotFoundError, NotPostedError, TransferError, warn
from bmfkit.core.files import PathLike
from bmfkit.core.parquet import as_strings
from bmfkit.core.progress import Progress
from bmfkit.core.vintage import is_future, month_of, parse_vintage
from bmfkit.datasets.bmf.sources import nccs_months
from bmfkit.datasets.dataset import SourceRequest
from bmfkit.datasets.registry import DATASETS, datasets_named
from bmfkit.download.source import Endpoints
from bmfkit.formats.tables import ReadOptions
from bmfkit.lookups import LookupSource
from bmfkit.pipeline.options import RunContext, RunOptions
from bmfkit.pipeline.plan import current_source, make_plan
from bmfkit.quality import site
from bmfkit.workspace import catalog, checkpoints, migrations, run_log
from bmfkit.workspace.checkpoints import MISSING, RAW, UnusableCheckpoint
from bmfkit.workspace.paths import BMF, PARQUET, DatasetName, Workspace, dataset_option

STATUS_SCHEMA = dict.fromkeys(("vintage", "checkpoint", "status", "reason", "dataset"), pl.String)
VINTAGES_SCHEMA = {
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
PHASE_TYPE = pl.Struct(
    {
        "name": pl.String,
        "status": pl.String,
        "note": pl.String,
        "rows_read": pl.Int64,
        "rows_written": pl.Int64,
        "bytes": pl.Int64,
        "seconds": pl.Float64,
    }
)
RUNS_SCHEMA = pl.Schema(
    {
        "started_at": pl.String(),
        "vintage": pl.String(),
        "status": pl.String(),
        "verdict": pl.String(),
        "rows": pl.Int64(),
        "seconds": pl.Float64(),
        "error": pl.String(),
        "options": pl.String(),
        "source": pl.List(pl.String),
        "phases": pl.List(PHASE_TYPE),
        "dataset": pl.String(),
    }
)


def status(
    vintage: str | None = None,
    *,
    dataset: DatasetName | Literal["all"] = BMF,
    root: PathLike | None = None,
    lookups: LookupSource = None,
    checkpoint_dir: PathLike | None = None,
) -> pl.DataFrame:
    """List a vintage's checkpoints as fresh, stale or missing.

    Args:
        vintage: By default, the latest that has checkpoints.
        dataset: The dataset whose checkpoints to list, or "all".
        root: The workspace.
        lookups: Tables to use on top of the workspace's: a workbook, a folder of CSV files, or frames by name.
        checkpoint_dir: Where the checkpoints are, if not under the root.

    Returns:
        A row for each `checkpoint`, with its `status`, the `reason` why it is stale, and its `dataset`.

    Raises:
        UsageError: The vintage, the dataset or the settings are wrong.

    Example:
        >>> bmfkit.status("2026-04").select("checkpoint", "status").row(1)
        ('02_identity', 'fresh')
    """
    if Workspace.at(root).published:
        return pl.DataFrame(schema=STATUS_SCHEMA)  # checkpoints are not published
    options = RunOptions(root=root, lookups=lookups, checkpoint_dir=checkpoint_dir)
    rows: list[tuple[str, str, str, str | None, str]] = []
    for name in datasets_named(dataset):
        context = RunContext.of(options, name)
        month = parse_vintage(vintage) if vintage else _latest_vintage(context)
        if not month:
            continue
        for checkpoint, reason in _reasons_to_recompute(context, month).items():
            if reason == MISSING:
                rows.append((month, checkpoint, "missing", None, name))
            else:
                rows.append((month, checkpoint, "stale" if reason else "fresh", reason, name))
    return pl.DataFrame(rows, STATUS_SCHEMA, orient="row")


def _latest_vintage(context: RunContext) -> str | None:
    """Return the latest vintage that has checkpoints, or else the latest that is built."""
    folder = context.workspace.checkpoints(context.options.checkpoint_dir)
    known = checkpoints.vintages_in(folder, context.dataset_name)
    known = known or [manifest.vintage for manifest in catalog.manifests(context.workspace, context.dataset_name)]
    return known[-1] if known else None


def _reasons_to_recompute(context: RunContext, vintage: str) -> dict[str, str | None]:
    source = current_source(context, vintage)
    if source is None:
        try:
            source = context.checkpoint_store(vintage).open(RAW).read_summary.capture
        except UnusableCheckpoint as error:
            return dict.fromkeys(context.planned_checkpoints, error.reason)
    return {name: plan.reason for name, plan in make_plan(context, source).checkpoints.items()}


def load_checkpoint(
    stage: str, vintage: str | None = None, *, root: PathLike | None = None, checkpoint_dir: PathLike | None = None
) -> pl.DataFrame:
    """Load the table as it was after a stage, to debug the next stage by hand.

    Args:
        stage: A stage like "03_classification", with or without its number.
        vintage: By default, the latest that has checkpoints.
        root: The workspace.
        checkpoint_dir: Where the checkpoints are, if not under the root.

    Returns:
        The raw columns, and the columns of every stage up to and including this one.

    Raises:
        NotFoundError: A checkpoint is missing.
        DataError: A checkpoint is damaged, or the checkpoints were made from different inputs.
        UsageError: There is no such stage.

    Example:
        >>> before = bmfkit.load_checkpoint("classification")
        >>> after = before.pipe(bmfkit.transforms.transform_activity)
        >>> "ntee_code_clean" in before.columns, "ntee_code_clean" in after.columns
        (False, True)
    """
    options = RunOptions(root=root, lookups="bundled", checkpoint_dir=checkpoint_dir, stop_after=str(stage))
    context = RunContext.of(options)
    if not vintage:
        vintage = checkpoints.default_vintage(context.workspace, context.workspace.checkpoints(checkpoint_dir))
    store = context.checkpoint_store(parse_vintage(vintage))
    found = store.require(context.planned_checkpoints)
    built = catalog.find(store.paths)
    if built and built.source.sha256 != found[0].fingerprint.input:
        warn(
            f"These checkpoints come from a different source than the built {built.vintage} vintage, such as a "
            "corrected file that failed its checks."
        )
    stages = (name.partition("_")[2] for name in context.planned_checkpoints)
    versions = {stage: checkpoint.metadata.version for stage, checkpoint in zip(stages, found, strict=True)}
    table = as_strings(checkpoints.combine_checkpoints(found).select())
    return migrations.upgrade_table(table, versions).collect()


def vintages(root: PathLike | None = None, *, dataset: DatasetName | Literal["all"] = BMF) -> pl.DataFrame:
    """List the vintages that the workspace has built, oldest first.

    Args:
        root: The workspace.
        dataset: The dataset to list, or "all".

    Returns:
        A row for each vintage. `is_default` marks the one that calls use unless you name another. `is_outdated` marks
        those to which today's rules, lookups or transforms would give other values; `backfill(source="workspace")`
        rebuilds them.

    Raises:
        UsageError: There is no such dataset.

    Example:
        >>> bmfkit.vintages().select("vintage", "verdict", "is_default").rows()
        [('2026-03', 'passed', False), ('2026-04', 'passed', True)]
    """
    workspace = Workspace.at(root)
    rows = [row for name in datasets_named(dataset) for row in _vintage_rows(workspace, name)]
    return pl.DataFrame(rows, VINTAGES_SCHEMA)


def _vintage_rows(workspace: Workspace, dataset: str) -> Iterator[dict[str, object]]:
    manifests = catalog.manifests(workspace, dataset)
    if not manifests:
        return
    default = catalog.default(manifests)
    context = None
    if not workspace.published:  # a reader has none of the publisher's settings
        try:
            context = RunContext.of(RunOptions(root=workspace.root), dataset)
        except BmfError as error:
            warn(f"Cannot tell which vintages are outdated. {error}")
    for manifest in manifests:
        yield {
            "vintage": manifest.vintage,
            "release": manifest.release,
            "release_date": catalog.parse_date(manifest.release_date),
            "rows": manifest.rows,
            "scope": str(manifest.scope),
            "source": manifest.source.kind,
            "verdict": manifest.verdict,
            "is_default": manifest is default,
            "is_outdated": bool(context.why_outdated(manifest)) if context else None,
            "dataset": dataset,
        }


def remote_vintages(
    root: PathLike | None = None, endpoints: Endpoints | None = None, *, dataset: DatasetName = BMF
) -> pl.DataFrame:
    """List the months that can be downloaded, and whether the workspace has built them.

    This asks the IRS and, for the BMF, NCCS's bucket, but downloads no data. If only one of them can be reached, it
    lists that one's months and gives a warning.

    Args:
        root: The workspace folder.
        endpoints: Other addresses for the IRS and for NCCS's bucket.
        dataset: The dataset to list. The IRS has only its current release of each.

    Returns:
        A row for each month at each source, oldest first, with the columns `vintage`, `source` ("irs" or "nccs") and
        `is_built`.

    Raises:
        TransferError: Neither source can be reached.
        NotFoundError: The IRS's files are not at their address, and the bucket cannot be reached either.

    Example:
        >>> remote = bmfkit.remote_vintages()  # doctest: +SKIP
        >>> remote.filter(~pl.col("is_built"))  # doctest: +SKIP

        To list the months that the workspace already has, without using the network:

        >>> sorted(bmfkit.vintages()["vintage"])
        ['2026-03', '2026-04']
    """
    context = RunContext.of(RunOptions(root=root, endpoints=endpoints, lookups="bundled"), dataset)
    services = ("irs", "nccs") if dataset == BMF else ("irs",)
    offered: list[tuple[str, str]] = []
    failures = []
    for service in services:
        try:
            offered += [(month, service) for month in _months_at(service, context)]
        except (TransferError, NotFoundError) as error:
            failures.append(error)
    if len(failures) == len(services):
        raise failures[0]
    for failure in failures:
        warn(f"The list is incomplete. {failure}")
    manifests = catalog.manifests(context.workspace, dataset)
    built = {(month_of(manifest.vintage), manifest.release) for manifest in manifests}
    rows = []
    for month, service in sorted(offered):
        release = context.dataset.release_of(month, service, ())
        rows.append((month, service, (month, release) in built))
    return pl.DataFrame(rows, {"vintage": pl.String, "source": pl.String, "is_built": pl.Boolean}, orient="row")


def _months_at(service: str, context: RunContext) -> list[str]:
    if service == "nccs":
        return nccs_months(context.endpoints)
    request = SourceRequest(None, ["irs"], [], context.endpoints, Progress(), ReadOptions())
    return [context.dataset.find(request).vintage]


def runs(root: PathLike | None = None) -> pl.DataFrame:
    """List every run, oldest first.

    Args:
        root: The workspace.

    Returns:
        A row for each run. `status` is built, unchanged, stopped, not posted, failed or killed. `options` is JSON text,
        and `phases` has the timing of each phase.

    Raises:
        OSError: The log cannot be read.

    Example:
        >>> bmfkit.runs().select("dataset", "vintage", "status").row(0)
        ('bmf', '2026-04', 'built')
    """
    rows = []
    for record in run_log.read_records(Workspace.at(root)):
        rows.append({name: record[name] for name in RUNS_SCHEMA} | {"options": json.dumps(record["options"])})
    started_at = pl.col("started_at").str.to_datetime("%+", time_zone="UTC")
    return (
        pl.DataFrame(rows, RUNS_SCHEMA, strict=False).with_columns(started_at).sort("started_at", maintain_order=True)
    )


def overdue(max_age: int, root: PathLike | None = None) -> list[str]:
    """List what a monitor should alert on, in each dataset that has been run: an old vintage, or a failure.

    Args:
        max_age: The most days that may have passed since the default vintage was released.
        root: The workspace.

    Returns:
        A sentence for each problem. The list is empty if all is well.

    Raises:
        DataError: A manifest is damaged.

    Example:
        >>> bmfkit.overdue(max_age=10_000)
        []
    """
    workspace = Workspace.at(root)
    problems = [problem for dataset in DATASETS for problem in _problems(workspace, dataset, max_age)]
    if not catalog.manifests(workspace):
        problems.append("No vintage has been built. Run `bmfkit run`.")
    # Ignore runs made before the IRS posted the month: they are not failures, and do not clear an earlier failure.
    attempts = runs(root).filter(pl.col("status") != NotPostedError.log_status)
    for last in attempts.unique("dataset", keep="last", maintain_order=True).to_dicts():
        if last["status"] in ("failed", "killed") or last["verdict"] == "failed":
            run = "run" if last["dataset"] == BMF else f"run of {last['dataset']}"
            problems.append(f"The last {run}, at {last['started_at']:%Y-%m-%d %H:%M} UTC, failed. See `bmfkit log`.")
    return problems


def _problems(workspace: Workspace, dataset: str, max_age: int) -> Iterator[str]:
    manifests = catalog.manifests(workspace, dataset)
    if not manifests:
        return
    default = catalog.default(manifests)
    flag = dataset_option(dataset)
    age = (dt.date.today() - catalog.parse_date(default.release_date)).days
    if age > max_age:
        label = default.paths(workspace).label
        yield (
            f"The default vintage, {label}, is {age} days old, which is over the limit of {max_age}. "
            f"Run `bmfkit run{flag}`."
        )

    failed = {manifest.vintage for manifest in manifests if manifest.verdict != "passed"}
    failed |= {paths.vintage for paths in site.failures(workspace) if paths.dataset == dataset}
    for vintage in sorted(failed):
        if vintage >= default.vintage:
            yield f"{workspace.paths(vintage, dataset).label} failed its checks. {catalog.where_to_ask(workspace)}"

    for manifest in manifests:
        label = manifest.paths(workspace).label
        essential_files = [manifest.outputs[PARQUET], *manifest.source.files]
        has_files = all((workspace.root / file.path).exists() for file in essential_files)
        if not has_files and not workspace.published:  # published tables are fetched on demand
            yield f"A file of {label} is missing. See `bmfkit verify`."
        if is_future(manifest.vintage):
            yield f"{label} is in the future. Run `bmfkit remove {manifest.vintage}{flag}`."
