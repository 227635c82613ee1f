"""The measurements of a table. They are plain data, so gates can judge them again without reading the table.

Reports store all of these types as JSON, so a field must never be renamed. A `NotRequired` field is missing from some
stored reports. An "area" is a state, DC, Puerto Rico, or XX for everywhere else.
"""

from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

from bmfkit.workspace.scope import Scope

Row = dict[str, Any]
#: The number of examples that a finding keeps.
EXAMPLES = 5


class Finding(TypedDict):
    """How many times something occurred, with a few examples."""

    count: int
    examples: list[Row]


class EinRange(TypedDict):
    """The EINs of one file that is sorted by EIN."""

    file: str
    rows: int
    lowest: int
    highest: int


class Reading(TypedDict):
    """What was read from a source. `lines_read` equals `rows` plus the excluded lines."""

    layout: str
    fields: list[str]  # the raw fields that every file has
    files: list[Row]
    lines_read: int
    rows: int
    excluded: dict[str, Finding]  # by reason
    passed_over: NotRequired[list[Row]]  # the sheets, and files in a zip, that were skipped
    sorted_files: NotRequired[list[EinRange]]
    checksum: NotRequired[str]  # of the rows, so it does not depend on how the files were packed


class RawProfile(TypedDict):
    """The measurements taken before the transforms."""

    rows: int
    null_counts: dict[str, int]
    rows_by_area: dict[str, int]
    filled_by_area: dict[str, dict[str, int]]  # by field, then by area
    duplicate_eins: Finding
    schema_failures: Finding
    findings: NotRequired[dict[str, Finding]]  # the results of `ProfileSpec.raw_row_checks`
    newest_by_area: NotRequired[dict[str, str]]  # the latest month that any row mentions
    top_eins_by_area: NotRequired[dict[str, list[int]]]  # the first and the last of the highest 1% of the EINs
    implied_release: NotRequired[str | None]  # the result of `ProfileSpec.implied_release`


class ColumnProfile(TypedDict):
    """The measurements of one derived column."""

    nulls: int
    completeness: float  # the share of rows that are not null
    distinct: int
    samples: list[str]


class UnknownCode(TypedDict):
    """A code that occurs in the data but not in its lookup table."""

    table: str
    code: str
    rows: int
    known_undefined: bool  # the code has been in the files for years, and the IRS has never defined it


class TableProfile(TypedDict):
    """The measurements taken after the transforms."""

    rows: int
    columns: dict[str, ColumnProfile]
    schema_failures: Finding
    lost: dict[str, Finding]  # by raw field: the values that were filled, but parsed to null
    lost_by_area: dict[str, dict[str, int]]  # the same counts by field, then by area
    findings: dict[str, Finding]  # the results of `ProfileSpec.row_checks`
    unknown_codes: list[UnknownCode]
    amounts: dict[str, dict[str, int | None]]  # the `total` and the `largest` value of each amount
    counts: dict[str, list[Row]]  # the results of `ProfileSpec.breakdowns`


@dataclass(frozen=True)
class Baseline:
    """The measurements of another build that gates compare with.

    A report keeps the baseline of the build that it replaced, because that build's own files are gone.
    """

    vintage: str
    release: str
    layout: str
    scope: Scope
    source_sha256: str
    rows_by_area: dict[str, int]
    release_date: str = ""
    #: The remaining fields come from the build's report, and are empty if the report has been lost.
    filled_by_area: dict[str, dict[str, int]] = field(default_factory=dict)
    newest_by_area: dict[str, str] = field(default_factory=dict)
    top_eins_by_area: dict[str, list[int]] = field(default_factory=dict)
    completeness: dict[str, float] = field(default_factory=dict)  # by derived column
    unknown_codes: list[UnknownCode] = field(default_factory=list)
