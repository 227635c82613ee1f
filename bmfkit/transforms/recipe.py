"""Turns a declaration of columns into a function from frame to frame."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Protocol, TypeVar, cast

import polars as pl

from bmfkit.core.errors import DataError, UsageError, unknown_value
from bmfkit.core.files import PACKAGE, sha256
from bmfkit.core.layout import IRS_COLUMNS
from bmfkit.core.parquet import as_strings
from bmfkit.formats.tables import read_table
from bmfkit.lookups import NAMES, Lookups, LookupSource, load_lookups
from bmfkit.transforms.columns import Column
from bmfkit.transforms.numbers import spelled

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)
FrameFunction = Callable[
    [pl.LazyFrame, pl.LazyFrame], pl.LazyFrame
]  # (the frame so far, the raw frame) -> the next frame
SCRATCH = "_bmfkit_"
LEADING_ZEROS = "^0+([0-9])"


class Recipe:
    """A transform's working space. It hands out lookup tables and holds working values, and so knows the lineage."""

    def __init__(self, transform: "Transform", lookups: Lookups) -> None:
        self.transform = transform
        self.tables: set[str] = set()
        self.own_tables: dict[Path, str] = {}  # each with its hash as it was read
        self._lookups = lookups
        self._steps: list[FrameFunction] = []
        self._kept: list[pl.Expr] = []
        self._labels: list[tuple[pl.Expr, str]] = []
        self._rows: pl.Expr | None = None
        self._origins: dict[str, set[str]] = {}
        self.columns = transform.declare(self)
        if not (isinstance(self.columns, list | tuple) and all(isinstance(each, Column) for each in self.columns)):
            raise UsageError(f"{transform.__name__} must return a list of Columns.")
        if not all(isinstance(column.expr, pl.Expr) for column in self.columns):
            raise UsageError(
                f"A Column of {transform.__name__} needs an expression, such as pl.col(...), after its type."
            )
        self.inputs = self.sources(*(column.expr for column in self.columns))

    def table(self, name: str, **where: str) -> pl.DataFrame:
        """A lookup table, or its rows that have the given values. All columns are text.

        A name that is not a bundled table's is that of a CSV file beside the transform's own file.
        """
        rows = self._lookups[name] if name in NAMES else self._own_table(name)
        self.tables.add(name)
        return rows.filter(**where) if where else rows

    def _own_table(self, name: str) -> pl.DataFrame:
        path = file_of(self.transform).parent / (name if Path(name).suffix else f"{name}.csv")
        if not path.is_file():
            raise UsageError(f"There is no file {path}. {unknown_value('lookup table', name, NAMES)}")
        self.own_tables[path] = sha256(path)
        return read_table(path).cast(pl.String)

    def look_up(self, key: pl.Expr, table: str, value: str = "label") -> pl.Expr:
        """The table's value for a key in its first column; null for a key that it lacks."""
        rows = self.table(table)
        if value not in rows.columns:
            raise unknown_value(f"column of the table {table}:", value, rows.columns)
        rows = rows.filter(pl.nth(0).is_not_null())
        keys, key = rows.to_series(0), key.cast(pl.String)
        if not is_bundled(self.transform) and keys.str.contains("^[0-9]+$").all():  # 03 is 3, as Excel would have it
            keys, key = keys.str.replace(LEADING_ZEROS, "$1"), key.str.replace(LEADING_ZEROS, "$1")
        if keys.is_duplicated().any():
            raise DataError(
                f"The table {table} has the key {keys.filter(keys.is_duplicated())[0]} twice. Keep one row."
            )
        label = key.replace_strict(keys, rows[value], default=None, return_dtype=pl.String)
        self._labels.append((label, table))
        return label

    def keep(self, expr: pl.Expr) -> pl.Expr:
        """Compute a working value once, however many expressions use it."""
        value = expr if self._rows is None else pl.when(self._rows).then(expr)
        name = self._new_name(value)
        self._kept.append(value)
        self._steps.append(lambda frame, _: frame.with_columns(value.alias(name)))
        return pl.col(name)

    @contextmanager
    def only_for(self, rows: pl.Expr) -> Iterator[None]:
        """Confine slow work: values kept in this block are computed for these rows alone, and are null for others."""
        outer, self._rows = self._rows, self.keep(rows)
        yield
        self._rows = outer

    def borrow(self, *values: pl.Expr, lender: pl.Expr, key: pl.Expr) -> list[pl.Expr]:
        """`values` from the one row of the frame that is a `lender` with this row's `key`; null if none or several."""
        key = self.keep(key)
        names = [self._new_name(value, lender, key) for value in values]
        earlier = list(self._steps)

        def join(frame: pl.LazyFrame, raw: pl.LazyFrame) -> pl.LazyFrame:
            # Filtering on the expression itself would compute its rarely taken branches for every row.
            lenders = raw.select(*self.inputs, lends=lender).filter("lends").unique()
            lent = _run(earlier, lenders, raw).select(key, **dict(zip(names, values, strict=True)))
            return frame.join(lent.unique().unique(key, keep="none"), on=key, how="left", maintain_order="left")

        self._steps.append(join)
        return [pl.col(name) for name in names]

    def sources(self, *exprs: pl.Expr) -> list[str]:
        """The columns that the expressions depend on: raw fields in the IRS's order, then any others."""
        roots = {name for expr in exprs for root in expr.meta.root_names() for name in self._origins.get(root, {root})}
        return [name for name in IRS_COLUMNS if name in roots] + sorted(roots.difference(IRS_COLUMNS))

    def tables_of(self, column: Column) -> list[str]:
        """The table that a label is looked up in. For any other column, all that its transform reads."""
        return [table for label, table in self._labels if label is column.expr] or sorted(self.tables)

    def carried(self, fields: Sequence[str]) -> dict[str, str]:
        """Its columns that are one of these fields of free text, unchanged."""
        text = [column for column in self.columns if column.dtype is pl.String and not self.transform.by_value]
        return {each.name: field for each in text for field in fields if each.expr.meta.eq(pl.col(field))}

    def add_to(self, frame: pl.LazyFrame, raw: pl.LazyFrame, *, compact: bool) -> pl.LazyFrame:
        outputs = [column.expr.cast(column.dtype).alias(column.name) for column in self.columns]
        if not self._is_by_value():
            return _run(self._steps, frame, raw).with_columns(outputs).drop(self._origins)
        keys = {SCRATCH + name: pl.col(name) for name in self.inputs}
        distinct = raw.select(self.inputs).unique()
        results = _run(self._steps, distinct, raw).select(*outputs, **keys)
        if compact:
            results = _as_enums(results.collect(), [c.name for c in self.columns if c.dtype is pl.String]).lazy()
        joined = frame.with_columns(**keys).join(results, list(keys), "left", nulls_equal=True, maintain_order="left")
        return joined.drop(keys)

    def _is_by_value(self) -> bool:
        """A count or a rank of the distinct values would not be that of the rows."""
        exprs = [*self._kept, *(column.expr for column in self.columns)]
        is_row_by_row = is_bundled(self.transform) or all(expr.meta.is_row_separable() for expr in exprs)
        return self.transform.by_value and bool(self.inputs) and is_row_by_row

    def computed_types(self, frame: pl.LazyFrame) -> list[pl.DataType]:
        """Those of the columns' expressions, before each is cast to its declared type."""
        outputs = [column.expr.alias(column.name) for column in self.columns]
        return _run(self._steps, frame, frame).select(outputs).collect_schema().dtypes()

    def _new_name(self, *exprs: pl.Expr) -> str:
        name = f"{SCRATCH}{len(self._origins)}"
        self._origins[name] = set(self.sources(*exprs))
        return name


