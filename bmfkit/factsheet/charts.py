"""Drawing a profile's charts, and turning a figure into SVG that can stand inside a page.

Importing this module imports matplotlib, so it is imported only when a chart is drawn. Nothing here uses pyplot, and
the style applies only inside `styled`, so a notebook's own settings are left as they are.
"""

import datetime as dt
import io
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import pairwise

import matplotlib.style
import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bmfkit.factsheet.rounding import percent

#: In inches. A chart this narrow fills half of a page, and its text is still legible when it fills a phone's screen.
WIDTH = 3.9
BAR_PITCH = 0.235
#: Two releases that are more days apart than this have a missing month between them.
LONGEST_MONTH = 45
INK = "#1f2a33"
MUTED = "#5b6770"
RULE = "#e1e6ea"
BLUE = "#1f6494"
LIGHT_BLUE = "#93c4e0"
GRAY = "#b4bcc2"
STYLE = {
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 8.5,
    "text.color": INK,
    "text.parse_math": False,  # a label such as "$50,000 to $99,999" is not a formula
    "axes.edgecolor": MUTED,
    "axes.labelcolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "legend.handlelength": 1.0,
    "legend.handletextpad": 0.5,
    "svg.fonttype": "none",  # text stays text, which can be searched and copied
}


class Chart(Figure):
    """A matplotlib figure that displays in a notebook although pyplot does not know of it."""

    def _repr_svg_(self) -> str:
        return as_svg(self, salt="chart")


def styled() -> AbstractContextManager[None]:
    """Return a context in which matplotlib has the profile's style, whatever the user's own settings are."""
    return matplotlib.style.context(["default", STYLE])


