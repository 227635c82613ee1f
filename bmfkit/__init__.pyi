from . import transforms as transforms
from .core.errors import (
    BmfError as BmfError,
    BmfWarning as BmfWarning,
    DataError as DataError,
    GateError as GateError,
    NotFoundError as NotFoundError,
    NotPostedError as NotPostedError,
    TransferError as TransferError,
    UsageError as UsageError,
)
from .core.progress import Progress as Progress
from .datasets.bmf.reader import read_raw as read_raw
from .download.source import Endpoints as Endpoints
from .factsheet.profile import Profile as Profile, profile as profile
from .grantees.check import check as check
from .lists.enrich import enrich as enrich
from .lists.match import match as match
from .operations.backfill import backfill as backfill
from .operations.maintenance import prune as prune, remove as remove, verify as verify
from .operations.preview import preview as preview
from .operations.status import (
    load_checkpoint as load_checkpoint,
    overdue as overdue,
    remote_vintages as remote_vintages,
    runs as runs,
    status as status,
    vintages as vintages,
)
from .operations.validate import processed_schema as processed_schema, raw_schema as raw_schema, validate as validate
from .pipeline.run import RunResult as RunResult, run as run
from .quality.report import Check as Check, Report as Report
from .query.citation import citation as citation
from .query.cohort import cohort as cohort, cohort_steps as cohort_steps
from .query.count import count as count
from .query.geography import add_geography as add_geography
from .query.load import load as load, scan as scan
from .query.output import export as export
from .query.reference import dictionary as dictionary, export_lookups as export_lookups, lookup as lookup
from .query.search import search as search
from .query.show import Organization as Organization, explain as explain, show as show
from .timeline.births_and_exits import births_and_exits as births_and_exits
from .timeline.diff import diff as diff
from .timeline.diff_result import Diff as Diff
from .timeline.history import history as history
from .timeline.panel import panel as panel
from .timeline.spells import spells as spells
from .timeline.sql import sql as sql
from .timeline.unified import unified as unified, unify as unify
from .transforms.long_tables import activities as activities, classifications as classifications
from .transforms.stages import transform as transform
from .workspace.run_log import Phase as Phase

__version__: str
