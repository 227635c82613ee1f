"""The report and the index of vintages as HTML. Each page is one file, with no script and nothing to fetch."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from bmfkit.quality.change_gates import total
from bmfkit.quality.profiles import Row
from bmfkit.quality.report import Report
from bmfkit.store.manifest import Manifest
from bmfkit.store.workspace import stem

MOST_BARS = 12


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("bmfkit.quality"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": "{:,}".format, "percent": _percent, "dollars": _dollars}
    return environment


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


def report_page(report: Report) -> str:
    counts = report.post_validation["counts"] if report.post_validation else {}
    charts = {}
    if counts:
        charts = {
            "By type": _largest(counts["type"]),
            "By NTEE subsector": _largest(counts["subsector"]),
            "By total assets ($0 includes those with no return)": sorted(
                counts["size"], key=lambda bar: _first_number(bar["value"])
            ),
            "By state": _largest(counts["state"]),
        }
    return render("report.html", report=report, charts=charts, years=_every_year(counts.get("ruling_year", [])))


def report_card(report: Report) -> str:
    """The short form, for a notebook."""
    return render("card.html", report=report, phases=[], paths={})


def index_page(manifests: Sequence[Manifest]) -> str:
    entries = []
    for position, manifest in enumerate(manifests):
        change = None
        for earlier in reversed(manifests[:position]):
            shared = manifest.scope.shared_with(earlier.scope)
            if before := total(earlier.rows_by_area, shared):
                change = total(manifest.rows_by_area, shared) / before - 1
                break
        entries.append(
            {"manifest": manifest, "page": f"{stem(manifest.vintage)}_quality_report.html", "change": change}
        )
    return render("index.html", entries=entries, trend=[{"value": m.vintage, "rows": m.rows} for m in manifests])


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


def _first_number(label: str | None) -> int:
    found = re.search("[0-9]+", (label or "").replace(",", ""))
    return int(found[0]) if found else -1


def _percent(share: float) -> str:
    """Never rounds to 0% or 100% what is not quite that."""
    return f"{min(max(share, 0.001), 0.999):.1%}" if 0 < share < 1 else f"{share:.0%}"


def _dollars(amount: int) -> str:
    for size, name in ((10**12, "trillion"), (10**9, "billion"), (10**6, "million")):
        if abs(amount) >= size:
            return f"${amount / size:,.1f} {name}"
    return f"${amount:,}"
