"""SQL over the workspace, on duckdb."""

import glob
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from bmfkit import lookups
from bmfkit.core.errors import UsageError
from bmfkit.core.files import PathLike
from bmfkit.datasets.registry import DATASETS
from bmfkit.operations.status import runs, vintages
from bmfkit.query.reference import lookup
from bmfkit.timeline.unified import unify
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import BMF, Workspace

# Otherwise duckdb downloads extensions, and reads Python variables that are named like a table.
SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}


def sql(
    query: str,
    params: Sequence[Any] | Mapping[str, Any] | None = None,
    *,
    vintage: str | None = None,
    root: PathLike | None = None,
) -> pl.DataFrame:
    """Run a duckdb query.

    The views are `bmf` (the default vintage, or `vintage`), `bmf_all` (every vintage that passed, with a `vintage`
    column), `pub78`, `revocations`, `unified`, `vintages`, `runs`, and each lookup table by its name.

    Args:
        query: The SQL.
        params: Values for `?` or `$name`. Never paste them into the text.
        vintage: That of the view `bmf`. With None, the default.
        root: The workspace.
    """
    workspace = Workspace.at(root)
    frames: dict[str, Callable[[], pl.DataFrame]] = {name: partial(lookup, name, root=root) for name in lookups.NAMES}
    frames |= {"runs": partial(runs, root), "vintages": partial(vintages, root)}
    mentioned = set(re.findall(r"\w+", query.lower()))
    lists_views = bool(mentioned & {"tables", "duckdb_views"})
    with duckdb.connect(config=SETTINGS) as connection:
        try:
            for name in frames if lists_views else mentioned & set(frames):
                connection.register(name, frames[name]().to_arrow())
            if lists_views or "bmf" in mentioned:
                connection.execute(
                    f"create view bmf as from {_file(workspace, catalog.select_vintage(workspace, vintage))}"
                )
            for name in (name for name in DATASETS if name != BMF):
                if (lists_views or name in mentioned) and (found := catalog.manifests(workspace, name)):
                    manifest = catalog.answering(workspace, found)
                    connection.execute(f"create view {name} as from {_file(workspace, manifest)}")
            if lists_views or "bmf_all" in mentioned:
                months = [
                    f"select {_quoted(each.vintage)} as vintage, * from {_file(workspace, each)}"
                    for each in catalog.history(workspace)
                ]
                connection.execute(f"create view bmf_all as {' union all by name '.join(months)}")
            if "unified" in mentioned:
                unify(root=root)
            if "unified" in mentioned or (lists_views and workspace.unified.exists()):
                connection.execute(f"create view unified as from {_parquet(workspace.unified)}")
            result = connection.sql(query, params=params)
            table: pl.DataFrame = result.pl() if result is not None else pl.DataFrame()
        except duckdb.Error as error:
            unbuilt = [name for name in DATASETS if f"Table with name {name} does not" in str(error)]
            advice = "".join(f" To build {name}, run `bmfkit run --dataset {name}`." for name in unbuilt)
            raise UsageError(f"The query failed.{advice} {error}") from error
    return table.with_columns(_whole_numbers(column) for column in table if column.dtype == pl.Decimal(38, 0))


def files_named_in(query: str, params: Mapping[str, str]) -> list[Path]:
    """Those that a query may read: any that is quoted in it, named bare, or given as a parameter."""
    quoted = [*re.findall(r"'((?:[^']|'')*)'", query), *re.findall('"([^"]*)"', query)]
    names = {name.replace("''", "'") for name in quoted} | set(re.findall(r"\w+\.\w+", query)) | set(params.values())
    return [Path(path) for name in names if "\0" not in name for path in glob.glob(name)]  # noqa: PTH207


def _file(workspace: Workspace, manifest: Manifest) -> str:
    return _parquet(catalog.processed_path(workspace, manifest))


def _parquet(path: Path) -> str:
    return f"read_parquet({_quoted(glob.escape(str(path)))}, hive_partitioning = false)"


def _quoted(text: str) -> str:
    """A view's definition cannot take parameters."""
    return "'" + text.replace("'", "''") + "'"


def _whole_numbers(column: pl.Series) -> pl.Series:
    """duckdb sums into 128 bits, which would arrive as decimals."""
    narrow = column.cast(pl.Int64, strict=False)
    return narrow if narrow.null_count() == column.null_count() else column
