"""The quality report. It is data first: the JSON file and the HTML page are views of it."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import polars as pl

from bmfkit.core.wording import counted
from bmfkit.quality import pages
from bmfkit.quality.measurements import Baseline, RawProfile, Reading, Row, TableProfile
from bmfkit.workspace import documents
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import REPORT, Workspace

Status = Literal["failed", "accepted", "warned", "passed"]
UNREADABLE = "readable_source"
URGENCY = ("failed", "accepted", "warned", "passed")


@dataclass(frozen=True)
class Check:
    """One gate's result."""

    name: str
    severity: str
    status: Status
    tolerance: float
    count: int
    seen: str
    expected: str
    advice: str
    examples: list[Row]

    def __str__(self) -> str:
        text = f"{self.name} {self.status}: {self.seen}; expected {self.expected}. {self.advice}".rstrip()
        if self.status == "failed":
            for row in self.examples[:3]:
                text += "\n    " + ", ".join(f"{key}={_shown(value)}" for key, value in row.items())
            if self.severity == "error":
                text += f"\n    If the data is right as it is: --accept {self.name}"
        return text


def _shown(value: object) -> str:
    return (
        " or ".join(map(_shown, value)) if isinstance(value, list) else "null" if value is None else repr(value)[:200]
    )


@dataclass(frozen=True)
class Attempt:
    """A run that failed its checks, and so built nothing."""

    at: str
    source_sha256: str
    release_date: str | None
    consequence: str


@dataclass(frozen=True, repr=False)
class Report:
    vintage: str | None
    checks: list[Check]
    scope: str | None = None
    reading: Reading | None = None
    pre_validation: RawProfile | None = None
    post_validation: TableProfile | None = None
    change: dict[str, Any] | None = None
    replaced: Baseline | None = None
    not_run: list[str] = field(default_factory=list)  # the gates that the run stopped short of
    attempt: Attempt | None = None

    @classmethod
    def of_unreadable(cls, vintage: str | None, problem: str, gates: Iterable[str]) -> "Report":
        check = Check(UNREADABLE, "fatal", "failed", 0, 1, problem.rstrip("."), "a whole, readable file", "", [])
        return cls(vintage, [check], not_run=list(gates))

    @classmethod
    def read(cls, path: Path) -> "Report":
        return documents.read(path, cls, if_damaged="Delete it and run that month again.")

    @classmethod
    def stored_with(cls, manifest: Manifest, workspace: Workspace) -> "Report | None":
        """A built vintage's report, unless it has been lost or changed."""
        return (
            cls.read(workspace.root / manifest.outputs[REPORT].path) if manifest.has_intact(workspace, REPORT) else None
        )

    def with_status(self, *statuses: str) -> list[Check]:
        return [check for status in statuses for check in self.checks if check.status == status]

    @property
    def passed(self) -> bool:
        return not self.with_status("failed")

    @property
    def verdict(self) -> str:
        return "passed" if self.passed else "failed"

    @property
    def rows(self) -> int:
        return self.pre_validation["rows"] if self.pre_validation else 0

    def to_dict(self) -> dict[str, Any]:
        accepted = [check.name for check in self.with_status("accepted")]
        return documents.fields_of({"verdict": self.verdict, "rows": self.rows, "accepted": accepted} | vars(self))

    def to_frame(self) -> pl.DataFrame:
        """A row for each check."""
        return pl.DataFrame([asdict(check) | {"examples": None} for check in self.checks]).drop("examples")

    def to_html(self) -> str:
        """One self-contained page."""
        return pages.report_page(self)

    def _repr_html_(self) -> str:
        return pages.render("card.html", report=self, phases=[], paths={})

    def __repr__(self) -> str:
        tally = ", ".join(f"{len(found)} {status}" for status in URGENCY if (found := self.with_status(status)))
        headline = f"{self.vintage or 'The table'} {self.verdict}: {counted(self.rows, 'row')}; checks: {tally}"
        return "\n".join([headline, *(f"  {check}" for check in self.with_status("failed", "accepted", "warned"))])
