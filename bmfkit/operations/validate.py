"""Checking a frame or a file without a run: the quality report, and the pandera schemas."""

import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from bmfkit.core.arguments import as_list
from bmfkit.core.errors import DataError
from bmfkit.core.files import PathLike
from bmfkit.core.layout import IRS_COLUMNS, Layout
from bmfkit.core.parquet import SplitTable, scan_file, write_checkpoint
from bmfkit.core.vintage import vintage_in
from bmfkit.datasets.bmf.gates import GATES, PROFILE_SPEC
from bmfkit.datasets.bmf.reader import RawReader, in_irs_spelling
from bmfkit.datasets.bmf.sources import is_the_nation
from bmfkit.formats.archive import list_files, members
from bmfkit.formats.csv_reader import EmptyTable, Records
from bmfkit.formats.header import Expected, normal_name
from bmfkit.formats.tables import ReadOptions, read_table
from bmfkit.lookups import Lookups, LookupSource
from bmfkit.quality.evaluate import Policy, run_gates
from bmfkit.quality.gate import GateInput
from bmfkit.quality.measure import measure_raw, measure_table
from bmfkit.quality.measurements import Reading, Row
from bmfkit.quality.report import Check, Report
from bmfkit.quality.schemas import schema_of
from bmfkit.quality.source_reader import spool
from bmfkit.transforms.columns import Column
from bmfkit.transforms.dictionary import FILED_COLUMNS, as_filed
from bmfkit.transforms.recipe import add_columns, columns_of
from bmfkit.transforms.stages import STAGES, all_columns, transform
from bmfkit.workspace.paths import Workspace
from bmfkit.workspace.scope import Scope
from bmfkit.workspace.settings import workspace_lookups

if TYPE_CHECKING:
    import pandera.polars as pa


def raw_schema() -> "pa.DataFrameSchema":
    """What `read_raw` gives for a sound file. Validate a DataFrame: on a LazyFrame, pandera skips the values."""
    return schema_of(PROFILE_SPEC.raw_columns)


def processed_schema(lookups: LookupSource = None, *, root: PathLike | None = None) -> "pa.DataFrameSchema":
    """The processed table. Validate a DataFrame: on a LazyFrame, pandera skips the values.

    Args:
        lookups: Tables to use on top of the workspace's: a workbook, a folder of CSV files, or frames by name.
        root: The workspace.
    """
    return schema_of(all_columns(workspace_lookups(Workspace.at(root), lookups)))


def validate(
    frame: pl.DataFrame | pl.LazyFrame | PathLike | Sequence[PathLike],
    *,
    lookups: LookupSource = None,
    accept: Sequence[str] = (),
    tolerances: Mapping[str, float] | None = None,
    sheet: str | Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
    root: PathLike | None = None,
) -> Report:
    """Check a table without a run, and give the report. Nothing is written to the workspace.

    A failed gate does not raise: see `report.passed`. Gates that compare vintages need a run.

    Args:
        frame: A raw or processed frame, file or folder.
        lookups: Tables to use on top of the workspace's: a workbook, a folder of CSV files, or frames by name.
        accept, tolerances: Gates to pass, and other limits by gate.
        sheet, columns: As in `read_raw`.
        root: The workspace whose lookups the labels are checked against.
    """
    tables, policy = (
        workspace_lookups(Workspace.at(root), lookups),
        Policy(as_list(accept, split=True), tolerances or {}),
    )
    policy.check_against(GATES)
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return _of_frame(frame.lazy(), tables, policy)
    files = list_files(frame)
    vintage = vintage_in(files[0].name) or vintage_in(files[0].resolve().parent.name)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            if _is_processed_file(files[0]):
                return replace(_of_frame(pl.concat(map(read_table, files)).lazy(), tables, policy), vintage=vintage)
            reader = RawReader(files, ReadOptions.of(sheet, columns))
            _, reading, _ = spool(reader, raw := Path(scratch) / "raw")
        except DataError as error:
            return Report.of_unreadable(vintage, str(error), (gate.name for gate in GATES))
        table, is_national = _derived(scan_file(raw), tables, Path(scratch)), is_the_nation(each.name for each in files)
        return _report(table, reading, tables, policy, vintage, is_national, reader.sound_fields)


