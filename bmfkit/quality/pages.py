"""Rendering a report or the index of vintages as one HTML file, with no script and nothing to fetch."""

import datetime as dt
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from bmfkit.core.vintage import month_number, shift
from bmfkit.core.wording import counted, listed
from bmfkit.quality.measurements import Row
from bmfkit.workspace.catalog import OLDEST_IN_DAYS, parse_date
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import BMF, PUB78, REVOCATIONS, VintagePaths, dataset_option
from bmfkit.workspace.scope import Scope

if TYPE_CHECKING:
    from jinja2 import Environment

TITLES = {BMF: "Business Master File", PUB78: "Publication 78", REVOCATIONS: "Revocation list"}
MAX_BARS = 12
CHARTS = {
    "type": "By type",
    "subsector": "By NTEE subsector",
    "size": "By total assets",
    "state": "By state",
}


@dataclass(frozen=True)
class RowChange:
    """The change in rows since the previous vintage, in the whole table and not only in the states that both cover."""

    previous: Manifest
    rows_by_area: Mapping[str, int]
    lost: list[str]  # the areas that only the previous vintage covers
    gained: list[str]  # the areas that only this vintage covers

    @classmethod
    def of(cls, change: Row, rows_by_area: Mapping[str, int], previous: Manifest) -> "RowChange":
        """Extend a report's `change`, which has only the states that both vintages cover."""
        shared = {row["state"] for row in change["states"]}
        covered = Scope.of(rows_by_area, from_national_source=False).areas  # a failed run has no stored scope
        lost = [area for area in previous.scope.areas if area not in shared]
        gained = [area for area in covered if area not in shared]
        return cls(previous, rows_by_area, lost, gained)

    @property
    def rows(self) -> int:
        return sum(self.rows_by_area.values()) - self.previous.rows

    @property
    def states(self) -> list[Row]:
        """The rows before and now, in each area that has any."""
        before = self.previous.rows_by_area
        now = self.rows_by_area
        return [
            {"state": area, "before": before.get(area, 0), "now": now.get(area, 0)} for area in sorted({*before, *now})
        ]


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("bmfkit.quality"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": "{:,}".format,
        "percent": _percent,
        "dollars": _dollars,
        "counted": counted,
        "listed": listed,
        "cell": _cell,
        "dataset_title": lambda name: TITLES.get(name, name),
        "dataset_option": dataset_option,
        "date": parse_date,
        "what_failed": _what_failed,
        "ceiling": lambda highest: _axis_ticks(0, highest)[-1],
    }
    return environment


def render(template: str, **values: Any) -> str:
    """Render a template in quality/templates/."""
    return _templates().get_template(template).render(values)


def report_page(
    report: Any,
    manifest: Manifest | None = None,
    previous: Manifest | None = None,
    links: Sequence[tuple[str, str]] = (),
    other_run_page: str | None = None,
    exclusions: str | None = None,
    month: VintagePaths | None = None,
) -> str:
    """Render a `Report`.

    Args:
        report: The report.
        manifest: The vintage's manifest, if the report is of a built vintage.
        previous: The manifest of the vintage that the report compares with. Without it, the page can show the change
            in rows only for the states that both vintages cover.
        links: The label and the target of each link at the top of the page.
        other_run_page: For a built vintage, the page of its failed rerun. For a failed rerun, the built vintage's page.
        exclusions: The path to show for the exclusions file.
        month: The report's month in the workspace, for the commands that the page of a failed run suggests.
    """
    counts = report.post_validation["counts"] if report.post_validation else {}
    charts = {title: _bars(name, counts[name]) for name, title in CHARTS.items() if name in counts}
    years = _every_year(counts.get("ruling_year", []))
    total_change = None
    if report.change and previous:
        total_change = RowChange.of(report.change, report.pre_validation["rows_by_area"], previous)
    stored = manifest or month
    return render(
        "report.html",
        report=report,
        manifest=manifest,
        links=links,
        other_run_page=other_run_page,
        exclusions=exclusions,
        month=month,
        dataset=stored.dataset if stored else BMF,
        total_change=total_change,
        completeness=_completeness(report),
        charts=charts,
        years=years,
    )


def _completeness(report: Any) -> dict[str, list[Row]]:
    """Return the tables of raw and derived columns: the share of rows that are filled, and the change in that share.

    The shares in `report.change` give only the change. They leave out the states that the previous vintage lacks, and
    count the blank STATE of a foreign address as filled.
    """
    if not report.pre_validation:
        return {}
    change = report.change or {}
    raw_changes = {row["column"]: row["now"] - row["before"] for row in change.get("completeness", [])}
    raw = []
    for name, nulls in report.pre_validation["null_counts"].items():
        filled = (report.rows - nulls) / max(report.rows, 1)
        raw.append({"name": name, "filled": filled, "change": raw_changes.get(name)})
    if not report.post_validation:
        return {"As filed": raw}

    before = change.get("derived_completeness", {})
    derived = []
    for name, column in report.post_validation["columns"].items():
        filled = column["completeness"]
        derived.append({"name": name, "filled": filled, "change": filled - before[name] if name in before else None})
    return {"As filed": raw, "Derived": derived}


