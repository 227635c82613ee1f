"""The files of a vintage. All are staged first, and appear together when the manifest is committed."""

import base64
import datetime as dt
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock

from bmfkit import __version__
from bmfkit.errors import DataError
from bmfkit.files import HashingWriter, atomic, sha256, write_json, write_text
from bmfkit.layout import Layout
from bmfkit.parquet import ROW_GROUP, as_strings, row_count
from bmfkit.pipeline.build import Build
from bmfkit.pipeline.checkpoints import side_by_side
from bmfkit.pipeline.fingerprints import RAW, current_rules
from bmfkit.pipeline.raw_checkpoint import exclusions_of
from bmfkit.quality.accounts import EXCLUSIONS
from bmfkit.quality.pages import index_page
from bmfkit.quality.report import Report
from bmfkit.store import catalog
from bmfkit.store.manifest import FORMAT_VERSION, Manifest, StoredFile
from bmfkit.store.swap import staged
from bmfkit.store.workspace import Workspace
from bmfkit.transforms.dictionary import declared_columns
from bmfkit.transforms.stages import all_columns
from bmfkit.vintage import posting_day, shift

TABLES = ("intermediate.parquet", "processed.parquet", "processed.csv")
REPORT_FILES = ("quality_report.json", "quality_report.html", "exclusions.csv")
FORMULA_START = r"^([=+\-@\t\r])"


def stage_tables(build: Build) -> list[str]:
    """Stage the tables that are not already there, in one pass over the checkpoints. Gives their names."""
    existing = build.existing if build.standing_report else None
    if existing:
        build.outputs = {name: existing.outputs[name] for name in TABLES if existing.has_intact(build.workspace, name)}
    needed = [name for name in (["processed.parquet"] if build.options.lean else TABLES) if name not in build.outputs]
    if not needed:
        return []
    table = side_by_side(list(build.checkpoints.values()))
    derived = table.select(column.name for column in all_columns(build.lookups))
    with ExitStack() as stack:
        drafts = {name: stack.enter_context(atomic(_staged(build, name))) for name in needed}
        files = {name: HashingWriter(stack.enter_context(draft.open("wb"))) for name, draft in drafts.items()}
        pl.collect_all(
            _sink(table if name.startswith("intermediate") else derived, name, file) for name, file in files.items()
        )
    rows = build.evidence.raw["rows"]
    for name in needed:
        if name.endswith(".parquet") and (written := row_count(_staged(build, name))) != rows:
            raise DataError(f"{name} came out with {written:,} rows, not {rows:,}. Run again with --force.")
        _record(build, name, files[name].hash.hexdigest(), rows)
    return needed


def _sink(table: pl.LazyFrame, name: str, file: Any) -> pl.LazyFrame:
    if name.endswith(".csv"):
        return table.sink_csv(file, lazy=True)
    # Enums are written three times as fast, to the same pages. Only the schema in the footer says they are text.
    schema = as_strings(table.clear()).collect().to_arrow(compat_level=pl.CompatLevel.oldest()).schema
    footer = {"ARROW:schema": base64.b64encode(schema.serialize()).decode()}
    # LZ4 is read over twice as fast as zstd, and statistics let a lookup by EIN skip most row groups.
    is_queried = name == "processed.parquet"
    return table.sink_parquet(
        file, compression="lz4", statistics=is_queried, row_group_size=ROW_GROUP, metadata=footer, lazy=True
    )


def stage_documents(build: Build, report: Report) -> list[str]:
    """Stage the reports and the data dictionary. Gives their names."""
    write_reports(build, report, {name: _staged(build, name) for name in REPORT_FILES})
    dictionary = data_dictionary(report)
    write_text(_staged(build, "data_dictionary.csv"), _as_csv(dictionary))
    excluded = build.evidence.reading["lines_read"] - report.rows
    rows = dict.fromkeys(REPORT_FILES) | {"data_dictionary.csv": dictionary.height, "exclusions.csv": excluded}
    for name, count in rows.items():
        _record(build, name, sha256(_staged(build, name)), count)
    return list(rows)


def write_reports(build: Build, report: Report, paths: Mapping[str, Path]) -> None:
    raw = build.checkpoints.get(RAW)
    write_json(paths["quality_report.json"], report.to_dict())
    write_text(paths["quality_report.html"], report.to_html())
    write_text(paths["exclusions.csv"], _as_csv(exclusions_of(raw) if raw else pl.DataFrame(schema=EXCLUSIONS)))


def data_dictionary(report: Report) -> pl.DataFrame:
    assert report.post_validation
    measured = [
        (
            name,
            column["nulls"],
            round(1 - column["completeness"], 6),
            column["distinct"],
            " | ".join(column["samples"]) or None,
        )
        for name, column in report.post_validation["columns"].items()
    ]
    names = ["name", "null_count", "null_share", "distinct_count", "sample_values"]
    return declared_columns().join(pl.DataFrame(measured, names, orient="row"), on="name", maintain_order="left")


def _as_csv(table: pl.DataFrame) -> str:
    """These files are for people, who open them in spreadsheets. A quoted line must not run as a formula."""
    return table.with_columns(pl.col(pl.String).str.replace(FORMULA_START, "'$1")).write_csv()


def _staged(build: Build, name: str) -> Path:
    return staged(build.workspace.output(build.vintage, name))


def _record(build: Build, name: str, checksum: str, rows: int | None) -> None:
    path = build.workspace.output(build.vintage, name).relative_to(build.workspace.root).as_posix()
    size = _staged(build, name).stat().st_size
    build.outputs[name] = StoredFile(path, checksum, size, rows, rebuildable=name == "intermediate.parquet")


def manifest_of(build: Build, report: Report) -> Manifest:
    capture, evidence = build.capture, build.evidence
    layout = evidence.reading["layout"]
    release = build.vintage
    if layout == Layout.MIRROR or (capture.kind == "nccs" and layout != Layout.LEGACY):
        # NCCS copies the file on the 1st, before that month's release. The IRS has no January release.
        release = shift(build.vintage, -2 if build.vintage.endswith("-02") else -1)
    # A local path says something about its owner, and a manifest may be published.
    urls = [location for location in capture.locations if "://" in location]
    return Manifest(
        format_version=FORMAT_VERSION,
        bmfkit_version=__version__,
        vintage=build.vintage,
        release=release,
        release_date=capture.release_date or posting_day(release).isoformat(),
        built_at=dt.datetime.now(dt.UTC).isoformat(timespec="seconds"),
        rows=report.rows,
        rows_by_area=evidence.raw["rows_by_area"],
        scope=evidence.scope,
        layout=layout,
        fields=evidence.reading["fields"],
        source={
            "kind": capture.kind,
            "urls": urls,
            "sha256": capture.sha256,
            "files": list(map(asdict, capture.files)),
        },
        rules=current_rules(build.lookups, layout),
        build=build.key(),
        verdict=report.verdict,
        accepted=[check.name for check in report.with_status("accepted")],
        outputs=build.outputs,
    )


def write_index(workspace: Workspace) -> None:
    with FileLock(workspace.lock("index")):
        page, path = index_page(catalog.manifests(workspace)), workspace.report_index
        for litter in path.parent.glob(f".{path.name}.*.tmp"):
            litter.unlink()
        if not path.exists() or path.read_bytes() != page.encode():
            write_text(path, page)