def _derived(raw: pl.LazyFrame, lookups: Lookups, scratch: Path) -> SplitTable:
    """The raw rows and each stage's columns, which are put on disk: the nation's would take gigabytes."""
    for stage in STAGES:
        recipes = stage.recipes(lookups)
        added = add_columns(recipes, raw, compact=True).select(column.name for column in columns_of(recipes))
        write_checkpoint(scratch / stage.name, added)
    return SplitTable(raw, *(scan_file(scratch / stage.name) for stage in STAGES))


def _is_processed_file(path: Path) -> bool:
    with suppress(EmptyTable):
        names = Records(
            members(path)[0], Expected({"EIN", *map(normal_name, FILED_COLUMNS.values())}), peek=True
        ).header.names
        return "ORG_NAME_RAW" in map(normal_name, names)
    return False


def _of_frame(frame: pl.LazyFrame, lookups: Lookups, policy: Policy) -> Report:
    schema = frame.collect_schema()
    present = schema.names()
    columns = all_columns(lookups)
    is_raw = "EIN" in present and not all(column.name in present for column in columns)
    if is_raw or not any(column.name in present for column in columns):
        fields = [name for name in IRS_COLUMNS if name in present]
        raw = frame.select(name if name in fields else pl.lit(None).alias(name) for name in IRS_COLUMNS)
        table = transform(in_irs_spelling(raw.collect())[0], lookups)
    else:
        if problems := _type_problems(frame, columns):
            seen = f"Missing, or of the wrong type: {', '.join(row['column'] for row in problems)}"
            advice = "Validate the table as bmfkit wrote it."
            failure = Check(
                "processed_schema", "error", "failed", 0, len(problems), seen, "the declared columns", advice, problems
            )
            return Report(None, [failure])
        typed = frame.with_columns(_typed(column, schema) for column in columns)
        table = (typed if "EIN" in present else typed.with_columns(as_filed())).collect()
        fields = list(IRS_COLUMNS)
    # A frame no longer says which layout it came from, but only the legacy one has neither of these.
    is_legacy = (
        table.height > 0
        and len(fields) == len(IRS_COLUMNS)
        and table.select(pl.all_horizontal(pl.col("STATUS", "AFFILIATION", "ASSET_CD").is_null().all())).item()
    )
    layout = Layout.LEGACY if is_legacy else Layout.IRS
    rows = table.height
    reading: Reading = {
        "layout": layout,
        "fields": fields,
        "files": [],
        "lines_read": rows,
        "rows": rows,
        "excluded": {},
    }
    return _report(SplitTable(table.lazy()), reading, lookups, policy)


def _typed(column: Column, schema: pl.Schema) -> pl.Expr:
    """A column of a processed CSV arrives as text. A value that is not of its type becomes null."""
    values = pl.col(column.name)
    if schema[column.name] != pl.String:
        return values.cast(column.dtype, strict=False)
    if column.dtype is pl.Boolean:
        return values.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
    return (
        values.str.to_date("%Y-%m-%d", strict=False)
        if column.dtype is pl.Date
        else values.cast(column.dtype, strict=False)
    )


def _type_problems(frame: pl.LazyFrame, columns: Sequence[Column]) -> list[Row]:
    schema = frame.collect_schema()
    problems: list[Row] = []
    for column in columns:
        if column.name not in schema:
            problems.append({"column": column.name, "found": "nothing"})
        elif schema[column.name] != column.dtype:
            bad = frame.filter(pl.col(column.name).is_not_null(), _typed(column, schema).is_null())
            lost_zeros = column.dtype is pl.String and schema[column.name].is_numeric()
            if (example := (frame if lost_zeros else bad).select(column.name).head(1).collect()).height:
                problems.append({"column": column.name, "found": str(example.item()), "expected": str(column.dtype)})
    return problems


def _report(
    table: SplitTable,
    reading: Reading,
    lookups: Lookups,
    policy: Policy,
    vintage: str | None = None,
    is_national: bool = False,
    sound_fields: Collection[str] = (),
) -> Report:
    raw = measure_raw(table.select(IRS_COLUMNS), PROFILE_SPEC, vintage, sound_fields)
    scope = Scope.of(raw["rows_by_area"], from_national_source=is_national)
    measured = measure_table(table, all_columns(lookups), PROFILE_SPEC, lookups)
    return run_gates(GATES, GateInput(reading, raw, scope, vintage, table=measured), policy)
