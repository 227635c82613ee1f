"""A user's own transforms, and preparing them to run after the bundled stages. Each file in bmfkit.toml is a stage.

Reading a workspace never runs the user's code: only `UserStage.recipes` executes the file.
"""

import ast
import re
import sys
import traceback
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.util import decode_source
from inspect import isfunction
from pathlib import Path
from types import ModuleType

import polars as pl

from bmfkit.core.errors import BmfError, UsageError, unknown_value
from bmfkit.core.files import PACKAGE_HASH, digest
from bmfkit.core.layout import IRS_COLUMNS
from bmfkit.core.threads import Cancelled
from bmfkit.lookups import Lookups
from bmfkit.transforms.columns import Column
from bmfkit.transforms.recipe import Recipe, Transform, add_columns, columns_of, file_of
from bmfkit.transforms.stages import Stage

#: A user's column cannot have one of these names, because answers show a column of that name beside the table's own.
#: Temporary columns do not belong here: they start with an underscore, which a user's column cannot.
RESERVED = re.compile(
    # the short names that `by`, `sort` and `columns` accept
    "kind|subsection|subsector|ntee|foundation|foreign|ruling_year|tax_year|assets|income|revenue|county|metro"
    # add_geography
    "|county_(name|fips)|cbsa_(code|name)|latitude|longitude"
    # count
    "|count|(total|with)_(assets|income|revenue)|population|per_10000"
    # search, diff and panel
    "|score|change|vintage|year|is_entry|is_exit|is_tax_year_incomplete"
    # unified
    "|is_active|exit_reason|gap_count|earliest_ruling_date|ein2|ein_prefixed|.*_vintage_ym|.*_year_in_bmf|last_known_.*"
    # match, enrich and check
    "|bmf_.*"
)
#: These stop a run from outside, so they are never the fault of the user's code.
INTERRUPTIONS = (KeyboardInterrupt, Cancelled)


@dataclass(frozen=True)
class UserStage:
    """A file of transforms. It has the same `name`, `version`, `code` and `recipes` as a bundled `Stage`."""

    path: Path
    source: bytes  # Read once, so that the code that runs is the code that was hashed.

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
        """A hash of the file and of all of bmfkit, because the file can import any part of the package."""
        return digest([self.source.hex(), PACKAGE_HASH])

    @cached_property
    def version(self) -> str:
        """A hash of the code without its comments and layout. It stands in for a version number raised by hand."""
        try:
            return digest(ast.unparse(ast.parse(self.source)))
        except (SyntaxError, ValueError):  # `recipes` reports the error with its line.
            return self.code

    def recipes(self, lookups: Lookups) -> list[Recipe]:
        """Run the file, and return a recipe for each transform that it defines."""
        recipes = []
        for transform in self._transforms_in(self._execute()):
            with self._reporting_errors(transform):
                recipes.append(Recipe(transform, lookups))
        return recipes

    def check(self, recipes: Sequence[Recipe], earlier: Mapping[str, type[pl.DataType]]) -> None:
        """Check the inputs, name and type of each declared column. `earlier` has the columns of the earlier stages."""
        available = dict(earlier)
        for recipe in recipes:
            with self._reporting_errors(recipe.transform):
                _check_inputs(recipe, available)
                computed_types = recipe.computed_types(pl.LazyFrame(schema=available))
                for column, computed_type in zip(recipe.columns, computed_types, strict=True):
                    _check_name(column.name, available)
                    _check_definition(column, computed_type)
                    available[column.name] = column.dtype

    def find_fault(self, recipes: Sequence[Recipe], rows: pl.LazyFrame) -> None:
        """After the stage has failed, run its transforms one by one, and raise an error that names the one at fault."""
        for count, recipe in enumerate(recipes, 1):
            with self._reporting_errors(recipe.transform):
                add_columns(recipes[:count], rows).collect()

    def line_of(self, error: BaseException) -> int | None:
        """Return the innermost line of this file in the error's traceback, or None if the file is not in it."""
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == str(self.path)]
        return lines[-1] if lines else None

    def usage_error(self, error: BaseException, transform: Transform | None = None) -> UsageError:
        """Describe a failure of the user's code, with its file, line and transform."""
        line = self.line_of(error)
        if line is None and isinstance(error, SyntaxError):
            line = error.lineno or 1
        if line is None and transform:
            line = transform.declare.__code__.co_firstlineno
        place = str(self.path)
        if line:
            place += f", line {line}"
        if transform:
            place += f", in {transform.__name__}"
        return UsageError(f"{place}: {_summary_of(error)}")

    @contextmanager
    def _reporting_errors(self, transform: Transform | None = None) -> Iterator[None]:
        """Turn every failure into a `UsageError`, including `sys.exit()`, which would otherwise look like success."""
        try:
            yield
        except INTERRUPTIONS:
            raise
        except BaseException as error:
            raise self.usage_error(error, transform) from error

    def _execute(self) -> ModuleType:
        with self._reporting_errors():
            tree = ast.parse(decode_source(self.source), self.path)
        self._refuse_local_imports(tree)
        module = ModuleType(f"_bmfkit_{self.name}")
        module.__file__ = str(self.path)
        sys.modules[module.__name__] = module
        with self._reporting_errors():
            exec(compile(tree, self.path, "exec"), vars(module))
        return module

    def _refuse_local_imports(self, tree: ast.Module) -> None:
        """Refuse an import of a file beside this one. Only this file is hashed, so edits there would be missed."""
        for line, name in _imports_in(tree):
            local = self.path.parent / name.replace(".", "/")
            is_local = local.with_suffix(".py").is_file() or (local / "__init__.py").is_file()
            if is_local and not name.startswith("bmfkit"):
                raise UsageError(
                    f"{self.path}, line {line}: The file imports {name}, and bmfkit would not notice an edit there. "
                    "Move that code into this file."
                )

    def _transforms_in(self, module: ModuleType) -> list[Transform]:
        """Return the transforms that the file defines, leaving out any that it imports."""
        values = vars(module)
        decorated: list[Transform] = [value for value in values.values() if hasattr(value, "declare")]
        transforms = [transform for transform in dict.fromkeys(decorated) if file_of(transform) == self.path]
        if not transforms:
            raise UsageError(f"{self.path} has no transform. Put @transform or @code_transform on a function.")
        for name, value in values.items():
            is_own_function = isfunction(value) and value.__module__ == module.__name__
            if is_own_function and name.startswith("transform_") and not hasattr(value, "declare"):
                line = value.__code__.co_firstlineno
                raise UsageError(f"{self.path}, line {line}: {name} needs @transform or @code_transform above it.")
        return transforms


