"""Adding the IRS's record to each row of a user's own table."""

import datetime as dt
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from bmfkit.analysis.eins import EIN_HEADINGS, ein_column, normal_eins
from bmfkit.analysis.loading import scope_note, select
from bmfkit.errors import UsageError, unknown, warn
from bmfkit.files import PathLike
from bmfkit.store import catalog
from bmfkit.store.manifest import Manifest
from bmfkit.store.workspace import Workspace
from bmfkit.tables.headers import normal_name
from bmfkit.tables.reading import read_table
from bmfkit.wording import counted


def enrich(
    frame: Any,
    on: str | None = None,
    *,
    vintage: str | None = None,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    columns: str | Sequence[str] | None = None,
    last_known: bool = False,
) -> Any:
    """Add the processed columns to a polars or pandas frame, and give back the same kind. A file gives polars.

    `on` names the EIN column; without it, the only one that fits is used. Rows, order and columns are kept, and an
    added column whose name is taken gets `_bmf` after it. `bmf_match` is matched, not_found or invalid_ein. With
    `last_known`, an EIN that has left gets its last record, `bmf_match` last_known, and that record's `bmf_vintage`
    and `bmf_release_date`.
    """
    if isinstance(frame, str | Path):
        frame = read_table(Path(frame), [on] if on else EIN_HEADINGS)
    is_pandas = type(frame).__module__.startswith("pandas") and hasattr(frame, "columns")
    if not (is_pandas or isinstance(frame, pl.DataFrame | pl.LazyFrame)):
        raise UsageError(f"Expected a polars or pandas frame, or a file, not {type(frame).__name__}.")
    table = _as_text(frame, on) if is_pandas else frame.lazy().collect()
    eins = normal_eins(table[_named(table, str(on)) if on is not None else ein_column(table)])

    workspace = Workspace.at(root)
    added = _matches(workspace, catalog.choose(workspace, vintage, as_of), eins, columns, last_known)
    taken = set(map(str, frame.columns if is_pandas else table.columns))
    added = added.rename({name: _free_name(name, taken) for name in added.columns})
    if is_pandas:
        return _beside_pandas(frame, added)
    return table.hstack(added).lazy() if isinstance(frame, pl.LazyFrame) else table.hstack(added)


def find_records(
    workspace: Workspace, manifest: Manifest, eins: pl.Series, columns: str | Sequence[str] | None, last_known: bool
) -> pl.DataFrame:
    """The first row for each EIN that is found, under `_ein`, with the vintage that it was found in."""
    searched = [manifest]
    if last_known:
        searched += [each for each in reversed(catalog.history(workspace)) if each.order < manifest.order]
    wanted, found = eins.drop_nulls().unique(), []
    asked = select(catalog.scan_processed(workspace, manifest), columns).collect_schema()
    for each in searched:
        table = catalog.scan_processed(workspace, each)
        names = [name for name in asked if name in table.collect_schema()]
        rows = table.filter(pl.col("ein").is_in(wanted.implode())).select(*names, _ein="ein").collect()
        dated = {
            "bmf_vintage": pl.lit(each.vintage),
            "bmf_release_date": pl.lit(dt.date.fromisoformat(each.release_date)),
        }
        found.append(rows.filter(pl.col("_ein").is_first_distinct()).with_columns(**dated))
        if (wanted := wanted.filter(~wanted.is_in(rows["_ein"].implode()))).is_empty():
            break
    return pl.concat(found, how="diagonal_relaxed")


def _matches(
    workspace: Workspace, manifest: Manifest, eins: pl.Series, columns: str | Sequence[str] | None, last_known: bool
) -> pl.DataFrame:
    records = find_records(workspace, manifest, eins, columns, last_known)
    rows = eins.alias("_ein").to_frame().join(records, on="_ein", how="left", maintain_order="left")
    match = pl.coalesce(
        pl.when(pl.col("_ein").is_null()).then(pl.lit("invalid_ein")),
        pl.when(pl.col("bmf_vintage").is_null()).then(pl.lit("not_found")),
        pl.when(pl.col("bmf_vintage") == manifest.vintage).then(pl.lit("matched")),
        pl.lit("last_known"),
    )
    dates = ["bmf_vintage", "bmf_release_date"]
    rows = rows.select(match.alias("bmf_match"), *(dates if last_known else []), pl.exclude("_ein", *dates))
    if (missed := rows.filter(bmf_match="not_found").height) and not manifest.scope.national:
        warn(f"{counted(missed, 'row was', 'rows were')} not found in {manifest.vintage}.{scope_note(manifest)}")
    if (gone := rows.filter(bmf_match="last_known").height) and not manifest.scope.national:
        earlier = counted(gone, "organization is", "organizations are")
        warn(f"{earlier} known only from before {manifest.vintage}: closed, or now outside {manifest.scope}.")
    return rows


def _named(table: pl.DataFrame, on: str) -> str:
    fits = [on] if on in table.columns else [name for name in table.columns if normal_name(name) == normal_name(on)]
    if len(fits) != 1:
        raise unknown("column", on, table.columns)
    return fits[0]


def _free_name(name: str, taken: set[str]) -> str:
    return _free_name(f"{name}_bmf", taken) if name in taken else name


def _as_text(frame: Any, on: str | None) -> pl.DataFrame:
    """The pandas columns that may hold the EIN. They can mix types, so they cross over as text."""

    def convert(values: Any) -> pl.Series:
        if values.dtype == "float32":
            return pl.Series(values.to_numpy())
        cells = zip(values, values.isna(), strict=True)
        return pl.Series([None if is_blank else str(value) for value, is_blank in cells], dtype=pl.String)

    return pl.DataFrame({str(name): convert(values) for name, values in frame.items() if on not in frame or name == on})


def _beside_pandas(frame: Any, added: pl.DataFrame) -> Any:
    import pandas
    import pyarrow

    # Without these, one unmatched row would turn whole numbers into floats and flags into objects.
    nullable = {pyarrow.int32(): "Int32", pyarrow.int64(): "Int64", pyarrow.bool_(): "boolean"}
    dtypes = {arrow: pandas.api.types.pandas_dtype(name) for arrow, name in nullable.items()}
    return pandas.concat([frame, added.to_pandas(types_mapper=dtypes.get).set_axis(frame.index)], axis=1)
