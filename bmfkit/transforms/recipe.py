"""Turns a declaration of columns into a function from frame to frame."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Protocol, TypeVar, cast

import polars as pl

from bmfkit.errors import UsageError
from bmfkit.layout import IRS_COLUMNS
from bmfkit.lookups import Lookups, LookupSource, load_lookups
from bmfkit.transforms.columns import Column
from bmfkit.transforms.numbers import spelled

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)
Step = Callable[[pl.LazyFrame, pl.LazyFrame], pl.LazyFrame]  # (the frame so far, the raw frame) -> the next frame
SCRATCH = "_bmfkit_"


class Recipe:
    """A transform's working space. It hands out lookup tables and holds working values, and so knows the lineage."""

    def __init__(self, transform: "Transform", lookups: Lookups) -> None:
        self.transform = transform
        self.tables: set[str] = set()
        self._lookups = lookups
        self._steps: list[Step] = []
        self._labels: list[tuple[pl.Expr, str]] = []
        self._rows: pl.Expr | None = None
        self._origins: dict[str, set[str]] = {}
        self.columns = transform.declare(self)
        self.inputs = self.sources(*(column.expr for column in self.columns))

    def table(self, name: str, **where: str) -> pl.DataFrame:
        """A lookup table, or its rows that have the given values."""
        self.tables.add(name)
        return self._lookups[name].filter(**where) if where else self._lookups[name]

    def look_up(self, key: pl.Expr, table: str, value: str = "label") -> pl.Expr:
        """The table's value for a key in its first column; null for a key that it lacks."""
        rows = self.table(table)
        label = key.replace_strict(rows.to_series(0), rows[value], default=None, return_dtype=pl.String)
        self._labels.append((label, table))
        return label

    def keep(self, expr: pl.Expr) -> pl.Expr:
        """Compute a working value once, however many expressions use it."""
        value = expr if self._rows is None else pl.when(self._rows).then(expr)
        name = self._new_name(value)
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
        """The raw fields that the expressions depend on, in the IRS's order."""
        roots = {name for expr in exprs for root in expr.meta.root_names() for name in self._origins.get(root, {root})}
        return [name for name in IRS_COLUMNS if name in roots]

    def tables_of(self, column: Column) -> list[str]:
        """The table that a label is looked up in. For any other column, all that its transform reads."""
        return [table for label, table in self._labels if label is column.expr] or sorted(self.tables)

    def add_to(self, frame: pl.LazyFrame, raw: pl.LazyFrame, *, compact: bool) -> pl.LazyFrame:
        outputs = [column.expr.cast(column.dtype).alias(column.name) for column in self.columns]
        if not self.transform.by_value:
            return _run(self._steps, frame, raw).with_columns(outputs).drop(self._origins)
        keys = {SCRATCH + name: pl.col(name) for name in self.inputs}
        distinct = raw.select(self.inputs).unique()
        results = _run(self._steps, distinct, raw).select(*outputs, **keys)
        if compact:
            results = _as_enums(results.collect(), [c.name for c in self.columns if c.dtype is pl.String]).lazy()
        joined = frame.with_columns(**keys).join(results, list(keys), "left", nulls_equal=True, maintain_order="left")
        return joined.drop(keys)

    def _new_name(self, *exprs: pl.Expr) -> str:
        name = f"{SCRATCH}{len(self._origins)}"
        self._origins[name] = set(self.sources(*exprs))
        return name


def _run(steps: Iterable[Step], frame: pl.LazyFrame, raw: pl.LazyFrame) -> pl.LazyFrame:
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


@lru_cache(maxsize=128)
def recipe_for(transform: Transform, lookups: Lookups) -> Recipe:
    return Recipe(transform, lookups)


def apply(transforms: Sequence[Transform], frame: Frame, lookups: LookupSource) -> Frame:
    """Add the transforms' columns. They see the raw fields in the IRS's spelling, but the frame keeps its own."""
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        raise UsageError(f"Expected a polars frame, not {type(frame).__name__}. Read the file with bmfkit.read_raw.")
    tables = load_lookups(lookups)
    recipes = [recipe_for(transform, tables) for transform in transforms]
    present = frame.collect_schema()
    inputs = dict.fromkeys(name for recipe in recipes for name in recipe.inputs)
    if missing := [name for name in inputs if name not in present]:
        raise UsageError(f"The frame lacks the raw column {', '.join(missing)}. Read the file with bmfkit.read_raw.")
    frame = frame.drop([column.name for recipe in recipes for column in recipe.columns], strict=False)
    spellings = {name: spelled(name) for name in inputs}
    if isinstance(frame, pl.DataFrame):  # apart, so that no join has to carry the other transforms' columns
        raw = frame.lazy().select(**spellings).collect().lazy()
        added = [add_columns([recipe], raw).drop(inputs).collect() for recipe in recipes]
        return frame.hstack([column for columns in added for column in columns])
    originals = {f"{SCRATCH}own_{name}": name for name in inputs}
    result = add_columns(recipes, frame.with_columns(**originals, **spellings))
    return result.with_columns(**{name: own for own, name in originals.items()}).drop(originals)


def add_columns(recipes: Sequence[Recipe], raw: pl.LazyFrame, *, compact: bool = False) -> pl.LazyFrame:
    """For rows already in the IRS's spelling. `compact` reads ahead, to give repetitive text as Enum."""
    result = raw
    for recipe in recipes:
        result = recipe.add_to(result, raw, compact=compact)
    return result
