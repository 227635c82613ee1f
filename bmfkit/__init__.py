"""The IRS Business Master File of tax-exempt organizations as a clean, typed, documented table."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names are imported on first use, so that `import bmfkit` and `bmfkit --help` stay quick.
_HOMES = {
    "analysis.cohorts": ["cohort", "cohort_steps"],
    "analysis.counting": ["count"],
    "analysis.enriching": ["enrich"],
    "analysis.explaining": ["explain", "show"],
    "analysis.exporting": ["export"],
    "analysis.geography": ["add_geography"],
    "analysis.loading": ["load", "scan"],
    "analysis.querying": ["sql"],
    "analysis.reference": ["dictionary", "export_lookups", "lookup"],
    "analysis.searching": ["search"],
    "catalog": ["vintages"],
    "errors": ["BmfError", "BmfWarning", "DataError", "GateError", "NotFoundError", "TransferError", "UsageError"],
    "pipeline.checkpoints": ["load_checkpoint"],
    "pipeline.freshness": ["overdue", "status"],
    "pipeline.run_log": ["runs"],
    "pipeline.running": ["run"],
    "pipeline.upkeep": ["prune", "verify"],
    "quality.schemas": ["processed_schema", "raw_schema"],
    "quality.validating": ["validate"],
    "sources.endpoints": ["Endpoints"],
    "sources.locating": ["remote_vintages"],
    "sources.reader": ["read_raw"],
    "timeline.backfilling": ["backfill"],
    "timeline.changes": ["diff"],
    "timeline.histories": ["history"],
    "timeline.unifying": ["births_and_exits", "unified", "unify"],
    "transforms.long_tables": ["activities", "classifications"],
    "transforms.stages": ["transform"],
}
__all__ = [
    "BmfError",
    "BmfWarning",
    "DataError",
    "Endpoints",
    "GateError",
    "NotFoundError",
    "TransferError",
    "UsageError",
    "activities",
    "add_geography",
    "backfill",
    "births_and_exits",
    "classifications",
    "cohort",
    "cohort_steps",
    "count",
    "dictionary",
    "diff",
    "enrich",
    "explain",
    "export",
    "export_lookups",
    "history",
    "load",
    "load_checkpoint",
    "lookup",
    "overdue",
    "processed_schema",
    "prune",
    "raw_schema",
    "read_raw",
    "remote_vintages",
    "run",
    "runs",
    "scan",
    "search",
    "show",
    "sql",
    "status",
    "transform",
    "transforms",
    "unified",
    "unify",
    "validate",
    "verify",
    "vintages",
]

if TYPE_CHECKING:
    from bmfkit import transforms
    from bmfkit.analysis.cohorts import cohort, cohort_steps
    from bmfkit.analysis.counting import count
    from bmfkit.analysis.enriching import enrich
    from bmfkit.analysis.explaining import explain, show
    from bmfkit.analysis.exporting import export
    from bmfkit.analysis.geography import add_geography
    from bmfkit.analysis.loading import load, scan
    from bmfkit.analysis.querying import sql
    from bmfkit.analysis.reference import dictionary, export_lookups, lookup
    from bmfkit.analysis.searching import search
    from bmfkit.catalog import vintages
    from bmfkit.errors import BmfError, BmfWarning, DataError, GateError, NotFoundError, TransferError, UsageError
    from bmfkit.pipeline.checkpoints import load_checkpoint
    from bmfkit.pipeline.freshness import overdue, status
    from bmfkit.pipeline.run_log import runs
    from bmfkit.pipeline.running import run
    from bmfkit.pipeline.upkeep import prune, verify
    from bmfkit.quality.schemas import processed_schema, raw_schema
    from bmfkit.quality.validating import validate
    from bmfkit.sources.endpoints import Endpoints
    from bmfkit.sources.locating import remote_vintages
    from bmfkit.sources.reader import read_raw
    from bmfkit.timeline.backfilling import backfill
    from bmfkit.timeline.changes import diff
    from bmfkit.timeline.histories import history
    from bmfkit.timeline.unifying import births_and_exits, unified, unify
    from bmfkit.transforms.long_tables import activities, classifications
    from bmfkit.transforms.stages import transform


def __getattr__(name: str) -> Any:
    if name == "transforms":
        return import_module("bmfkit.transforms")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"bmfkit.{module}"), name)
    raise AttributeError(f"module 'bmfkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