def index_page(datasets: Sequence[Any], entries: Sequence[Any], today: dt.date) -> str:
    """Render the index from each `DatasetStatus` and `Entry` of site.py. The entries are newest first."""
    # Row counts of different scopes cannot be compared, so each scope has its own chart.
    series: dict[tuple[str, ...], dict[str, Manifest]] = defaultdict(dict)
    for entry in reversed(entries):
        manifest = entry.manifest
        if manifest and manifest.is_trusted:
            series[manifest.dataset, str(manifest.scope), *manifest.scope.areas][manifest.release] = manifest
    trends = [_trend(list(releases.values())) for _, releases in sorted(series.items()) if len(releases) > 1]
    max_age = dt.timedelta(OLDEST_IN_DAYS)
    return render("index.html", datasets=datasets, entries=entries, trends=trends, today=today, max_age=max_age)


def _what_failed(run: Row) -> str:
    """Describe a failed run of the log. Its error may have private paths or URLs, and the site may be public."""
    if run["verdict"] == "failed":
        return "The data failed its checks"
    subject = f"The run for {run['vintage']}" if run["vintage"] else "The run"
    if run["status"] == "killed":
        return f"{subject} was killed"
    if all(phase["name"] == "extraction" for phase in run["phases"]):
        return f"{subject} could not start, or could not get its source"
    return f"{subject} stopped with an error"


def _trend(manifests: Sequence[Manifest]) -> Row:
    """Lay out a chart of rows by release. Coordinates are percentages, and lines join only consecutive months."""
    first = manifests[0].release
    last = manifests[-1].release
    span = month_number(last) - month_number(first)
    ticks = _axis_ticks(min(each.rows for each in manifests), max(each.rows for each in manifests))
    points: list[Row] = [
        {
            "month": month_number(each.release),
            "x": round(100 * (month_number(each.release) - month_number(first)) / span, 2),
            "y": round(100 * (ticks[-1] - each.rows) / (ticks[-1] - ticks[0]), 2),
            "label": f"{each.release}: {counted(each.rows, 'row')}",
        }
        for each in manifests
    ]
    return {
        "manifest": manifests[0],
        "ticks": ticks[::-1],
        "months": [first, shift(first, span // 2), last] if span > 3 else [first, last],
        "points": points,
        "lines": [(start, end) for start, end in pairwise(points) if end["month"] - start["month"] == 1],
    }


def _axis_ticks(lowest: int, highest: int) -> list[int]:
    """Return about five evenly spaced round numbers that span this range."""
    power = 10 ** math.floor(math.log10(max((highest - lowest) / 4, 1)))
    step = next(size * power for size in (1, 2, 5, 10) if size * power * 4 >= highest - lowest)
    bottom = lowest // step * step
    return list(range(bottom, max(highest, bottom + 1) + step, step))


def _bars(chart: str, counts: list[Row]) -> list[Row]:
    """Order a chart's bars: size bands by their amount, and anything else by rows, with the smallest bars merged."""
    if chart == "size":
        return sorted(counts, key=_first_number)
    ordered = sorted(counts, key=lambda bar: -bar["rows"])
    rest = ordered[MAX_BARS:]
    if len(rest) <= 1:
        return ordered
    merged = {"value": f"{len(rest)} others", "rows": sum(bar["rows"] for bar in rest), "rest": True}
    return [*ordered[:MAX_BARS], merged]


def _first_number(bar: Row) -> int:
    """Return the first number in a bar's label, such as 10000 for "$10,000 to $24,999"."""
    found = re.search("[0-9]+", (bar["value"] or "").replace(",", ""))
    return int(found[0]) if found else -1


def _every_year(counts: list[Row]) -> list[Row]:
    """Return a bar for each year from the first to the last, including years with no rows."""
    rows = {bar["value"]: bar["rows"] for bar in counts if bar["value"]}
    if not rows:
        return []
    return [{"value": year, "rows": rows.get(year, 0)} for year in range(min(rows), max(rows) + 1)]


def _cell(value: object) -> str:
    """Format a value from an example row for a table cell."""
    if value is None:
        return ""
    if isinstance(value, list):
        return ", ".join("(blank)" if each is None else _cell(each) for each in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return _percent(value)
    if isinstance(value, int):
        return f"{value:,}"
    return str(value)


def _percent(share: float) -> str:
    """Format a share. Only exactly 0 and exactly 1 are shown as 0% and 100%."""
    if 0 < share < 1:
        return f"{min(max(share, 0.001), 0.999):.1%}"
    return f"{share:.0%}"


def _dollars(amount: int) -> str:
    for size, name in ((10**12, "trillion"), (10**9, "billion"), (10**6, "million")):
        if abs(amount) >= size:
            return f"${amount / size:,.1f} {name}"
    return f"${amount:,}"
