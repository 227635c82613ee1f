"""The quality report. It is data first: the JSON file and the HTML page are views of it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import polars as pl

from bmfkit.quality.profiles import RawProfile, Reading, Row, TableProfile
from bmfkit.store.manifest import FORMAT_VERSION, Manifest
from bmfkit.store.workspace import Workspace

Status = Literal["failed", "accepted", "warned", "passed"]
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
        text = f"{self.name} {self.status}: {self.seen}; expected {self.expected}. {self.advice}"
        if self.status == "failed":
            text += "".join(
                f"\n    {', '.join(f'{key}={value!r}' for key, value in row.items())}" for row in self.examples[:3]
            )
            text += f"\n    If the data is right as it is: --accept {self.name}" * (self.severity == "error")
        return text


@dataclass(frozen=True, repr=False)
class Report:
    vintage: str | None
    checks: list[Check]
    scope: str | None = None
    reading: Reading | None = None
    pre_validation: RawProfile | None = None
    post_validation: TableProfile | None = None
    change: dict[str, Any] | None = None

    @classmethod
    def of_unreadable(cls, vintage: str | None, error: Exception) -> "Report":
        seen = str(error).rstrip(".")
        return cls(vintage, [Check("readable_source", "fatal", "failed", 0, 1, seen, "a whole, readable file", "", [])])

    @classmethod
    def read(cls, path: Path) -> "Report":
        fields = json.loads(path.read_text(encoding="utf-8"))
        fields["checks"] = [Check(**check) for check in fields["checks"]]
        return cls(**{name: fields[name] for name in cls.__dataclass_fields__})

    @classmethod
    def stored_with(cls, manifest: Manifest, workspace: Workspace) -> "Report | None":
        """A built vintage's report, unless it has been lost or changed."""
        name = "quality_report.json"
        return cls.read(workspace.output(manifest.vintage, name)) if manifest.has_intact(workspace, name) else None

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
        summary = {"format_version": FORMAT_VERSION, "verdict": self.verdict, "rows": self.rows, "accepted": accepted}
        return summary | asdict(self)

    def to_frame(self) -> pl.DataFrame:
        """A row for each check."""
        return pl.DataFrame([asdict(check) | {"examples": None} for check in self.checks]).drop("examples")

    def to_html(self) -> str:
        """One self-contained page."""
        from bmfkit.quality.pages import report_page

        return report_page(self)

    def _repr_html_(self) -> str:
        from bmfkit.quality.pages import report_card

        return report_card(self)

    def __repr__(self) -> str:
        tally = ", ".join(f"{len(found)} {status}" for status in URGENCY if (found := self.with_status(status)))
        headline = f"{self.vintage or 'The table'} {self.verdict}: {self.rows:,} rows; checks: {tally}"
        return "\n".join([headline, *(f"  {check}" for check in self.with_status("failed", "accepted", "warned"))])
