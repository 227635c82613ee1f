"""What is measured about a table. It is plain data, so the gates can judge it again without reading the table."""

from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

from bmfkit.workspace.scope import Scope

Row = dict[str, Any]
EXAMPLES = 5


class Finding(TypedDict):
    count: int
    examples: list[Row]


class Reading(TypedDict):
    """The account of a source: `lines_read` equals `rows` plus the lines excluded."""

    layout: str
    fields: list[str]
    files: list[Row]
    lines_read: int
    rows: int
    excluded: dict[str, Finding]  # by reason
    passed_over: NotRequired[list[Row]]  # sheets and packed files


class RawProfile(TypedDict):
    rows: int
    null_counts: dict[str, int]
    rows_by_area: dict[str, int]
    filled_by_area: dict[str, dict[str, int]]  # by field
    duplicate_eins: Finding
    schema_failures: Finding
    findings: NotRequired[dict[str, Finding]]
    newest_by_area: NotRequired[dict[str, str]]  # the latest month that the rows themselves mention
    top_eins_by_area: NotRequired[dict[str, list[int]]]  # where the highest hundredth of the EINs starts and ends


class ColumnProfile(TypedDict):
    nulls: int
    completeness: float
    distinct: int
    samples: list[str]


class UnknownCode(TypedDict):
    table: str
    code: str
    rows: int
    known_undefined: bool  # it has long been in the files, and the IRS has never defined it


class TableProfile(TypedDict):
    rows: int
    columns: dict[str, ColumnProfile]
    schema_failures: Finding
    lost: dict[str, Finding]  # by field: filled, but parsed to null
    lost_by_area: dict[str, dict[str, int]]
    findings: dict[str, Finding]
    unknown_codes: list[UnknownCode]
    amounts: dict[str, dict[str, int | None]]
    counts: dict[str, list[Row]]  # rows by type, subsector, state, size and ruling year


@dataclass(frozen=True)
class Baseline:
    """A build that passed, as far as gates compare with it."""

    vintage: str
    release: str
    layout: str
    scope: Scope
    source_sha256: str
    rows_by_area: dict[str, int]
    #: These are empty if its report has been lost.
    filled_by_area: dict[str, dict[str, int]] = field(default_factory=dict)
    newest_by_area: dict[str, str] = field(default_factory=dict)
    top_eins_by_area: dict[str, list[int]] = field(default_factory=dict)
    completeness: dict[str, float] = field(default_factory=dict)  # by derived column
    unknown_codes: list[UnknownCode] = field(default_factory=list)
