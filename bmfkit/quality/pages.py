"""The report and the index of vintages as HTML. Each page is one file, with no script and nothing to fetch."""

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

MOST_BARS = 12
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
        "ceiling": lambda highest: _scale(0, highest)[-1],
    }
    return environment


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


def report_page(
    report: Any,
    manifest: Manifest | None = None,
    links: Sequence[tuple[str, str]] = (),
    twin: str | None = None,
    exclusions: str | None = None,
    dataset: str = BMF,
) -> str:
    """`twin` is the page of a failed rerun of this vintage, or of the vintage that this failed to replace."""
    counts = report.post_validation["counts"] if report.post_validation else {}
    charts = {
        title: sorted(counts[name], key=_first_number) if name == "size" else _largest(counts[name])
        for name, title in CHARTS.items()
        if name in counts
    }
    years = _every_year(counts.get("ruling_year", []))
    return render(
        "report.html",
        report=report,
        manifest=manifest,
        links=links,
        twin=twin,
        exclusions=exclusions,
        dataset=manifest.dataset if manifest else dataset,
        charts=charts,
        years=years,
    )


def index_page(entries: Sequence[Any], manifests: Sequence[Manifest], last_run_failed: bool) -> str:
    """Rows of different scopes cannot be compared, so each scope has a chart of its own."""
    series: dict[tuple[str, ...], dict[str, Manifest]] = defaultdict(dict)
    for manifest in manifests:
        if manifest.is_trusted:
            series[manifest.dataset, str(manifest.scope), *manifest.scope.areas][manifest.release] = manifest
    trends = [_trend(list(releases.values())) for releases in series.values() if len(releases) > 1]
    return render("index.html", entries=entries, trends=trends, last_run_failed=last_run_failed)


def _trend(months: Sequence[Manifest]) -> Row:
    """Places are in hundredths of the chart. A line joins two releases only if no month lies between them."""
    first, last = months[0].release, months[-1].release
    span = month_number(last) - month_number(first)
    ticks = _scale(min(each.rows for each in months), max(each.rows for each in months))
    points: list[Row] = [
        {
            "month": month_number(each.release),
            "x": round(100 * (month_number(each.release) - month_number(first)) / span, 2),
            "y": round(100 * (ticks[-1] - each.rows) / (ticks[-1] - ticks[0]), 2),
            "label": f"{each.release}: {counted(each.rows, 'row')}",
        }
        for each in months
    ]
    return {
        "manifest": months[0],
        "ticks": ticks[::-1],
        "months": [first, *([shift(first, span // 2)] if span > 3 else []), last],
        "points": points,
        "lines": [(one, other) for one, other in pairwise(points) if other["month"] - one["month"] == 1],
    }


def _scale(lowest: int, highest: int) -> list[int]:
    """A few round numbers that span these."""
    power = 10 ** math.floor(math.log10(max((highest - lowest) / 4, 1)))
    step = next(size * power for size in (1, 2, 5, 10) if size * power * 4 >= highest - lowest)
    bottom = lowest // step * step
    return list(range(bottom, max(highest, bottom + 1) + step, step))


def _largest(bars: list[Row]) -> list[Row]:
    ordered = sorted(bars, key=lambda bar: -bar["rows"])
    if len(ordered) <= MOST_BARS + 1:
        return ordered
    rest = ordered[MOST_BARS:]
    return [
        *ordered[:MOST_BARS],
        {"value": f"{len(rest)} others", "rows": sum(bar["rows"] for bar in rest), "rest": True},
    ]


def _every_year(bars: list[Row]) -> list[Row]:
    rows = {bar["value"]: bar["rows"] for bar in bars if bar["value"]}
    return [{"value": year, "rows": rows.get(year, 0)} for year in range(min(rows), max(rows) + 1)] if rows else []


def _first_number(bar: Row) -> int:
    found = re.search("[0-9]+", (bar["value"] or "").replace(",", ""))
    return int(found[0]) if found else -1


def _cell(value: object) -> str:
    """A value from an example row, as a person would write it."""
    if isinstance(value, list):
        return ", ".join("(blank)" if each is None else _cell(each) for each in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return _percent(value)
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def _percent(share: float) -> str:
    """Never rounds to 0% or 100% what is not quite that."""
    return f"{min(max(share, 0.001), 0.999):.1%}" if 0 < share < 1 else f"{share:.0%}"


def _dollars(amount: int) -> str:
    for size, name in ((10**12, "trillion"), (10**9, "billion"), (10**6, "million")):
        if abs(amount) >= size:
            return f"${amount / size:,.1f} {name}"
    return f"${amount:,}"
