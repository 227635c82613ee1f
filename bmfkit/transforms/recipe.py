"""How a function that declares columns becomes a function that adds them to a frame.

A transform is written as a *declaration*: a function that takes a `Recipe` and returns a list of `Column`s.

    @transform
    def transform_city_label(recipe):
        city = recipe.keep(pl.col("CITY").str.to_titlecase())
        return [Column("city_label", pl.String, city + ", " + pl.col("STATE"), "City and state.")]

1. The decorator replaces the declaration with a function from frame to frame, which calls `apply`.
2. `apply` creates a `Recipe`, which calls the declaration. No data is read yet. The declaration only builds polars
   expressions, while the recipe records which lookup tables it reads and which intermediate values it keeps.
3. `Recipe.add_to` builds the query: a step for each intermediate value, which is held in a temporary column, and then
   the declared columns. The temporary columns are dropped at the end.

Because the recipe has seen every table and every expression, it knows what each column depends on. The data dictionary
and the keys of the checkpoints are made from that record.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Protocol, TypeVar, cast

import polars as pl

from bmfkit.core.errors import DataError, UsageError, unknown_value
from bmfkit.core.files import PACKAGE, text_sha256
from bmfkit.core.layout import IRS_COLUMNS
from bmfkit.core.parquet import as_strings
from bmfkit.lookups import NAMES, Lookups, LookupSource, load_lookups
from bmfkit.transforms.columns import Column
from bmfkit.transforms.numbers import spelled

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)
#: Adds temporary columns. It takes the frame so far and the transform's whole input, and returns the next frame.
RecipeStep = Callable[[pl.LazyFrame, pl.LazyFrame], pl.LazyFrame]
Declaration = Callable[["Recipe"], list[Column]]

#: The prefix of temporary columns. A declared column cannot start with an underscore.
TEMPORARY = "_bmfkit_"
LEADING_ZEROS = "^0+([0-9])"


class Transform(Protocol):
    """A function that adds columns to a raw frame. A DataFrame gives a DataFrame, and a LazyFrame a LazyFrame."""

    __name__: str
    declare: Declaration
    #: True for a `code_transform`, which is computed once for each distinct value of its inputs.
    by_value: bool

    def __hash__(self) -> int: ...

    def __call__(self, frame: Frame, lookups: LookupSource = None) -> Frame: ...


def transform(declare: Declaration) -> Transform:
    """Decorate a function that takes a `Recipe` and returns a list of `Column`s, to make it a transform.

    The result is called with a frame, and optionally `lookups`, and returns the frame with the columns added.
    This decorator is not `bmfkit.transform`, which applies all the bundled transforms to a frame.

    Example:
        >>> @transform
        ... def transform_name_length(recipe):
        ...     return [Column("name_length", pl.Int32, pl.col("NAME").str.len_chars(), "Length of the name.")]
        >>> transform_name_length(pl.DataFrame({"NAME": ["ELKS LODGE"]})).rows()
        [('ELKS LODGE', 10)]
    """

    def function(frame: Frame, lookups: LookupSource = None) -> Frame:
        return apply([decorated], frame, lookups)

    # functools.wraps would make help() show the declaration's signature, which is not the one that users call.
    for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(function, attribute, getattr(declare, attribute))
    decorated = cast(Transform, function)
    decorated.declare = declare
    decorated.by_value = False
    return decorated


def code_transform(declare: Declaration) -> Transform:
    """Decorate a function like `@transform`, when its inputs have few distinct values, as codes and dates do.

    The columns are computed once for each distinct value and then joined to the rows, which is much faster. If an
    expression depends on other rows, as a count or a rank does, the columns are computed for each row instead.
    """
    decorated = transform(declare)
    decorated.by_value = True
    return decorated


class Recipe:
    """The argument that a transform's function receives. It supplies lookup tables and stores intermediate values.

    A transform calls `table`, `look_up`, `keep`, `only_for` and `borrow`. The other methods are for bmfkit.

    Attributes:
        transform: The transform that this recipe belongs to.
        columns: The columns that the transform declared.
        inputs: The names of the columns that the transform reads.
        tables: The names of the lookup tables that the transform reads.
        own_tables: For each table that was read from a file beside the transform, the hash of that file.
    """

    def __init__(self, transform: Transform, lookups: Lookups) -> None:
        self.transform = transform
        self.tables: set[str] = set()
        self.own_tables: dict[Path, str] = {}
        self.defaults: dict[str, str] = {}  # each field passed to `optional`, with its default
        self._lookups = lookups
        self._steps: list[RecipeStep] = []
        self._kept: list[pl.Expr] = []  # the expressions passed to `keep`
        self._looked_up: list[tuple[pl.Expr, str]] = []  # each result of `look_up`, with its table
        self._row_filter: pl.Expr | None = None  # set inside an `only_for` block
        self._temporaries: dict[str, set[str]] = {}  # each temporary column, with the inputs that it depends on

        self.columns = transform.declare(self)
        _check_declared(self.columns, transform.__name__)
        self.inputs = self.sources(*(column.expr for column in self.columns))

    def table(self, name: str, **where: str) -> pl.DataFrame:
        """Return a lookup table. All its columns are text.

        Args:
            name: A bundled table such as "ntee_code", or a CSV file in the same folder as the transform's own file.
            **where: Keep only the rows that have these values, as in `kind="territory"`.
        """
        rows = self._lookups[name] if name in NAMES else self._read_own_table(name)
        self.tables.add(name)
        return rows.filter(**where) if where else rows

    def look_up(self, key: pl.Expr, table: str, value: str = "label") -> pl.Expr:
        """Translate `key` through a lookup table. The result is null for a key that the table lacks.

        Args:
            key: What to look for in the table's first column.
            table: The table's name, as for `Recipe.table`.
            value: The column of the table to return.
        """
        rows = self.table(table)
        if value not in rows.columns:
            raise unknown_value(f"column of the table {table}:", value, rows.columns)
        rows = rows.filter(pl.nth(0).is_not_null())
        table_keys = rows.to_series(0)
        key = key.cast(pl.String)
        if not is_bundled(self.transform) and table_keys.str.contains("^[0-9]+$").all():
            # Excel drops leading zeros, and so do the integer code columns, so 03 must match 3.
            table_keys = table_keys.str.replace(LEADING_ZEROS, "$1")
            key = key.str.replace(LEADING_ZEROS, "$1")
        duplicates = table_keys.filter(table_keys.is_duplicated())
        if not duplicates.is_empty():
            raise DataError(f"The table {table} has the key {duplicates[0]} twice. Keep one row.")
        result = key.replace_strict(table_keys, rows[value], default=None, return_dtype=pl.String)
        self._looked_up.append((result, table))
        return result

    def keep(self, expr: pl.Expr) -> pl.Expr:
        """Store `expr` in a temporary column and return that column, so that it is computed only once."""
        value = expr if self._row_filter is None else pl.when(self._row_filter).then(expr)
        name = self._new_temporary(value)
        self._kept.append(value)
        self._steps.append(lambda frame, _: frame.with_columns(value.alias(name)))
        return pl.col(name)

    @contextmanager
    def only_for(self, rows: pl.Expr) -> Iterator[None]:
        """Limit slow work to the rows where `rows` is true.

        Inside the `with` block, `keep` computes its value for those rows alone, and gives null for the others.
        """
        outer_filter = self._row_filter
        self._row_filter = self.keep(rows)
        yield
        self._row_filter = outer_filter

    def borrow(self, *values: pl.Expr, lender: pl.Expr, key: pl.Expr) -> list[pl.Expr]:
        """Take values from another row, as a chapter takes the name of its group's parent.

        Args:
            *values: The expressions to compute on the other row.
            lender: True for the rows that values may be taken from.
            key: A row takes its values from the lender that has the same key.

        Returns:
            An expression for each of `values`. It is null if no lender has the key, or if the lenders disagree.
        """
        key = self.keep(key)
        borrowed = {self._new_temporary(value, lender, key): value for value in values}
        earlier_steps = list(self._steps)

        def join_lenders(frame: pl.LazyFrame, raw: pl.LazyFrame) -> pl.LazyFrame:
            # Filtering on `lender` directly would compute its rarely taken branches for every row.
            lenders = raw.select(*self.inputs, _lends=lender).filter("_lends").unique()
            offers = _run_steps(earlier_steps, lenders, raw).select(key, **borrowed)
            unambiguous = offers.unique().unique(key, keep="none")
            return frame.join(unambiguous, on=key, how="left", maintain_order="left")

        self._steps.append(join_lenders)
        return [pl.col(name) for name in borrowed]

    def optional(self, field: str, default: str) -> pl.Expr:
        """Return a raw field that a frame may lack. If it does, `apply` gives every row the value `default`."""
        self.defaults[field] = default
        return pl.col(field)

    def sources(self, *exprs: pl.Expr) -> list[str]:
        """Return the input columns that the expressions depend on: raw fields in the IRS's order, then any others."""
        names: set[str] = set()
        for expr in exprs:
            for name in expr.meta.root_names():
                names |= self._temporaries.get(name, {name})
        raw_fields = [name for name in IRS_COLUMNS if name in names]
        return raw_fields + sorted(names.difference(IRS_COLUMNS))

    def tables_of(self, column: Column) -> list[str]:
        """Return the one table of a column that is a plain `look_up`, or else every table that the transform reads."""
        return [table for result, table in self._looked_up if result is column.expr] or sorted(self.tables)

    def carried(self, fields: Sequence[str]) -> dict[str, str]:
        """Map each column that is an unchanged copy of a raw text field to that field. Checkpoints omit the copies."""
        if self.transform.by_value:
            return {}
        copies = {}
        for column in self.columns:
            for field in fields:
                if column.dtype is pl.String and column.expr.meta.eq(pl.col(field)):
                    copies[column.name] = field
        return copies

    def computed_types(self, frame: pl.LazyFrame) -> list[pl.DataType]:
        """Return the type of each column's expression, before it is cast to the declared type."""
        outputs = [column.expr.alias(column.name) for column in self.columns]
        return _run_steps(self._steps, frame, frame).select(outputs).collect_schema().dtypes()

    def add_to(self, frame: pl.LazyFrame, raw: pl.LazyFrame, *, compact: bool) -> pl.LazyFrame:
        """Add the declared columns to `frame`.

        `raw` has the same rows, without the columns of other transforms. Distinct values and lenders are read from
        `raw`, so that finding them does not run those transforms again. For `compact`, see `add_columns`.
        """
        outputs = [column.expr.cast(column.dtype).alias(column.name) for column in self.columns]
        if not self._can_run_by_value():
            return _run_steps(self._steps, frame, raw).with_columns(outputs).drop(self._temporaries)

        keys = {TEMPORARY + name: pl.col(name) for name in self.inputs}
        distinct_inputs = raw.select(self.inputs).unique()
        results = _run_steps(self._steps, distinct_inputs, raw).select(*outputs, **keys)
        if compact:
            text_columns = [column.name for column in self.columns if column.dtype is pl.String]
            results = _as_enums(results.collect(), text_columns).lazy()
        keyed = frame.with_columns(**keys)
        return keyed.join(results, on=list(keys), how="left", nulls_equal=True, maintain_order="left").drop(keys)

    def _can_run_by_value(self) -> bool:
        if not self.transform.by_value or not self.inputs:
            return False
        if is_bundled(self.transform):
            return True
        # A count or a rank over the distinct values would differ from one over the rows.
        exprs = [*self._kept, *(column.expr for column in self.columns)]
        return all(expr.meta.is_row_separable() for expr in exprs)

    def _new_temporary(self, *exprs: pl.Expr) -> str:
        """Name a new temporary column, and record that it depends on the inputs of `exprs`."""
        name = f"{TEMPORARY}{len(self._temporaries)}"
        self._temporaries[name] = set(self.sources(*exprs))
        return name

    def _read_own_table(self, name: str) -> pl.DataFrame:
        # Imported here, so that importing bmfkit.transforms does not load the file readers.
        from bmfkit.formats.tables import read_table

        file_name = name if Path(name).suffix else f"{name}.csv"
        path = file_of(self.transform).parent / file_name
        if not path.is_file():
            raise UsageError(f"There is no file {path}. {unknown_value('lookup table', name, NAMES)}")
        self.own_tables[path] = text_sha256(path)
        return read_table(path).cast(pl.String)


