"""What a run gives back."""

from dataclasses import dataclass, field
from pathlib import Path

from bmfkit.core.wording import counted
from bmfkit.download.source import NOT_FETCHED
from bmfkit.pipeline import stages
from bmfkit.pipeline.execute import Build
from bmfkit.pipeline.phases import Phase, Phases
from bmfkit.pipeline.plan import Plan
from bmfkit.pipeline.replacing import check_lookups, check_replacement
from bmfkit.quality.pages import render
from bmfkit.quality.report import Report
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import INTERMEDIATE, MANIFEST, PAGE, Workspace


@dataclass(frozen=True, repr=False)
class RunResult:
    vintage: str
    status: str  # built, unchanged, stopped or planned
    root: Path
    paths: dict[str, Path]  # outputs as processed_parquet and the like; checkpoints as 01_raw and the like
    report: Report | None
    phases: list[Phase]
    dataset: str
    others: dict[str, "RunResult"] = field(default_factory=dict)  # by dataset, after a run of all

    @classmethod
    def of(
        cls, staged: Build, status: str, report: Report, phases: Phases, manifest: Manifest | None = None
    ) -> "RunResult":
        paths = staged.plan.paths
        files = {
            name.replace(".", "_"): paths.output(name)
            for name in ([*manifest.outputs, MANIFEST, PAGE] if manifest else [])
        }
        if staged.plan.request.checkpoints:
            files |= {name: checkpoint.path for name, checkpoint in staged.checkpoints.items()}
        targets = {name: path for name, path in files.items() if path.exists()}
        return cls(
            paths.vintage, status, paths.workspace.root, targets, report, list(phases.by_name.values()), paths.dataset
        )

    @property
    def label(self) -> str:
        return Workspace(self.root).paths(self.vintage, self.dataset).label

    @property
    def rows(self) -> int:
        return self.report.rows if self.report else 0

    @property
    def timings(self) -> dict[str, float]:
        """Seconds, by phase."""
        return {phase.name: phase.seconds for phase in self.phases}

    @property
    def seconds(self) -> float:
        return sum(self.timings.values())

    def __repr__(self) -> str:
        headline = f"{self.label} {self.status}: {counted(self.rows, 'row')} in {self.seconds:.1f} s"
        return "\n".join([headline, *(f"  {phase}" for phase in self.phases), *map(repr, self.others.values())])

    def _repr_html_(self) -> str:
        paths = {
            name: path.relative_to(self.root) if path.is_relative_to(self.root) else path
            for name, path in self.paths.items()
        }
        return render("card.html", report=self.report, phases=self.phases, paths=paths)


def planned(plan: Plan, phases: Phases) -> RunResult:
    """A dry run's result: the plan, phase by phase."""
    check_plan(plan)
    source = plan.offer or plan.copy
    lines: list[tuple[str, bool, str | None]] = [
        ("extraction", not plan.copy, ", ".join(source.locations[:4] if source else ()))
    ]
    lines += [(step.phase, not step.reuses, step.reason) for step in plan.steps]
    if not plan.request.stop_after:
        lines.append(("post-validation", not plan.standing, None if plan.standing else plan.reason))
        if INTERMEDIATE in (*plan.writes, *plan.request.outputs):
            lines.append(("intermediate", INTERMEDIATE in plan.writes, None))
        lines.append(("processed", bool(plan.writes), plan.reason if plan.standing else None))
    for name, runs, note in lines:
        phases.add(Phase(name, "would run" if runs else "would reuse", note or ""))
    paths = plan.paths
    return RunResult(
        paths.vintage, "planned", paths.workspace.root, {}, None, list(phases.by_name.values()), paths.dataset
    )


def check_plan(plan: Plan) -> None:
    """Raise what a run would, as far as that can be told without fetching or reading."""
    if plan.input != NOT_FETCHED:
        check_replacement(plan)
    check_lookups(plan)
    if plan.steps:
        stages.declare(plan.request)
