"""Checking a frame or a file without a run: the quality report, and the pandera schemas."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from bmfkit.core.arguments import as_list
from bmfkit.core.errors import DataError
from bmfkit.core.files import PathLike
from bmfkit.core.layout import IRS_COLUMNS, Layout
from bmfkit.core.parquet import SplitTable
from bmfkit.core.vintage import vintage_in
from bmfkit.datasets.bmf.gates import GATES, PROFILE_SPEC
from bmfkit.datasets.bmf.reader import RawReader, in_irs_spelling
from bmfkit.datasets.bmf.sources import is_the_nation
from bmfkit.formats.archive import list_files, list_tables
from bmfkit.formats.csv_reader import CsvReader, EmptyTable
from bmfkit.formats.header import HeaderSpec, normal_name
from bmfkit.formats.tables import ReadOptions, read_table
from bmfkit.lookups import Lookups, LookupSource
from bmfkit.pipeline.stages import CheckpointPlan, run_stages
from bmfkit.quality.evaluate import Policy, run_gates
from bmfkit.quality.gate import GateInput
from bmfkit.quality.measure import measure_raw, measure_table
from bmfkit.quality.measurements import Reading, Row
from bmfkit.quality.report import Check, Report
from bmfkit.quality.schemas import schema_of
from bmfkit.quality.source_reader import write_raw_rows
from bmfkit.transforms.columns import Column
from bmfkit.transforms.dictionary import FILED_COLUMNS, as_filed
from bmfkit.transforms.stages import STAGES, all_columns, transform
from bmfkit.transforms.user_stages import number_stages, prepare_stages
from bmfkit.workspace.checkpoints import RAW, CheckpointStore, Fingerprint, combine_checkpoints
from bmfkit.workspace.paths import Workspace
from bmfkit.workspace.run_log import Phases
from bmfkit.workspace.scope import Scope
from bmfkit.workspace.settings import workspace_lookups

if TYPE_CHECKING:
    import pandera.polars as pa


def raw_schema() -> "pa.DataFrameSchema":
    """Return the pandera schema of what `read_raw` gives for a valid file.

    Returns:
        A schema. Validate a DataFrame with it, because on a LazyFrame pandera checks only names and types.

    Raises:
        Nothing. The schema's own `validate` raises pandera's errors.

    Example:
        >>> raw = bmfkit.read_raw("months/2026-04.csv")
        >>> bmfkit.raw_schema().validate(raw.head(10)).shape
        (10, 28)
    """
    return schema_of(PROFILE_SPEC.raw_columns)


def processed_schema(lookups: LookupSource = None, *, root: PathLike | None = None) -> "pa.DataFrameSchema":
    """Return the pandera schema of the processed table.

    Args:
        lookups: Tables to use on top of the workspace's: a workbook, a folder of CSV files, or frames by name.
        root: The workspace.

    Returns:
        A schema. Validate a DataFrame with it, because on a LazyFrame pandera checks only names and types.

    Raises:
        DataError: A lookup table is malformed.

    Example:
        >>> bmfkit.processed_schema().validate(bmfkit.load(limit=10)).height
        10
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
    """Check a table without a run. Nothing is written to the workspace, and gates that compare vintages are skipped.

    Args:
        frame: A raw or processed frame, file or folder.
        lookups: Tables to use on top of the workspace's: a workbook, a folder of CSV files, or frames by name.
        accept, tolerances: Gates to accept, and limits by gate.
        sheet, columns: As in `read_raw`.
        root: The workspace whose lookups the labels are checked against.

    Returns:
        The quality report. A failed gate does not raise, so look at `report.passed`.

    Raises:
        UsageError: The file does not exist, or there is no such gate.

    Example:
        >>> bmfkit.validate("months/2026-04.csv").passed
        True
    """
    tables = workspace_lookups(Workspace.at(root), lookups)
    policy = Policy(as_list(accept, split=True), tolerances or {})
    policy.check_against(GATES)
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return _validate_frame(frame.lazy(), tables, policy)
    files = list_files(frame)
    vintage = vintage_in(files[0].name) or vintage_in(files[0].resolve().parent.name)
    with tempfile.TemporaryDirectory() as scratch:
        # The nation's columns would take gigabytes of memory, so they go into temporary checkpoints.
        store = CheckpointStore(Workspace.at(scratch).paths("validate"), Path(scratch))
        try:
            if _is_processed_file(files[0]):
                processed = pl.concat(read_table(file) for file in files)
                return replace(_validate_frame(processed.lazy(), tables, policy), vintage=vintage)
            checksum, reading, _ = write_raw_rows(RawReader(files, ReadOptions.of(sheet, columns)), store.path(RAW))
        except DataError as error:
            return Report.of_unreadable(vintage, str(error), (gate.name for gate in GATES))
        raw = store.record(RAW, checksum, Fingerprint("", "", "", {}, pl.__version__), version="")
        stages = prepare_stages(number_stages(STAGES), PROFILE_SPEC.raw_columns, tables)
        checkpoints = run_stages(stages, raw, store, dict.fromkeys(stages, CheckpointPlan()), Phases())
        table = combine_checkpoints(list(checkpoints.values()))
        return _report(table, reading, tables, policy, vintage, is_the_nation(file.name for file in files))