@contextmanager
def reporting_exits(stages: Iterable[UserStage]) -> Iterator[None]:
    """Turn a `sys.exit()` in a user's callback, or any other exception that is not an Exception, into a `UsageError`.

    A function passed to `map_elements` runs whenever polars computes the column or checks its rule, which is outside
    the methods of `UserStage`. The runner wraps that work in this block.
    """
    try:
        yield
    except (Exception, *INTERRUPTIONS):
        raise
    except BaseException as error:
        for stage in stages:
            if stage.line_of(error):
                raise stage.usage_error(error) from error
        raise


def _imports_in(tree: ast.Module) -> Iterator[tuple[int, str]]:
    """Yield the line and the module name of each import."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield node.lineno, node.module or ""
        elif isinstance(node, ast.Import):
            for alias in node.names:
                yield node.lineno, alias.name


def _summary_of(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f"SyntaxError: {error.msg}"
    # Only the first line is shown, because polars appends the expression or the whole query plan.
    if isinstance(error, SystemExit):
        argument = str(error).partition("\n")[0]
        return f"The code called sys.exit({argument}). A transforms file must not exit the program."
    first_line = str(error).strip().partition("\n")[0][:600]
    if isinstance(error, BmfError):
        return first_line
    return f"{type(error).__name__}: {first_line}"


def _check_inputs(recipe: Recipe, available: Collection[str]) -> None:
    for name in recipe.inputs:
        if name not in available:
            problem = unknown_value("column to read:", name, available)
            raise UsageError(f"{problem} A column of your own must come from an earlier transform or file.")


def _check_name(name: str, available: Collection[str]) -> None:
    existing = {column.lower() for column in available}  # duckdb ignores case.
    if name.lower() in existing or RESERVED.fullmatch(name):
        raise UsageError(f"The name {name} is taken. Give the column another name.")
    if not re.fullmatch("[a-z][a-z0-9_]*", name):
        raise UsageError(f"Write the name {name!r} in lower case, with only letters, digits and underscores.")


def _check_definition(column: Column, computed_type: pl.DataType) -> None:
    """Check a column's type, rule and `parses` field. `computed_type` is the type of its expression."""
    name = column.name
    declared_type = pl.Series(dtype=column.dtype).dtype
    if not (declared_type.is_numeric() or declared_type in (pl.String, pl.Boolean, pl.Date, pl.Datetime)):
        raise UsageError(
            f"{name} is of type {declared_type}, which a CSV cannot hold. Use text, a number, a flag or a date."
        )
    if declared_type.is_integer() and (computed_type.is_float() or computed_type.is_decimal()):
        raise UsageError(
            f"{name} is declared as whole numbers, but computed with fractions. Cast it, or declare a float."
        )
    if column.rule:  # Try the rule on one null, so that a rule that does not suit the type fails early.
        pl.Series(name, [None], declared_type).to_frame().select(column.rule.holds(pl.col(name)))
    if column.parses not in (None, *IRS_COLUMNS):
        raise unknown_value("raw field to parse:", column.parses, IRS_COLUMNS)


AnyStage = Stage | UserStage
RESERVED_STAGE_NAMES = ("raw", "extraction", "intermediate", "processed", "publishing")


@dataclass(frozen=True)
class PreparedStage:
    """A stage whose transforms have declared their columns."""

    stage: AnyStage
    recipes: list[Recipe]
    lookups: Lookups

    @property
    def columns(self) -> list[Column]:
        return columns_of(self.recipes)


def number_stages(bundled: Sequence[Stage], users: Sequence[UserStage] = ()) -> dict[str, AnyStage]:
    """Name each stage's checkpoint, like "02_identity". Number 01 is the raw checkpoint."""
    stages: list[AnyStage] = [*bundled, *users]
    names = [*RESERVED_STAGE_NAMES, *(stage.name for stage in stages)]
    for stage in users:
        if names.count(stage.name) > 1:
            raise UsageError(f"Rename {stage.path}: a stage takes the name of its file, and that name is taken.")
    return {f"{number:02}_{stage.name}": stage for number, stage in enumerate(stages, 2)}


def prepare_stages(
    stages: Mapping[str, AnyStage], raw_columns: Sequence[Column], lookups: Lookups
) -> dict[str, PreparedStage]:
    """Have every stage declare its columns. This is where a user's transforms files are run."""
    prepared = {}
    known = {column.name: column.dtype for column in raw_columns}
    for name, stage in stages.items():
        prepared[name] = PreparedStage(stage, stage.recipes(lookups), lookups)
        if isinstance(stage, UserStage):
            stage.check(prepared[name].recipes, known)
        known |= {column.name: column.dtype for column in prepared[name].columns}
    return prepared
