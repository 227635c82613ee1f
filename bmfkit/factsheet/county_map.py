"""Drawing counties, colored by their organizations per 10,000 people. Like `charts`, this imports matplotlib."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import PlaceHolderLayoutEngine
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path
from matplotlib.patheffects import withStroke
from matplotlib.textpath import TextPath
from matplotlib.transforms import Bbox

from bmfkit.factsheet.charts import GRAY, INK, MUTED, WIDTH, Chart
from bmfkit.factsheet.tables import IS_SMALL
from bmfkit.lookups import FOLDER
from bmfkit.query.place_names import COUNTY_SUFFIX
from bmfkit.workspace import scope

#: From light to dark. Lightness alone orders them, so they work for color-blind readers and in grayscale.
COLORS = ("#dcecc9", "#9fd3c1", "#55adc6", "#2676ae", "#123f77")
NO_DATA: dict[str, Any] = {"facecolor": "white", "hatch": "//////", "edgecolor": "#c3c9ce", "linewidth": 0}
NONE = "#fffbe8"  # a county with no organizations
OUTSIDE = "#eff1f2"
INSETS = {"AK": "Alaska", "HI": "Hawaii", "PR": "Puerto Rico"}
#: A map of more states than this shows the whole nation.
MOST_STATES = 5
#: States that fill less of their map than this get a panel each.
LEAST_FILLED = 0.3
MOST_LABELS = 5
LABEL_POINTS = 7
# Sizes in inches.
NATION_WIDTH = 4.4
MAX_HEIGHT = 3.2
LOCATOR_HEIGHT = 1.4
INSET_HEIGHT = 0.85
LEGEND_HEIGHT = 0.6


def draw(counties: pl.DataFrame) -> Figure:
    """Draw the counties that have a rate, given their `county_fips`, `county`, `state`, `count` and `population`.

    A single county has nothing to be compared with, so its map only locates the county in its state.
    """
    states = sorted(set(counties["state"]))
    is_nation = len(states) > MOST_STATES
    if is_nation:
        states = scope.states()
    main_states = [state for state in states if state not in INSETS] or states[:1]
    inset_states = [state for state in INSETS if state in states and state not in main_states]

    # `count` rounds its rates to one decimal, which is too coarse for a rare kind of organization.
    counties = counties.with_columns(per_10000=pl.col("count") * 10_000 / pl.col("population"))
    breaks = class_breaks(counties)
    palette = _palette(len(breaks) + 1)
    classes = np.searchsorted(breaks, counties["per_10000"].to_numpy(), side="right")
    colors = pl.Series([palette[index] for index in classes])
    counties = counties.with_columns(color=pl.when(pl.col("count") > 0).then(colors).otherwise(pl.lit(NONE)))
    is_zoomed = not is_nation and counties.height > 1

    panels = [_projected(main_states, counties)]
    if not is_nation and _is_mostly_empty(panels[0]):
        panels = [_projected([state], counties) for state in sorted(main_states, key=_longitude)]
    width = NATION_WIDTH if is_nation else WIDTH
    panel_width = width / len(panels)
    views = [_view(points, is_zoomed) for points in panels]
    main_height = max(panel_width * (top - bottom) / (right - left) for left, right, bottom, top in views)
    main_height = min(main_height, MAX_HEIGHT if counties.height > 1 else LOCATOR_HEIGHT)
    legend_height = LEGEND_HEIGHT if counties.height > 1 else 0
    inset_height = INSET_HEIGHT if inset_states else 0
    # The panels are placed by hand. With no engine at all, saving would apply the one in the user's settings.
    no_layout = PlaceHolderLayoutEngine(adjust_compatible=True, colorbar_gridspec=True)
    figure = Chart(figsize=(width, main_height + inset_height + legend_height), layout=no_layout)

    for position, (points, (left, right, bottom, top)) in enumerate(zip(panels, views, strict=True)):
        axes = _add_axes(figure, position * panel_width, legend_height + inset_height, panel_width, main_height)
        _draw_panel(axes, points, is_nation, is_zoomed)
        if not is_nation:
            inches_per_unit = min(panel_width / (right - left), main_height / (top - bottom))
            _label_largest(axes, points, counties, inches_per_unit)
    for position, state in enumerate(inset_states):
        height = INSET_HEIGHT + 0.2 if is_nation and state == "AK" else INSET_HEIGHT - 0.3
        inset = _add_axes(figure, position * width / 3 + 0.15, legend_height + 0.2, width / 3 - 0.3, height)
        _draw_panel(inset, _projected([state], counties), is_nation, is_zoomed)
        center = ((position + 0.5) * width / 3, legend_height + 0.07)
        figure.text(*center, INSETS[state], transform=figure.dpi_scale_trans, ha="center", color=MUTED)
    if legend_height:
        extras: dict[str, dict[str, Any]] = {}
        if NONE in counties["color"]:
            extras["None"] = {"facecolor": NONE, "edgecolor": GRAY, "linewidth": 0.5}
        if is_nation and not set(states) <= set(counties["state"]):
            extras["No data"] = {**NO_DATA, "linewidth": 0.5}
        _draw_legend(_add_axes(figure, 0, 0, width, legend_height), breaks, palette, extras)
    return figure


def class_breaks(counties: pl.DataFrame) -> list[float]:
    """Return round rates that split the counties into classes of about equal number.

    Small counties have no say, and neither do those without organizations, which have a color of their own.
    """
    counties = counties.filter(pl.col("per_10000") > 0)
    rates = counties.filter(~IS_SMALL)["per_10000"]
    if rates.len() < 2:
        rates = counties["per_10000"]
    classes = min(len(COLORS), rates.len())
    quantiles = np.quantile(rates.to_numpy(), np.linspace(0, 1, classes + 1)[1:-1])
    return sorted({float(round(rate) if rate >= 10 else f"{rate:.2g}") for rate in quantiles})


def _palette(classes: int) -> list[str]:
    if classes == 1:
        return [COLORS[3]]
    return [COLORS[round(position)] for position in np.linspace(0, len(COLORS) - 1, classes)]


@cache
def shapes() -> pl.DataFrame:
    """Return a row for each ring of each county. A state's own rings have no `county_fips`."""
    return pl.read_parquet(FOLDER / "places" / "shape.parquet", glob=False)