def _is_processed_file(path: Path) -> bool:
    expected = HeaderSpec({"EIN", *map(normal_name, FILED_COLUMNS.values())})
    try:
        header = CsvReader(list_tables(path)[0], expected, peek=True).header
    except EmptyTable:
        return False
    return "ORG_NAME_RAW" in map(normal_name, header.names)


def _validate_frame(frame: pl.LazyFrame, lookups: Lookups, policy: Policy) -> Report:
    schema = frame.collect_schema()
    columns = all_columns(lookups)
    derived = [column for column in columns if column.name in schema]
    is_raw = not derived or ("EIN" in schema and len(derived) < len(columns))
    if is_raw:
        fields = [name for name in IRS_COLUMNS if name in schema]
        raw = frame.select(name if name in fields else pl.lit(None).alias(name) for name in IRS_COLUMNS)
        table = transform(in_irs_spelling(raw.collect()), lookups)
    elif problems := _type_problems(frame, columns):
        return _report_of_type_problems(problems)
    else:
        fields = list(IRS_COLUMNS)
        typed = frame.with_columns(_typed(column, schema) for column in columns)
        if "EIN" not in schema:
            typed = typed.with_columns(as_filed())
        table = typed.collect()

    # A frame does not say which layout it came from, but only the legacy layout has none of these fields.
    lacks_modern_fields = all(table[name].is_null().all() for name in ("STATUS", "AFFILIATION", "ASSET_CD"))
    is_legacy = table.height > 0 and len(fields) == len(IRS_COLUMNS) and lacks_modern_fields
    reading: Reading = {
        "layout": Layout.LEGACY if is_legacy else Layout.IRS,
        "fields": fields,
        "files": [],
        "lines_read": table.height,
        "rows": table.height,
        "excluded": {},
    }
    return _report(SplitTable(table.lazy()), reading, lookups, policy)


def _report_of_type_problems(problems: list[Row]) -> Report:
    failure = Check(
        name="processed_schema",
        severity="error",
        status="failed",
        tolerance=0,
        count=len(problems),
        seen=f"Missing, or of the wrong type: {', '.join(row['column'] for row in problems)}",
        expected="the declared columns",
        advice="Validate the original file that bmfkit wrote, with its columns unchanged.",
        examples=problems,
    )
    return Report(None, [failure])


def _typed(column: Column, schema: pl.Schema) -> pl.Expr:
    """Cast a column to its declared type, since a processed CSV is read as text. An invalid value becomes null."""
    values = pl.col(column.name)
    is_text = schema[column.name] == pl.String
    if is_text and column.dtype is pl.Boolean:
        return values.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
    if is_text and column.dtype is pl.Date:
        return values.str.to_date("%Y-%m-%d", strict=False)
    return values.cast(column.dtype, strict=False)


def _type_problems(frame: pl.LazyFrame, columns: Sequence[Column]) -> list[Row]:
    schema = frame.collect_schema()
    problems: list[Row] = []
    for column in columns:
        if column.name not in schema:
            problems.append({"column": column.name, "found": "nothing"})
        elif schema[column.name] != column.dtype:
            if column.dtype is pl.String and schema[column.name].is_numeric():
                wrong = frame  # a code that was read as a number has lost its leading zeros
            else:
                wrong = frame.filter(pl.col(column.name).is_not_null(), _typed(column, schema).is_null())
            example = wrong.select(column.name).head(1).collect()
            if example.height:
                problems.append({"column": column.name, "found": str(example.item()), "expected": str(column.dtype)})
    return problems


def _report(
    table: SplitTable,
    reading: Reading,
    lookups: Lookups,
    policy: Policy,
    vintage: str | None = None,
    is_national: bool = False,
) -> Report:
    raw = measure_raw(table.select(IRS_COLUMNS), PROFILE_SPEC, vintage)
    scope = Scope.of(raw["rows_by_area"], from_national_source=is_national)
    measured = measure_table(table, all_columns(lookups), PROFILE_SPEC, lookups)
    return run_gates(GATES, GateInput(reading, raw, scope, vintage, table=measured), policy)
