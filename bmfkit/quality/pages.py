"""Rendering a report or the index of vintages as one HTML file, with no script and nothing to fetch."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from bmfkit.core.vintage import month_number, shift
from bmfkit.core.wording import counted
from bmfkit.quality.measurements import Row
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import BMF

if TYPE_CHECKING:
    from jinja2 import Environment

MAX_BARS = 12
CHARTS = {
    "type": "By type",
    "subsector": "By NTEE subsector",
    "size": "By total assets ($0 includes those with no return)",
    "state": "By state",
}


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
        "cell": _cell,
        "ceiling": lambda highest: _axis_ticks(0, highest)[-1],
    }
    return environment


def render(template: str, **values: Any) -> str:
    """Render a template in quality/templates/."""
    return _templates().get_template(template).render(values)


def report_page(
    report: Any,
    manifest: Manifest | None = None,
    links: Sequence[tuple[str, str]] = (),
    other_run_page: str | None = None,
    exclusions: str | None = None,
    dataset: str = BMF,
) -> str:
    """Render a `Report`.

    Args:
        report: The report.
        manifest: The vintage's manifest, if the report is of a built vintage.
        links: The label and the target of each link at the top of the page.
        other_run_page: For a built vintage, the page of its failed rerun. For a failed rerun, the built vintage's page.
        exclusions: The path to show for the exclusions file.
        dataset: The dataset's name, if there is no manifest.
    """
    counts = report.post_validation["counts"] if report.post_validation else {}
    charts = {title: _bars(name, counts[name]) for name, title in CHARTS.items() if name in counts}
    years = _every_year(counts.get("ruling_year", []))
    return render(
        "report.html",
        report=report,
        manifest=manifest,
        links=links,
        other_run_page=other_run_page,
        exclusions=exclusions,
        dataset=manifest.dataset if manifest else dataset,
        charts=charts,
        years=years,
    )


def index_page(entries: Sequence[Any], manifests: Sequence[Manifest], last_run_failed: bool) -> str:
    """Render the index. `entries` are those of site.py."""
    # Row counts of different scopes cannot be compared, so each scope has its own chart.
    series: dict[tuple[str, ...], dict[str, Manifest]] = defaultdict(dict)
    for manifest in manifests:
        if manifest.is_trusted:
            series[manifest.dataset, str(manifest.scope), *manifest.scope.areas][manifest.release] = manifest
    trends = [_trend(list(releases.values())) for releases in series.values() if len(releases) > 1]
    return render("index.html", entries=entries, trends=trends, last_run_failed=last_run_failed)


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