def _projected(states: Sequence[str], counties: pl.DataFrame) -> pl.DataFrame:
    """Return these states' points, each with its county's color, in a Lambert azimuthal equal-area projection."""
    rings = shapes().filter(pl.col("state").is_in(states)).with_row_index("ring")
    rings = rings.join(counties.select("county_fips", "color"), "county_fips", "left", maintain_order="left")
    points = rings.explode("longitude", "latitude")
    longitude = np.radians(points["longitude"].to_numpy() / 1000)
    latitude = np.radians(points["latitude"].to_numpy() / 1000)
    east = longitude - np.median(longitude) if len(states) == 1 else longitude - _middle(longitude)
    center = _middle(latitude)
    scale = np.sqrt(2 / (1 + np.sin(center) * np.sin(latitude) + np.cos(center) * np.cos(latitude) * np.cos(east)))
    x = scale * np.cos(latitude) * np.sin(east)
    y = scale * (np.cos(center) * np.sin(latitude) - np.sin(center) * np.cos(latitude) * np.cos(east))
    return points.with_columns(x=x, y=y)


def _is_mostly_empty(points: pl.DataFrame) -> bool:
    """Say whether the states lie so far apart that each would be tiny on one map."""
    box_area = (pl.max("x") - pl.min("x")) * (pl.max("y") - pl.min("y"))
    filled = points.group_by("state").agg(area=box_area)["area"].sum()
    return bool(filled < LEAST_FILLED * points.select(box_area).item())


def _longitude(state: str) -> int:
    return int(shapes().filter(state=state)["longitude"][0][0])


def _middle(values: Any) -> float:
    return float(values.min() + values.max()) / 2


def _view(points: pl.DataFrame, is_zoomed: bool) -> tuple[float, float, float, float]:
    """Return the left, right, bottom and top of what a panel shows: its colored counties, or else its whole states."""
    shown = points.drop_nulls("color") if is_zoomed else points
    x = shown["x"].to_numpy()
    y = shown["y"].to_numpy()
    margin = 0.02 * max(np.ptp(x), np.ptp(y))
    return x.min() - margin, x.max() + margin, y.min() - margin, y.max() + margin


