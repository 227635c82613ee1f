"""Running SQL over the workspace with duckdb. Only the views and the short names that a query uses are computed."""

import glob
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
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
from bmfkit.core.parquet import scan_pinned
from bmfkit.datasets.registry import DATASETS
from bmfkit.operations.status import runs, vintages
from bmfkit.query.bands import AGES, SIZES
from bmfkit.query.fields import UNSTORED, select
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
#: The short names whose values are bands, with the bands and the number that they are based on.
BANDED = {"size": (SIZES, "income"), "age": (AGES, "ruling_year")}
RANGE_OPERATORS = {"<", "<=", ">", ">=", "between"}


def sql(
    query: str,
    params: Sequence[Any] | Mapping[str, Any] | None = None,
    *,
    vintage: str | None = None,
    root: PathLike | None = None,
) -> pl.DataFrame:
    """Run a duckdb SQL query over the workspace.

    The views are `bmf` (one vintage), `bmf_all` (every vintage that passed its checks, with a `vintage` column),
    `pub78`, `revocations`, `unified`, `vintages`, `runs`, and each lookup table under its own name. In `bmf`, `bmf_all`
    and `unified`, you can use any short name as a column, like `county`, `size` or `subsector_label`.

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
        >>> bmfkit.sql("select count(*) from bmf where state = ?", ["PA"]).item()
        373
    """
    if query.encode(errors="replace").decode() != query:
        raise UsageError("The query failed. It contains bytes that are not valid UTF-8.")
    names = names_in(query)
    if vintage and not names & {"bmf", *CATALOG_NAMES}:
        warn(f"{option('vintage')} has no effect. It applies only to the view bmf, which the query does not use.")
    with duckdb.connect(config=SETTINGS) as connection:
        try:
            views = _create_views(connection, names, vintage, root)
            result = _run(connection, query, [params] if isinstance(params, str) else params, views)
            table: pl.DataFrame = pl.DataFrame() if result is None else result.pl()
        except duckdb.Error as error:
            unbuilt = [name for name in DATASETS if f"Table with name {name} does not" in str(error)]
            advice = "".join(f" To build {name}, run `bmfkit run --dataset {name}`." for name in unbuilt)
            raise UsageError(f"The query failed.{advice} {error}") from error
    return table.with_columns(_as_int64(column) for column in table if column.dtype == pl.Decimal(38, 0))


def _run(
    connection: duckdb.DuckDBPyConnection, query: str, params: object, views: "BmfViews"
) -> duckdb.DuckDBPyRelation | None:
    """Run each statement, and return the last result. The parameters belong to the last statement.

    A short name is added to the views only once duckdb reports it missing. So the query's own aliases and the columns
    of other tables keep their meaning, and a query that uses no short name computes none.
    """
    pending = connection.extract_statements(query)
    while pending:
        try:
            if len(pending) == 1:
                return connection.sql(pending[0], params=params)
            connection.execute(pending[0])
            pending.pop(0)
        except duckdb.BinderException as error:
            first_line = str(error).partition("\n")[0].lower()
            if not views.add_short_names(re.findall(r'"(\w+)"', first_line)):
                raise
            _check_bands(query, views.short_names)
    return None


def _check_bands(query: str, short_names: Collection[str]) -> None:
    """Refuse the uses of a band that duckdb would answer wrongly, because it compares the labels as text."""
    words = [text.strip("\"'") for _, text in _tokens(query) if text != "not"]
    ranged = {word for pair in pairwise(words) if not RANGE_OPERATORS.isdisjoint(pair) for word in pair}
    for name, (scale, number) in BANDED.items():
        if name not in short_names:
            continue
        if not ranged.isdisjoint([name, *map(str.lower, scale.labels)]):
            raise UsageError(
                f"The query failed. The bands of {name} are labels, so a range of them would be compared as text. "
                f"List the bands with IN (...), or compare {number} instead."
            )
        for band in scale.bands:
            if band.shorthand in words:
                raise UsageError(f"The query failed. In SQL, write the band {band.shorthand!r} as {band.label!r}.")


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
    # duckdb gives each token's start as an offset in bytes.
    encoded = query.encode()
    starts = [*duckdb.tokenize(query), (len(encoded), duckdb.token_type.comment)]
    for (start, kind), (end, _) in pairwise(starts):
        yield kind, encoded[start:end].decode(errors="replace").strip().lower()