def bars(labels: Sequence[str], series: Mapping[str, Sequence[int]], total: int, unknown: str = "") -> Figure:
    """Draw a bar for each label, with its count and its share of `total`. A second series is stacked on the first.

    The bar of the `unknown` label is gray, because it counts missing values and is not a category.
    """
    is_stacked = len(series) > 1
    legend_height = 0.25 if is_stacked else 0
    figure = Chart(figsize=(WIDTH, 0.5 + legend_height + BAR_PITCH * len(labels)), layout="constrained")
    axes = figure.add_subplot()
    positions = range(len(labels))
    ends = np.zeros(len(labels), dtype=int)
    keys = []
    for (name, counts), color in zip(series.items(), (BLUE, LIGHT_BLUE), strict=False):
        drawn = axes.barh(positions, counts, left=ends, height=0.68, color=color, label=name)
        keys.append(Patch(color=color, label=name))
        ends = ends + counts
        for label, bar in zip(labels, drawn, strict=True):
            if label == unknown:
                bar.set_facecolor(GRAY)

    # The numbers stand in two columns beside the plot, like a table, so that no bar or grid line can run into them.
    count_width = 4.8 * len(f"{ends.max():,}") + 6
    for position, end in zip(positions, ends, strict=True):
        _beside(axes, position, f"{end:,}", count_width, INK)
        _beside(axes, position, percent(end / total), count_width + 30, MUTED)

    axes.set_yticks(positions, labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.set_xlim(0, max(ends.max(), 1) * 1.02)
    axes.set_xlabel("Organizations")
    axes.xaxis.set_major_locator(ticker.MaxNLocator(3, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(_short_number)
    axes.tick_params(length=0)
    axes.tick_params("x", labelcolor=MUTED)
    axes.grid(axis="x")
    axes.spines["bottom"].set_visible(False)
    if is_stacked:
        figure.legend(handles=keys, loc="outside upper left", ncols=2, borderaxespad=0.1, borderpad=0.1)
    return figure


def _beside(axes: Axes, position: int, text: str, points: float, color: str) -> None:
    """Write text in a bar's row, so that it ends this many points to the right of the plot."""
    axes.annotate(
        text,
        (1, position),
        xycoords=("axes fraction", "data"),
        xytext=(points, 0),
        textcoords="offset points",
        ha="right",
        va="center",
        color=color,
    )


def _short_number(value: float, _position: float) -> str:
    if value >= 1_000_000:
        return f"{value / 1_000_000:g}M"
    if value >= 1000:
        return f"{value / 1000:g}K"
    return f"{value:g}"


def trend(days: Sequence[dt.date], counts: Sequence[int]) -> Figure:
    """Draw the count at each release on a time axis. The line is dashed where releases are missing."""
    figure = Chart(figsize=(WIDTH, 2.35), layout="constrained")
    axes = figure.add_subplot()
    times = dates.date2num(days)  # type: ignore[no-untyped-call]
    for (start, end), heights in zip(pairwise(times), pairwise(counts), strict=True):
        if end - start > LONGEST_MONTH:
            axes.plot([start, end], heights, color=BLUE, linewidth=0.9, linestyle=(0, (2, 2)))
        else:
            axes.plot([start, end], heights, color=BLUE, linewidth=1.6, solid_capstyle="round")
    axes.plot(times, counts, "o", color=BLUE, markersize=4 if len(days) <= 15 else 2.2)
    for index, points, alignment in ((0, -6, "right"), (-1, 6, "left")):
        axes.annotate(
            f"{counts[index]:,}",
            (times[index], counts[index]),
            xytext=(points, 0),
            textcoords="offset points",
            ha=alignment,
            va="center",
            fontweight="bold",
        )

    # The axis spans at least a tenth of the count, so that a tiny change does not look like a steep one.
    middle = (max(counts) + min(counts)) / 2
    reach = max((max(counts) - min(counts)) * 0.65, middle * 0.05, 1.5)
    axes.set_ylim(max(middle - reach, 0), middle + reach)
    axes.margins(x=0.04 + 0.035 * len(f"{max(counts):,}"))  # room for the two labels
    axes.yaxis.set_major_locator(ticker.MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    ticks, labels = _time_ticks(days)
    axes.set_xticks(dates.date2num(ticks), labels)  # type: ignore[no-untyped-call]
    has_gaps = np.diff(times).max() > LONGEST_MONTH
    axes.set_xlabel("Release date (dashes span missing releases)" if has_gaps else "Release date")
    axes.set_ylabel("Organizations")
    axes.tick_params(labelcolor=MUTED, color=MUTED, width=0.6)
    axes.tick_params("y", length=0)
    axes.grid(axis="y")
    axes.spines["left"].set_visible(False)
    return figure


def _time_ticks(days: Sequence[dt.date]) -> tuple[list[dt.date], list[str]]:
    """Return ticks at the starts of years. A shorter span has ticks at its first and last releases."""
    years = range(days[0].year + 1, days[-1].year + 1)
    if len(years) < 2:
        ends = [days[0], days[-1]]
        return ends, [f"{day:%b %Y}" for day in ends]
    shown = years[:: (len(years) + 5) // 6]
    return [dt.date(year, 1, 1) for year in shown], [str(year) for year in shown]


def as_svg(figure: Figure, salt: str) -> str:
    """Return the figure as an <svg> element. Figures with different salts share no id, so one page can hold them."""
    file = io.StringIO()
    with styled(), matplotlib.rc_context({"svg.hashsalt": salt}):
        figure.savefig(file, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    svg = file.getvalue()
    svg = svg[svg.index("<svg") :]
    svg = re.sub("<style.*?</style>", "", svg, count=1)  # its rule is for `*`, and would apply to the whole page
    svg = re.sub('<g id="[^"]*"', "<g", svg)  # groups are numbered alike in every figure, and nothing refers to them
    return re.sub('<path d="[^"]*"', _shortened_path, svg)


def _shortened_path(path: re.Match[str]) -> str:
    """Cut coordinates to a hundredth of a point, which halves the size of a map."""
    return re.sub(r"(?<=\.[0-9]{2})[0-9]+| (?=\n)|(?<=[ML]) |\n", "", path[0])
