"""Running SQL over the workspace with duckdb. Only the views that a query names are created."""

import glob
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from bmfkit import lookups
from bmfkit.core.arguments import option
from bmfkit.core.errors import UsageError, warn
from bmfkit.core.files import PathLike
from bmfkit.datasets.registry import DATASETS
from bmfkit.operations.status import runs, vintages
from bmfkit.query.reference import lookup
from bmfkit.timeline.unified import unify
from bmfkit.workspace import catalog, migrations
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import BMF, Workspace

#: By default, duckdb downloads extensions, and reads any Python variable that is named like a table.
SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
#: A query with one of these names lists the views, as `show tables` does, so it needs them all.
CATALOG_NAMES = {"tables", "duckdb_views"}
#: After these keywords, a string can name a table, as in `from 'bmf'` and `from query_table('bmf')`.
TABLE_KEYWORDS = {"from", "join", "describe", "show", "summarize", "pivot", "unpivot", "pragma", "call", "variable"}
#: After these keywords, a string is only a value.
VALUE_KEYWORDS = {"select", "where", "on", "group", "having", "qualify", "order", "values"}


def sql(
    query: str,
    params: Sequence[Any] | Mapping[str, Any] | None = None,
    *,
    vintage: str | None = None,
    root: PathLike | None = None,
) -> pl.DataFrame:
    """Run a duckdb SQL query over the workspace.

    The views are `bmf` (one vintage), `bmf_all` (every vintage that passed its checks, with a `vintage` column),
    `pub78`, `revocations`, `unified`, `vintages`, `runs`, and each lookup table under its own name.

    Args:
        query: The SQL text.
        params: Values for the `?` or `$name` placeholders. A query can read and write files, so always pass untrusted
            values here, and never paste them into the text.
        vintage: The vintage of the `bmf` view, such as "2026-04". By default, the newest that passed its checks.
        root: The workspace. By default, $BMFKIT_ROOT or the current folder.

    Returns:
        The result of the last statement, or an empty frame if that statement has no result.

    Raises:
        UsageError: duckdb rejected the query.
        NotFoundError: The query uses a vintage that has not been built.

    Example:
        >>> bmfkit.sql("select count(*) from bmf where org_addr_state = ?", ["PA"]).item()
        373
    """
    names = names_in(query)
    if vintage and not names & {"bmf", *CATALOG_NAMES}:
        warn(f"{option('vintage')} has no effect. It applies only to the view bmf, which the query does not use.")
    with duckdb.connect(config=SETTINGS) as connection:
        try:
            _create_views(connection, names, vintage, root)
            result = connection.sql(query, params=[params] if isinstance(params, str) else params)
            table: pl.DataFrame = pl.DataFrame() if result is None else result.pl()
        except duckdb.Error as error:
            unbuilt = [name for name in DATASETS if f"Table with name {name} does not" in str(error)]
            advice = "".join(f" To build {name}, run `bmfkit run --dataset {name}`." for name in unbuilt)
            raise UsageError(f"The query failed.{advice} {error}") from error
    return table.with_columns(_as_int64(column) for column in table if column.dtype == pl.Decimal(38, 0))


def names_in(query: str) -> set[str]:
    """Return every name in a query that could refer to a view, in lowercase. Comments and values are skipped."""
    names = set()
    previous = ""
    strings_name_tables = [False]  # One flag for each level of parentheses.
    for kind, text in _tokens(query):
        if kind in (duckdb.token_type.identifier, duckdb.token_type.keyword):
            if previous not in ("$", "as"):  # A parameter or an alias is not a view.
                names.add(text.strip('"'))
            if text in TABLE_KEYWORDS | VALUE_KEYWORDS:
                strings_name_tables[-1] = text in TABLE_KEYWORDS
        elif kind == duckdb.token_type.string_const and strings_name_tables[-1]:
            content = _string_content(text)
            if "query" in names:  # The function query() takes SQL as a string.
                names |= names_in(content)
            else:
                names.add(content.rpartition(".")[2].strip('"'))
        elif text == "(":
            strings_name_tables.append(strings_name_tables[-1])
        elif text == ")" and len(strings_name_tables) > 1:
            strings_name_tables.pop()
        previous = text
    return names


