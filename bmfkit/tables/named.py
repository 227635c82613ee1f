"""Tables that go by name: the sheets of a workbook, or the CSV files in a folder."""

import difflib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

import polars as pl

from bmfkit.errors import DataError, UsageError, unknown, warn
from bmfkit.tables.choosing import NoFit, choose
from bmfkit.tables.headers import Expected, normal_name
from bmfkit.tables.reading import Part, parts_of
from bmfkit.tables.unpacking import Member
from bmfkit.wording import listed

Columns = Mapping[str, Sequence[str]]  # of each table, by its name


def read_named(path: Path, columns: Columns, what: str) -> dict[str, pl.DataFrame]:
    """Any with another name, such as Notes, is passed over with a warning, unless the name looks like a slip."""
    if not path.exists():
        raise UsageError(f"There is nothing at {path}. Give an .xlsx workbook or a folder of CSV files.")
    files = sorted(path.glob("[!.]*.[cC][sS][vV]")) if path.is_dir() else [path]
    if path.is_dir() and (others := [file for file in files if not _is_meant(_name_of(file.name), columns)]):
        warn(f"In {path}, passed over {listed(file.name for file in others)}: no {what} has such a name.")
        files = [file for file in files if file not in others]
    if not files:
        raise UsageError(
            f"{path} holds no {what}. Name each CSV file after its table, such as {next(iter(columns))}.csv."
        )
    tables: dict[str, pl.DataFrame] = {}
    for file in files:
        with parts_of(file) as (found, read):
            choice = choose(found, partial(_read, read, columns, what))
        if choice.passed_over:
            choice.tell()
        tables |= dict(choice.read.values())
    return tables


def _name_of(name: str) -> str:
    return normal_name(PurePosixPath(name).name.lower().removesuffix(".csv")).lower()


def _is_meant(name: str, columns: Columns) -> bool:
    return bool(difflib.get_close_matches(name, columns, cutoff=0.8))


def _read(
    read: Callable[[Member, Expected], Part], columns: Columns, what: str, member: Member
) -> tuple[str, pl.DataFrame]:
    name = _name_of(member.inner or member.path.name)
    if name not in columns:
        error = unknown(what, name, columns)
        raise error if _is_meant(name, columns) else NoFit(f"no {what} has that name", error)
    part = read(member, Expected(set(map(normal_name, columns[name]))))
    if part.uncomputed or part.doubts:  # it would change values in every month, so it must be right
        raise DataError(
            part.describe_uncomputed(list(part.uncomputed)) if part.uncomputed else f"{member.name}: {part.doubts[0]}"
        )
    return name, part.rows
