"""The quality report. A report is data: the JSON file and the HTML page are views of it."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

import polars as pl

from bmfkit.core.arguments import option
from bmfkit.core.wording import counted
from bmfkit.quality import pages
from bmfkit.quality.measurements import Baseline, RawProfile, Reading, Row, TableProfile
from bmfkit.workspace import documents, migrations
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import REPORT, Workspace

Severity = Literal["fatal", "error", "warning"]
Status = Literal["failed", "accepted", "warned", "passed"]  # most urgent first
Verdict = Literal["passed", "failed"]
#: The name of the only check in the report of a source that could not be read.
UNREADABLE = "readable_source"


@dataclass(frozen=True)
class Suggestion:
    """An argument that may help with a check. It is never stored, because its spelling depends on the caller."""

    purpose: str
    keyword: str
    flag: str
    value: str | bool | None = None

    def __str__(self) -> str:
        return f"To {self.purpose}, use {option(self.keyword, self.value, flag=self.flag)}."

    @property
    def command_option(self) -> str:
        """The spelling for saved pages, which must be the same whether Python or the command wrote them."""
        return f"{self.flag} {self.value}" if isinstance(self.value, str) else self.flag


_SET_MONTH = Suggestion("set the month", "month", "--month")
#: By gate name. These follow the gate's stored advice in messages and on pages.
SUGGESTIONS = {
    "required_fields": [
        Suggestion("map a heading to an IRS column", "columns", "--column"),
        Suggestion("continue with nulls", "strict", "--no-strict", False),
    ],
    "unread_tables": [Suggestion("choose the sheets to read", "sheet", "--sheet")],
    "rows_preserved": [Suggestion("rebuild without the checkpoints", "force", "--force", True)],
    "new_codes": [Suggestion("add labels", "lookups", "--lookups")],
    "lost_states": [Suggestion("download only some states", "state", "--state")],
    "later_rulings": [_SET_MONTH],
    "rulings_in_order": [_SET_MONTH],
    "postings_fit_month": [_SET_MONTH],
}


@dataclass(frozen=True)
class Check:
    """The result of one quality gate. `str(check)` describes it, and says what to do.

    Attributes:
        name: The gate's name, which `accept` and `tolerances` take.
        severity: What a failure does. "warning" is only reported, "error" stops the run unless you accept it, and
            "fatal" always stops the run.
        status: "passed", "warned", "failed", or "accepted" for a problem that you chose to allow.
        tolerance: The limit that the gate applied.
        count: The number that the gate counted: rows, values, columns or states, as `seen` says.
        seen: What the gate found.
        expected: What the gate requires.
        advice: What to do if the check did not pass.
        examples: Up to ten examples, each a dict.
    """

    name: str
    severity: Severity
    status: Status
    tolerance: float
    count: int
    seen: str
    expected: str
    advice: str
    examples: list[Row]

    @property
    def suggestions(self) -> list[Suggestion]:
        """The arguments that may help, or none if the check passed."""
        if self.status == "passed":
            return []
        suggestions = list(SUGGESTIONS.get(self.name, []))
        if self.status == "failed" and self.severity == "error":
            suggestions.append(Suggestion("accept the data as it is", "accept", "--accept", self.name))
        return suggestions

    def __str__(self) -> str:
        lines = [f"{self.name} {self.status}: {self.seen}; expected {self.expected}. {self.advice}".rstrip()]
        if self.status == "failed":
            for row in self.examples[:3]:
                lines.append(", ".join(f"{key}={_example_value(value)}" for key, value in row.items()))
        lines += map(str, self.suggestions)
        return "\n    ".join(lines)


def _example_value(value: object) -> str:
    if value is None:
        return "null"
    if isinstance(value, list):
        return " or ".join(map(_example_value, value))
    return repr(value)[:200]


@dataclass(frozen=True)
class Attempt:
    """A run that failed its checks, and so built nothing."""

    at: str
    source_sha256: str
    release_date: str | None
    consequence: str


@dataclass(frozen=True, repr=False)
class Report:
    """The quality report of a table: its measurements, and the result of each gate.

    `bmfkit.validate` returns a report, and the result of `bmfkit.run` has one as `.report`. Printing a report shows the
    verdict and every check that did not pass.

    Attributes:
        vintage: The month, such as "2026-04", or None if it is unknown.
        checks: The result of each gate that applied.
        scope: The part of the nation that the table covers, in words.
        reading: The lines read, the rows kept and the lines excluded. None if the source could not be read.
        pre_validation: The measurements of the raw fields. None if the source could not be read.
        post_validation: The measurements of the derived columns. None if the run stopped before it measured them.
        change: The rows and completeness beside those of the previous vintage, if there is one.
        replaced: The measurements of the build that this one replaced, if there was one.
        not_run: The names of the gates that the run did not reach.
        attempt: When the run was tried and what became of it. Only the saved report of a failed run has this.
    """

    vintage: str | None
    checks: list[Check]
    scope: str | None = None
    reading: Reading | None = None
    pre_validation: RawProfile | None = None
    post_validation: TableProfile | None = None
    change: dict[str, Any] | None = None
    replaced: Baseline | None = None
    not_run: list[str] = field(default_factory=list)
    attempt: Attempt | None = None

    @classmethod
    def of_unreadable(cls, vintage: str | None, problem: str, gates: Iterable[str]) -> "Report":
        """Return the report of a source that could not be read, so that none of these gates ran."""
        check = Check(
            name=UNREADABLE,
            severity="fatal",
            status="failed",
            tolerance=0,
            count=1,
            seen=problem.rstrip("."),
            expected="a complete, readable file",
            advice="",
            examples=[],
        )
        return cls(vintage, [check], not_run=list(gates))

    @classmethod
    def read(cls, path: Path) -> "Report":
        """Read a report from its JSON file. Raises DataError if the file is damaged, or from a newer bmfkit."""
        advice = "Delete the file, and run that month again."
        return documents.read(path, cls, if_damaged=advice, upgrade=migrations.upgrade_report)

    @classmethod
    def stored_with(cls, manifest: Manifest, workspace: Workspace) -> "Report | None":
        """Read a built vintage's report. Returns None if the file has been lost or changed."""
        if not manifest.has_intact(workspace, REPORT):
            return None
        return cls.read(workspace.root / manifest.outputs[REPORT].path)

    def with_status(self, *statuses: Status) -> list[Check]:
        """Return the checks that have any of these statuses, grouped in the order of the arguments."""
        return [check for status in statuses for check in self.checks if check.status == status]

    @property
    def passed(self) -> bool:
        """Whether no check failed. Warnings and accepted failures do not count."""
        return not self.with_status("failed")

    @property
    def verdict(self) -> Verdict:
        """The overall result: "passed" or "failed"."""
        return "passed" if self.passed else "failed"

    @property
    def rows(self) -> int:
        """The number of rows that were checked, or 0 if the source could not be read."""
        return self.pre_validation["rows"] if self.pre_validation else 0

    def to_dict(self) -> dict[str, Any]:
        """Return the report as its JSON file has it: the attributes, plus `verdict`, `rows` and `accepted`."""
        accepted = [check.name for check in self.with_status("accepted")]
        return documents.fields_of({"verdict": self.verdict, "rows": self.rows, "accepted": accepted} | vars(self))

    def to_frame(self) -> pl.DataFrame:
        """Return a row for each check, with every attribute of `Check` except the examples."""
        return pl.DataFrame([asdict(check) | {"examples": None} for check in self.checks]).drop("examples")

    def to_html(self) -> str:
        """Return the report as one HTML page that works offline."""
        return pages.report_page(self)

    def _repr_html_(self) -> str:
        return pages.render("card.html", report=self, phases=[], paths={})

    def __repr__(self) -> str:
        counts = {status: len(self.with_status(status)) for status in get_args(Status)}
        tally = ", ".join(f"{count} {status}" for status, count in counts.items() if count)
        headline = f"{self.vintage or 'The table'} {self.verdict}: {counted(self.rows, 'row')}; checks: {tally}"
        return "\n".join([headline, *(f"  {check}" for check in self.with_status("failed", "accepted", "warned"))])