def _check_declared(columns: object, transform_name: str) -> None:
    if not isinstance(columns, list | tuple) or not all(isinstance(column, Column) for column in columns):
        raise UsageError(f"{transform_name} must return a list of Columns.")
    if not all(isinstance(column.expr, pl.Expr) for column in columns):
        raise UsageError(f"A Column of {transform_name} needs an expression, such as pl.col(...), after its type.")


def _run_steps(steps: Iterable[RecipeStep], frame: pl.LazyFrame, raw: pl.LazyFrame) -> pl.LazyFrame:
    for step in steps:
        frame = step(frame, raw)
    return frame


def _as_enums(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    return frame.cast({name: pl.Enum(frame[name].drop_nulls().unique().sort()) for name in names})


def file_of(transform: Transform) -> Path:
    """Return the source file that declares the transform."""
    return Path(transform.declare.__code__.co_filename).absolute()


def is_bundled(transform: Transform) -> bool:
    """Check whether the transform is part of bmfkit, and not a user's own."""
    return file_of(transform).is_relative_to(PACKAGE)


_cached_recipe = lru_cache(maxsize=128)(Recipe)


def recipe_for(transform: Transform, lookups: Lookups) -> Recipe:
    """Return the transform's recipe. A user's is never cached, because the tables beside it may have been edited."""
    return _cached_recipe(transform, lookups) if is_bundled(transform) else Recipe(transform, lookups)


def columns_of(recipes: Iterable[Recipe]) -> list[Column]:
    """Return the columns that the recipes declare, in order."""
    return [column for recipe in recipes for column in recipe.columns]


def inputs_of(recipes: Sequence[Recipe]) -> list[str]:
    """Return the columns that the recipes read, except those that one of the recipes declares."""
    declared = {column.name for column in columns_of(recipes)}
    inputs = dict.fromkeys(name for recipe in recipes for name in recipe.inputs)
    return [name for name in inputs if name not in declared]


def add_columns(recipes: Sequence[Recipe], raw: pl.LazyFrame, *, compact: bool = False) -> pl.LazyFrame:
    """Add the recipes' columns to rows that are already in the IRS's spelling, as a run's rows are.

    With `compact`, the text columns of a `code_transform` are Enum, which is smaller and faster to write. Finding
    their categories reads the inputs at once, so the call is not entirely lazy.
    """
    raw_inputs = set(inputs_of(recipes))
    result = raw
    for recipe in recipes:
        if raw_inputs.issuperset(recipe.inputs):
            result = recipe.add_to(result, raw, compact=compact)
        else:  # The recipe reads a column that an earlier recipe added.
            result = as_strings(result)
            result = recipe.add_to(result, result, compact=compact)
    return result


def apply(transforms: Sequence[Transform], frame: Frame, lookups: LookupSource) -> Frame:
    """Add the transforms' columns to a user's frame, replacing any columns that have the same names.

    The frame's raw fields may have lost their leading zeros or been read as numbers. The transforms see the fields
    restored to the IRS's spelling, but the result keeps them as they were given.
    """
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        raise UsageError(f"Expected a polars frame, not {type(frame).__name__}. Read the file with bmfkit.read_raw.")
    tables = load_lookups(lookups)
    recipes = [recipe_for(transform, tables) for transform in transforms]
    stand_ins = _stand_ins(recipes, frame.collect_schema())

    frame = frame.drop([column.name for column in columns_of(recipes)], strict=False).with_columns(**stand_ins)
    restored_fields = {name: spelled(name) for name in inputs_of(recipes) if name in IRS_COLUMNS}
    if isinstance(frame, pl.DataFrame):
        return _apply_eagerly(recipes, frame, restored_fields).drop(stand_ins)
    return _apply_lazily(recipes, frame, restored_fields).drop(stand_ins)


def _stand_ins(recipes: Sequence[Recipe], schema: pl.Schema) -> dict[str, pl.Expr]:
    """Return the default of each optional field that the frame lacks. Raise UsageError if it lacks any other input."""
    absent = [name for name in inputs_of(recipes) if name not in schema]
    required = {name for recipe in recipes for name in recipe.inputs if name not in recipe.defaults}
    missing = [name for name in absent if name in required]
    if missing:
        advice = "Read the file with bmfkit.read_raw" if missing[0] in IRS_COLUMNS else "Try bmfkit.transform first"
        raise UsageError(f"The frame lacks the column {', '.join(missing)}. {advice}.")
    defaults = {name: default for recipe in recipes for name, default in recipe.defaults.items()}
    return {name: pl.lit(defaults[name]) for name in absent}


def _apply_eagerly(recipes: Sequence[Recipe], frame: pl.DataFrame, restored_fields: dict[str, pl.Expr]) -> pl.DataFrame:
    """Collect each recipe separately, so that no join has to carry the columns of the other recipes."""
    working = frame.lazy().with_columns(**restored_fields).collect()
    for recipe in recipes:
        names = [column.name for column in recipe.columns]
        working = working.hstack(add_columns([recipe], working.lazy()).select(names).collect())
    return frame.hstack(working.select(column.name for column in columns_of(recipes)))


def _apply_lazily(recipes: Sequence[Recipe], frame: pl.LazyFrame, restored_fields: dict[str, pl.Expr]) -> pl.LazyFrame:
    """Set the given fields aside in temporary columns, and put them back afterward."""
    set_aside = {f"{TEMPORARY}own_{name}": name for name in restored_fields}
    result = add_columns(recipes, frame.with_columns(**set_aside, **restored_fields))
    return result.with_columns(**{name: temporary for temporary, name in set_aside.items()}).drop(set_aside)