def files_named_in(query: str, params: Mapping[str, str]) -> list[Path]:
    """Return the existing files that a query might read, whether quoted, named bare or passed as a parameter."""
    single_quoted = [text.replace("''", "'") for text in re.findall(r"'((?:[^']|'')*)'", query)]
    double_quoted = re.findall('"([^"]*)"', query)
    bare = re.findall(r"\w+\.\w+", query)
    patterns = {text for text in (*single_quoted, *double_quoted, *bare, *params.values()) if "\0" not in text}
    return [Path(path) for pattern in patterns for path in glob.glob(pattern)]  # noqa: PTH207


def _tokens(query: str) -> Iterator[tuple[duckdb.token_type, str]]:
    """Yield the type and the lowercase text of each token."""
    # duckdb gives each token's start as an offset in bytes. Invalid text is reported later, when the query runs.
    encoded = query.encode(errors="replace")
    starts = [*duckdb.tokenize(encoded.decode()), (len(encoded), duckdb.token_type.comment)]
    for (start, kind), (end, _) in pairwise(starts):
        yield kind, encoded[start:end].decode(errors="replace").strip().lower()


def _string_content(literal: str) -> str:
    """Remove the quotes from 'text', e'text' or $tag$text$tag$."""
    if literal.startswith("$"):
        return re.sub(r"^\$\w*\$|\$\w*\$$", "", literal)
    return literal.partition("'")[2].removesuffix("'").replace("''", "'")


def _create_views(
    connection: duckdb.DuckDBPyConnection, names: Collection[str], vintage: str | None, root: PathLike | None
) -> None:
    workspace = Workspace.at(root)
    lists_views = not CATALOG_NAMES.isdisjoint(names)

    def is_needed(view: str) -> bool:
        return lists_views or view in names

    def create_view(view: str, definition: str) -> None:
        connection.execute(f"create view {view} as {definition}")

    def table_of(manifest: Manifest) -> str:
        return _processed_table(connection, workspace, manifest)

    loaders: dict[str, Callable[[], pl.DataFrame]] = {name: partial(lookup, name, root=root) for name in lookups.NAMES}
    loaders["runs"] = partial(runs, root)
    loaders["vintages"] = partial(vintages, root)
    for view, load in loaders.items():
        if is_needed(view):
            connection.register(view, load().to_arrow())

    if is_needed("bmf"):
        create_view("bmf", f"from {table_of(catalog.select_vintage(workspace, vintage))}")
    for dataset in DATASETS:
        if dataset != BMF and is_needed(dataset):
            manifests = catalog.manifests(workspace, dataset)
            if manifests:
                create_view(dataset, f"from {table_of(catalog.answering(workspace, manifests))}")
    if is_needed("bmf_all"):
        selects = [
            f"select {_quoted(manifest.vintage)} as vintage, * from {table_of(manifest)}"
            for manifest in catalog.history(workspace)
        ]
        create_view("bmf_all", " union all by name ".join(selects))
    if "unified" in names:  # Building this table is slow, so merely listing the views does not build it.
        unify(root=root)
    if is_needed("unified") and workspace.unified.exists():
        create_view("unified", f"from {_read_parquet(workspace.unified)}")


def _processed_table(connection: duckdb.DuckDBPyConnection, workspace: Workspace, manifest: Manifest) -> str:
    """Return SQL that names a vintage's processed rows. duckdb reads the file itself unless it needs converting."""
    if not migrations.table_needs_upgrade(manifest.rules.versions):
        return _read_parquet(catalog.processed_path(workspace, manifest))
    name = f"_{manifest.dataset}_{manifest.vintage}"
    # The frame stays lazy, so duckdb reads only the columns and rows that the query needs.
    connection.register(name, catalog.scan_processed(workspace, manifest))
    return f'"{name}"'


def _read_parquet(path: Path) -> str:
    return f"read_parquet({_quoted(glob.escape(str(path)))}, hive_partitioning = false)"


def _quoted(text: str) -> str:
    """Write text as a SQL string, because the definition of a view cannot take parameters."""
    return "'" + text.replace("'", "''") + "'"


def _as_int64(column: pl.Series) -> pl.Series:
    """Narrow a column to Int64 if every value fits. duckdb's 128-bit sums would otherwise arrive as decimals."""
    narrow = column.cast(pl.Int64, strict=False)
    return narrow if narrow.null_count() == column.null_count() else column