def _string_content(literal: str) -> str:
    """Remove the quotes from 'text', e'text' or $tag$text$tag$."""
    if literal.startswith("$"):
        return re.sub(r"^\$\w*\$|\$\w*\$$", "", literal)
    return literal.partition("'")[2].removesuffix("'").replace("''", "'")


def _create_views(
    connection: duckdb.DuckDBPyConnection, names: Collection[str], vintage: str | None, root: PathLike | None
) -> "BmfViews":
    workspace = Workspace.at(root)
    lists_views = not CATALOG_NAMES.isdisjoint(names)

    def is_needed(view: str) -> bool:
        return lists_views or view in names

    loaders: dict[str, Callable[[], pl.DataFrame]] = {name: partial(lookup, name, root=root) for name in lookups.NAMES}
    loaders["runs"] = partial(runs, root)
    loaders["vintages"] = partial(vintages, root)
    for view, load in loaders.items():
        if is_needed(view):
            connection.register(view, load().to_arrow())

    for dataset in DATASETS:
        if dataset != BMF and is_needed(dataset):
            manifests = catalog.manifests(workspace, dataset)
            if manifests:
                table = _processed_table(connection, workspace, catalog.answering(workspace, manifests))
                connection.execute(f"create view {dataset} as from {table}")

    views = BmfViews(connection, workspace)
    if is_needed("bmf"):
        views.manifests["bmf"] = [catalog.select_vintage(workspace, vintage)]
    if is_needed("bmf_all"):
        views.manifests["bmf_all"] = catalog.history(workspace)
    if "unified" in names:  # Building this table is slow, so merely listing the views does not build it.
        unify(root=root)
    if is_needed("unified") and workspace.unified.exists():
        views.manifests["unified"] = catalog.manifests(workspace)
    views.create()
    return views


@dataclass
class BmfViews:
    """The views of the BMF's rows, which can have short names as columns."""

    connection: duckdb.DuckDBPyConnection
    workspace: Workspace
    #: The vintages behind each view that the query uses.
    manifests: dict[str, list[Manifest]] = field(default_factory=dict)
    short_names: list[str] = field(default_factory=list)

    def add_short_names(self, names: Collection[str]) -> bool:
        """Add any new short names among these to the views, and say whether there were any."""
        new = [name for name in UNSTORED if name in names and name not in self.short_names]
        if new:
            self.short_names += new
            self.create()
        return bool(new)

    def create(self) -> None:
        for view, manifests in self.manifests.items():
            if view == "unified":
                definition = f"select {self._unified_columns(manifests)}"
            elif view == "bmf":
                definition = f"select {self._columns(manifests[0], self.short_names)}"
            else:
                names = [name for name in self.short_names if name != "vintage"]
                months = [
                    f"select {_quoted(each.vintage)} as vintage, {self._columns(each, names)}" for each in manifests
                ]
                definition = " union all by name ".join(months)
            self.connection.execute(f"create or replace view {view} as {definition}")

    def _columns(self, manifest: Manifest, names: Sequence[str]) -> str:
        if not names:
            return f"* from {_processed_table(self.connection, self.workspace, manifest)}"
        return self._computed(manifest.vintage, catalog.scan_processed(self.workspace, manifest), names, [manifest])

    def _unified_columns(self, manifests: Sequence[Manifest]) -> str:
        if not self.short_names:
            return f"* from {_read_parquet(self.workspace.unified)}"
        return self._computed("unified", scan_pinned(self.workspace.unified), self.short_names, manifests)

    def _computed(self, label: str, table: pl.LazyFrame, names: Sequence[str], manifests: Sequence[Manifest]) -> str:
        """Have polars compute the short names, and return the rest of a `select` that reads them."""
        rows = select(table, ["all", *names], *manifests)
        registered = f"_{label}_{'_'.join(names)}"
        self.connection.register(registered, rows)
        # duckdb takes a polars Enum for plain text, which would sort the bands alphabetically.
        bands = {name: dtype.categories for name, dtype in rows.collect_schema().items() if isinstance(dtype, pl.Enum)}
        casts = [f"{name}::enum({', '.join(map(_quoted, labels))}) as {name}" for name, labels in bands.items()]
        columns = f"* replace ({', '.join(casts)})" if casts else "*"
        return f'{columns} from "{registered}"'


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
