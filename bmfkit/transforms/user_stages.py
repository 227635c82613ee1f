"""A user's own transforms. Each file that the settings name is a stage, and only `recipes` runs its code."""

import ast
import re
import sys
import traceback
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.util import decode_source
from inspect import isfunction
from pathlib import Path
from types import ModuleType

import polars as pl

from bmfkit.core.code_hash import PACKAGE_HASH
from bmfkit.core.errors import BmfError, UsageError, unknown_value
from bmfkit.core.files import digest
from bmfkit.core.layout import IRS_COLUMNS
from bmfkit.lookups import Lookups
from bmfkit.transforms.columns import Column
from bmfkit.transforms.recipe import Recipe, Transform, add_columns, file_of

#: Names that bmfkit's answers put beside the table's own, as in `search`, `count`, `enrich` and `unified`.
RESERVED = re.compile(
    "row|index|score|count|vintage|is_active|gap_count|earliest_ruling_date|exit_reason|latitude|longitude"
    "|kind|subsection|subsector|ntee|ruling_year|assets|income|revenue|county|(total|with)_(assets|income|revenue)"
    "|metro|cbsa_(code|name)|foreign|foundation|(tax_)?year|is_(entry|exit)|entry|change|population|per_10000|ein2|ein_prefixed"
    "|county_(name|fips)|bmf_.*|.*_vintage_ym|.*_year_in_bmf|last_known_.*"
)


@dataclass(frozen=True)
class UserStage:
    path: Path
    source: bytes  # read once, so that what runs is what was hashed

    @classmethod
    def read(cls, path: Path) -> "UserStage":
        try:
            return cls(path, path.read_bytes())
        except OSError as error:
            raise UsageError(
                f"bmfkit.toml names the transforms file {path}, which cannot be read: {error.strerror}."
            ) from error

    @property
    def name(self) -> str:
        return re.sub("[^a-z0-9]+", "_", self.path.stem.lower())

    @property
    def code(self) -> str:
        return digest([self.source.hex(), PACKAGE_HASH])  # the file can import any part of bmfkit

    @cached_property
    def version(self) -> str:
        """Nobody raises this by hand, so it is a hash of the code less its comments and layout."""
        try:
            return digest(ast.unparse(ast.parse(self.source)))
        except (SyntaxError, ValueError):  # `recipes` will say where
            return self.code

    def recipes(self, lookups: Lookups) -> list[Recipe]:
        module = sys.modules[f"_bmfkit_{self.name}"] = ModuleType(f"_bmfkit_{self.name}")
        module.__file__ = str(self.path)
        with self._blamed():
            tree = ast.parse(decode_source(self.source), self.path)
            self._refuse_helpers(tree)
            exec(compile(tree, self.path, "exec"), vars(module))
        declared: list[Transform] = [value for value in vars(module).values() if hasattr(value, "declare")]
        if not (own := [each for each in dict.fromkeys(declared) if file_of(each) == self.path]):
            raise UsageError(f"{self.path} has no transform. Put @transform or @code_transform on a function.")
        for name, value in vars(module).items():
            if (
                name.startswith("transform_")
                and isfunction(value)
                and not hasattr(value, "declare")
                and value.__module__ == module.__name__
            ):
                line = value.__code__.co_firstlineno
                raise UsageError(f"{self.path}, line {line}: {name} needs @transform or @code_transform above it.")
        recipes = []
        for transform in own:
            with self._blamed(transform):
                recipes.append(Recipe(transform, lookups))
        return recipes

    def check(self, recipes: Sequence[Recipe], earlier: Mapping[str, type[pl.DataType]]) -> None:
        """Refuse columns that clash with `earlier` ones, that no output could hold, or that read what is not there."""
        known = dict(earlier)
        for recipe in recipes:
            with self._blamed(recipe.transform):
                for name in recipe.inputs:
                    if name not in known:
                        problem = unknown_value("column to read:", name, known)
                        raise UsageError(f"{problem} One of yours must come from an earlier transform or file.")
                computed = recipe.computed_types(pl.LazyFrame(schema=known))
                for column, dtype in zip(recipe.columns, computed, strict=True):
                    _check_column(column, dtype, known)
                    known[column.name] = column.dtype

    def find_fault(self, recipes: Sequence[Recipe], rows: pl.LazyFrame) -> None:
        """The stage has failed on these rows. Raise the error of the first transform that does."""
        for position, recipe in enumerate(recipes, 1):
            with self._blamed(recipe.transform):
                add_columns(recipes[:position], rows).collect()

    def _refuse_helpers(self, tree: ast.Module) -> None:
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for name in (
                    [node.module or ""] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names]
                ):
                    beside = self.path.parent / name.replace(".", "/")
                    if not name.startswith("bmfkit") and (
                        beside.with_suffix(".py").is_file() or (beside / "__init__.py").is_file()
                    ):
                        raise UsageError(
                            f"It imports {name}, and an edit there would go unnoticed. Move that code into it."
                        )

    @contextmanager
    def _blamed(self, transform: Transform | None = None) -> Iterator[None]:
        """Turn any failure into a message that points into the file."""
        try:
            yield
        except (Exception, pl.exceptions.PanicException) as error:
            lines = [
                line
                for frame, line in traceback.walk_tb(error.__traceback__)
                if frame.f_code.co_filename == str(self.path)
            ]
            if isinstance(error, SyntaxError):
                lines, problem = [error.lineno or 1], f"SyntaxError: {error.msg}"
            else:
                first_line = str(error).strip().partition("\n")[0][:600]
                problem = first_line if isinstance(error, BmfError) else f"{type(error).__name__}: {first_line}"
            lines = lines or ([transform.declare.__code__.co_firstlineno] if transform else [])
            place = [
                str(self.path),
                *(f"line {line}" for line in lines[-1:]),
                *([f"in {transform.__name__}"] if transform else []),
            ]
            raise UsageError(f"{', '.join(place)}: {problem}") from error


def _check_column(column: Column, computed: pl.DataType, known: Collection[str]) -> None:
    name = column.name
    if name.lower() in map(str.lower, known) or RESERVED.fullmatch(name):  # duckdb ignores case
        raise UsageError(f"The name {name} is taken. Give the column another.")
    if not re.fullmatch("[a-z][a-z0-9_]*", name):
        raise UsageError(f"Write the name {name!r} in lower case, with only letters, digits and underscores.")
    dtype = pl.Series(dtype=column.dtype).dtype
    if not (dtype.is_numeric() or dtype in (pl.String, pl.Boolean, pl.Date, pl.Datetime)):
        raise UsageError(f"{name} is of type {dtype}, which a CSV cannot hold. Use text, a number, a flag or a date.")
    if dtype.is_integer() and (computed.is_float() or computed.is_decimal()):
        raise UsageError(
            f"{name} is declared as whole numbers, but computed with fractions. Cast it, or declare a float."
        )
    if column.rule:  # one that does not suit the type fails here
        pl.Series(name, [None], dtype).to_frame().select(column.rule.holds(pl.col(name)))
    if column.parses not in (None, *IRS_COLUMNS):
        raise unknown_value("raw field to parse:", column.parses, IRS_COLUMNS)
