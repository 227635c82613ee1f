"""Choosing the chart for each of a profile's tables. Like `charts`, this imports matplotlib."""

import datetime as dt

from matplotlib.figure import Figure

from bmfkit.factsheet import charts, county_map
from bmfkit.factsheet.sheet import UNKNOWN_KIND, counties_with_rates, groups_of
from bmfkit.factsheet.tables import Figures
from bmfkit.query.bands import AGES, SIZES


def draw_charts(figures: Figures) -> dict[str, Figure]:
    """Return a figure for each table that has one."""
    tables = figures.tables
    total = figures.totals["count"]
    drawn: dict[str, Figure] = {}
    if not total:
        return drawn
    with charts.styled():
        counties = counties_with_rates(tables["county"])
        if not counties.is_empty():
            drawn["county"] = county_map.draw(counties)

        fields = tables["field"]
        series = {"Filed with the IRS": fields["filed"].to_list(), "Estimated": fields["estimated"].to_list()}
        drawn["field"] = charts.bars(fields["subsector_estimated_label"].to_list(), series, total)
        for name, unknown in (("size", SIZES.unknown), ("kind", UNKNOWN_KIND), ("age", AGES.unknown)):
            groups = groups_of(figures, name)
            series = {"Organizations": [count for count, _ in groups.values()]}
            drawn[name] = charts.bars(list(groups), series, total, unknown)

        if figures.months:
            days = [dt.date.fromisoformat(each.release_date) for each in figures.months]
            drawn["trend"] = charts.trend(days, tables["trend"]["count"].to_list())
    return drawn