def _add_axes(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    """Add blank axes at a position that is given in inches."""
    figure_width, figure_height = figure.get_size_inches()
    axes = figure.add_axes((left / figure_width, bottom / figure_height, width / figure_width, height / figure_height))
    axes.set_axis_off()
    return axes


def _draw_panel(axes: Axes, points: pl.DataFrame, is_nation: bool, is_zoomed: bool) -> None:
    outlines = points.filter(pl.col("county_fips").is_null())
    counties = points.drop_nulls("county_fips")
    border = {"edgecolor": "white", "linewidth": 0.08 if is_nation else 0.5}
    if is_nation:
        _fill(axes, outlines, **NO_DATA)
    else:
        _fill(axes, counties.filter(pl.col("color").is_null()), facecolor=OUTSIDE, **border)
    _fill(axes, counties.filter(color=NONE), facecolor=NONE, **border | {"edgecolor": GRAY})
    for color in COLORS:
        _fill(axes, counties.filter(color=color), facecolor=color, **border)
    _fill(axes, outlines, facecolor="none", edgecolor=MUTED, linewidth=0.3 if is_nation else 0.4)
    left, right, bottom, top = _view(points, is_zoomed)
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")


def _fill(axes: Axes, points: pl.DataFrame, **style: Any) -> None:
    """Draw all of these rings as one path, which is far quicker and smaller than a path for each county."""
    if points.is_empty():
        return
    codes = np.where(points["ring"].is_first_distinct(), Path.MOVETO, Path.LINETO)
    codes[points["ring"].is_last_distinct().to_numpy()] = Path.CLOSEPOLY
    # `add_patch` would walk every segment in Python to find the limits, which are already known.
    axes.add_artist(PathPatch(Path(points.select("x", "y").to_numpy(), codes), joinstyle="round", **style))


def _label_largest(axes: Axes, points: pl.DataFrame, counties: pl.DataFrame, inches_per_unit: float) -> None:
    """Mark and name the counties with the most organizations, and skip a name that would touch an earlier one."""
    left, right = axes.get_xlim()
    point = 1 / 72 / inches_per_unit
    placed: list[Bbox] = []
    for fips, name in counties.filter(pl.col("count") > 0)["county_fips", "county"].head(MOST_LABELS).rows():
        county = points.filter(county_fips=fips)
        if county.is_empty():  # it is in another panel
            continue
        x, y = _centroid(county.filter(ring=county["ring"].mode().min()))
        if counties.height == 1:
            axes.plot(x, y, "o", markersize=5, color="white", markeredgecolor=INK)
            return
        text = re.sub(COUNTY_SUFFIX, "", name)
        half_width = (TextPath((0, 0), text, size=LABEL_POINTS).get_extents().width / 2 + 2) * point
        middle = min(max(x, left + half_width), right - half_width)
        box = Bbox([[middle - half_width, y - 2 * point], [middle + half_width, y + (LABEL_POINTS + 3) * point]])
        if box.count_overlaps(placed):
            continue
        placed.append(box)
        # The name stands above a dot, because it could hide a small county.
        axes.plot(x, y, "o", markersize=3, color=INK, markeredgecolor="white", markeredgewidth=0.6)
        halo = withStroke(linewidth=2.2, foreground="white")
        axes.text(middle, y + 3.5 * point, text, ha="center", fontsize=LABEL_POINTS, path_effects=[halo])


def _centroid(ring: pl.DataFrame) -> tuple[float, float]:
    """Return the center of the area inside a closed ring, by the shoelace formula."""
    points = ring.select("x", "y").to_numpy()
    starts = points[:-1]
    ends = points[1:]
    areas = starts[:, 0] * ends[:, 1] - ends[:, 0] * starts[:, 1]
    x, y = areas @ (starts + ends) / (3 * areas.sum())
    return x, y


def _draw_legend(
    axes: Axes, breaks: Sequence[float], palette: Sequence[str], extras: Mapping[str, dict[str, Any]]
) -> None:
    """Draw a strip of the colors, with the rate at each boundary, and then a swatch for each of the extra styles."""
    step = 0.12
    spacing = 1.3 * step
    start = 0.5 - (step * len(palette) + spacing * len(extras)) / 2
    axes.text(0.5, 0.62, "Organizations per 10,000 people", ha="center", color=MUTED)
    for position, color in enumerate(palette):
        axes.add_artist(Rectangle((start + position * step, 0.32), step, 0.2, facecolor=color, edgecolor="white"))
    for position, rate in enumerate(breaks, 1):
        axes.text(start + position * step, 0.08, f"{rate:,g}", ha="center")
    if not breaks:
        axes.text(start + step / 2, 0.08, "Above 0", ha="center")
    for position, (label, style) in enumerate(extras.items(), 1):
        left = start + step * (len(palette) - 1) + spacing * position
        axes.add_artist(Rectangle((left, 0.32), step, 0.2, **style))
        axes.text(left + step / 2, 0.08, label, ha="center")