def _run(steps: Iterable[FrameFunction], frame: pl.LazyFrame, raw: pl.LazyFrame) -> pl.LazyFrame:
    for step in steps:
        frame = step(frame, raw)
    return frame


def _as_enums(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    return frame.cast({name: pl.Enum(frame[name].drop_nulls().unique().sort()) for name in names})


Declaration = Callable[[Recipe], list[Column]]


class Transform(Protocol):
    """Adds its columns to a raw frame. A DataFrame gives a DataFrame, and a LazyFrame a LazyFrame."""

    __name__: str
    declare: Declaration
    by_value: bool

    def __hash__(self) -> int: ...

    def __call__(self, frame: Frame, lookups: LookupSource = None) -> Frame: ...


def transform(declare: Declaration) -> Transform:
    """Make a transform from a function that declares its columns."""

    def function(frame: Frame, lookups: LookupSource = None) -> Frame:
        return apply([cast(Transform, function)], frame, lookups)

    # Not functools.wraps: help() would then show the declaration's signature instead of this one.
    for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(function, attribute, getattr(declare, attribute))
    vars(function).update(declare=declare, by_value=False)
    return cast(Transform, function)


def code_transform(declare: Declaration) -> Transform:
    """A transform of fields with few distinct values. It is worked out once for each value, then joined to the rows."""
    made = transform(declare)
    made.by_value = True
    return made


def file_of(transform: Transform) -> Path:
    return Path(transform.declare.__code__.co_filename).absolute()


def is_bundled(transform: Transform) -> bool:
    return file_of(transform).is_relative_to(PACKAGE)


_bundled_recipe = lru_cache(maxsize=128)(Recipe)


def recipe_for(transform: Transform, lookups: Lookups) -> Recipe:
    """A user's transform is declared anew each time, since its tables may have been edited."""
    return _bundled_recipe(transform, lookups) if is_bundled(transform) else Recipe(transform, lookups)


def columns_of(recipes: Iterable[Recipe]) -> list[Column]:
    return [column for recipe in recipes for column in recipe.columns]


def inputs_of(recipes: Sequence[Recipe]) -> list[str]:
    """The columns that they read, other than each other's."""
    own = {column.name for column in columns_of(recipes)}
    return list(dict.fromkeys(name for recipe in recipes for name in recipe.inputs if name not in own))


def apply(transforms: Sequence[Transform], frame: Frame, lookups: LookupSource) -> Frame:
    """Add the transforms' columns. They see the raw fields in the IRS's spelling, but the frame keeps its own."""
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        raise UsageError(f"Expected a polars frame, not {type(frame).__name__}. Read the file with bmfkit.read_raw.")
    tables = load_lookups(lookups)
    recipes = [recipe_for(transform, tables) for transform in transforms]
    present, inputs = frame.collect_schema(), inputs_of(recipes)
    if missing := [name for name in inputs if name not in present]:
        advice = "Read the file with bmfkit.read_raw" if missing[0] in IRS_COLUMNS else "Try bmfkit.transform first"
        raise UsageError(f"The frame lacks the column {', '.join(missing)}. {advice}.")
    added = [column.name for column in columns_of(recipes)]
    frame = frame.drop(added, strict=False)
    spellings = {name: spelled(name) for name in inputs if name in IRS_COLUMNS}
    if isinstance(frame, pl.DataFrame):  # one at a time, so that no join has to carry the other transforms' columns
        known = frame.lazy().with_columns(**spellings).collect()
        for recipe in recipes:
            known = known.hstack(add_columns([recipe], known.lazy()).select(c.name for c in recipe.columns).collect())
        return frame.hstack(known.select(added))
    originals = {f"{SCRATCH}own_{name}": name for name in spellings}
    result = add_columns(recipes, frame.with_columns(**originals, **spellings))
    return result.with_columns(**{name: own for own, name in originals.items()}).drop(originals)


def add_columns(recipes: Sequence[Recipe], raw: pl.LazyFrame, *, compact: bool = False) -> pl.LazyFrame:
    """For rows already in the IRS's spelling. `compact` reads ahead, to give repetitive text as Enum."""
    result, given = raw, inputs_of(recipes)
    for recipe in recipes:
        if set(recipe.inputs) <= set(given):
            result = recipe.add_to(result, raw, compact=compact)
        else:  # it reads a column that an earlier one adds
            result = recipe.add_to(as_strings(result), as_strings(result), compact=compact)
    return result
