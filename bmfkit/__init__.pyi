from . import transforms as transforms
from .analysis.cohorts import cohort as cohort, cohort_steps as cohort_steps
from .analysis.counting import count as count
from .analysis.enriching import enrich as enrich
from .analysis.explaining import explain as explain, show as show
from .analysis.exporting import export as export
from .analysis.loading import load as load, scan as scan
from .analysis.matching import match as match
from .analysis.places import add_geography as add_geography
from .analysis.preview import preview as preview
from .analysis.reference import dictionary as dictionary, export_lookups as export_lookups, lookup as lookup
from .analysis.searching import search as search
from .datasets.bmf.reader import read_raw as read_raw
from .datasets.bmf.sources import remote_vintages as remote_vintages
from .datasets.bmf.validation import (
    processed_schema as processed_schema,
    raw_schema as raw_schema,
    validate as validate,
)
from .errors import (
    BmfError as BmfError,
    BmfWarning as BmfWarning,
    DataError as DataError,
    GateError as GateError,
    NotFoundError as NotFoundError,
    TransferError as TransferError,
    UsageError as UsageError,
)
from .fetch.endpoints import Endpoints as Endpoints
from .pipeline.backfill import backfill as backfill
from .pipeline.log import runs as runs
from .pipeline.remove import remove as remove
from .pipeline.runner import run as run
from .pipeline.status import (
    load_checkpoint as load_checkpoint,
    overdue as overdue,
    status as status,
    vintages as vintages,
)
from .standing.checking import check as check
from .store.upkeep import prune as prune, verify as verify
from .timeline.changes import diff as diff
from .timeline.histories import history as history
from .timeline.panels import panel as panel
from .timeline.querying import sql as sql
from .timeline.turnover import births_and_exits as births_and_exits
from .timeline.unifying import unified as unified, unify as unify
from .transforms.long_tables import activities as activities, classifications as classifications
from .transforms.stages import transform as transform

__version__: str
