"""`profile`, and its result: a fact sheet that can be displayed, printed as text, or saved as a page or a workbook."""

import datetime as dt
import textwrap
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from bmfkit.core.errors import UsageError
from bmfkit.core.files import PathLike
from bmfkit.core.provenance import Provenance
from bmfkit.core.wording import printable
from bmfkit.factsheet import workbook
from bmfkit.factsheet.sheet import Section, write_sheet
from bmfkit.factsheet.tables import Figures, gather
from bmfkit.formats.overwrite import keeping_earlier
from bmfkit.query.citation import CREDITS, SOFTWARE, describe_sources, is_made_up
from bmfkit.query.filter_spec import Filters, takes_filters
from bmfkit.query.geography import POPULATION_YEAR
from bmfkit.query.named_places import areas_asked
from bmfkit.query.output import check_page, output_path, save_workbook
from bmfkit.workspace import catalog
from bmfkit.workspace.paths import Workspace

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LINE_WIDTH = 100


class Profile:
    """A fact sheet about a place's nonprofits. `bmfkit.profile` returns it.

    A notebook displays it as a page with charts, and `print` shows it as text.

    Attributes:
        title: What the profile is about, such as "Nonprofits in Utah".
        vintage: The month that the profile describes.
        tables: The unrounded figures, as polars DataFrames by name: summary, county, city, field, size, kind, age,
            largest_charities, largest_foundations, trend and entries_and_exits. A table that does not apply is absent.

    Example:
        >>> sheet = bmfkit.profile(state="WY")
        >>> sheet.tables["summary"]["count"].item()
        50
    """

    def __init__(self, figures: Figures, workspace: Workspace, provenance: Provenance, title: str | None) -> None:
        self.vintage = figures.manifest.vintage
        self.tables = dict(figures.tables)
        self._figures = figures
        self._workspace = workspace
        self._provenance = provenance
        self._sheet = write_sheet(figures, is_made_up(workspace, figures.manifest), title)
        self.title = self._sheet.title
        sources = describe_sources(workspace, [figures.manifest])
        if figures.months:
            sources += ["Trend:", *describe_sources(workspace, figures.months)]
        self._source = " ".join([*sources, SOFTWARE])

    @cached_property
    def charts(self) -> "dict[str, Figure]":
        """The matplotlib figures, by the name of their table. If you restyle one, `save` keeps your change."""
        from bmfkit.factsheet.drawing import draw_charts

        return draw_charts(self._figures)

    def save(self, path: PathLike) -> Path:
        """Write the profile to a file. An existing file is kept under a dated name.

        Args:
            path: An .html file gets one page, which works offline and prints well. An .xlsx file gets a sheet for each
                table, and sheets with the caveats and the source.

        Returns:
            The path that was written.

        Raises:
            UsageError: The name ends in neither .html nor .xlsx, or the file belongs to a workspace or holds lookups.

        Example:
            >>> bmfkit.profile(state="WY").save("wyoming.html").name
            'wyoming.html'
        """
        target = output_path(path)
        if target.suffix.lower() == ".xlsx":
            tables, extras = workbook.sheets_of(self.tables, self._sheet)
            save_workbook(tables, target, self._workspace, provenance=self._provenance, extras=extras)
        elif target.suffix.lower() in (".html", ".htm"):
            check_page(self._workspace, target)
            with keeping_earlier(target) as temporary:
                temporary.write_text(self._html(is_document=True), encoding="utf-8")
        else:
            advice = "End the name with .html or .xlsx. For a PDF, print the HTML page from a browser."
            raise UsageError(f"Cannot save a profile as {target.name}. {advice}")
        return target

    def _html(self, is_document: bool) -> str:
        from jinja2 import Environment, PackageLoader, StrictUndefined

        from bmfkit.factsheet.charts import as_svg

        loader = PackageLoader("bmfkit.factsheet")
        templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        return templates.get_template("profile.html").render(
            sheet=self._sheet,
            svgs={name: as_svg(figure, salt=name) for name, figure in self.charts.items()},
            source=self._source,
            credits=" ".join(CREDITS.values()),
            is_document=is_document,
            # Escaped as a CSS string, because the printed pages' running title is set in the style sheet.
            running_title="".join(f"\\{ord(each):06x}" for each in self._sheet.introduction[0]),
        )

    def _repr_html_(self) -> str:
        return self._html(is_document=False)

    def __repr__(self) -> str:
        sheet = self._sheet
        lines = _wrapped(sheet.introduction)
        if sheet.headlines:
            lines.append("")
            lines += [f"  {each.label:<18}{each.value:>15}  {each.detail}" for each in sheet.headlines]
            lines += _wrapped([*sheet.dominance, *sheet.notes], "  * ")
        for section in sheet.sections.values():
            lines += ["", section.title, section.subtitle, *_aligned(section), *_wrapped(section.notes, "  * ")]
        lines += ["", *_wrapped([f"Source: {self._source}"])]
        return printable("\n".join(lines))


def _wrapped(paragraphs: Sequence[str], bullet: str = "") -> list[str]:
    indent = " " * len(bullet)
    return [textwrap.fill(text, LINE_WIDTH, initial_indent=bullet, subsequent_indent=indent) for text in paragraphs]


def _aligned(section: Section) -> list[str]:
    rows = [section.headings, *section.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.ljust if index == 0 or heading == "City" else str.rjust for index, heading in enumerate(rows[0])]
    lines = []
    for row in rows:
        cells = [pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)]
        lines.append("  ".join(["", *cells]))
    if section.other_rows:
        lines.append(f"  and {len(section.other_rows):,} more")
    return lines


@takes_filters
def profile(
    vintage: str | None = None,
    *,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    title: str | None = None,
    **filters: Unpack[Filters],
) -> Profile:
    """Describe a place's nonprofits in a fact sheet, with headline figures, charts, a county map and caveats.

    Args:
        vintage: The month, like "2026-04". The default is the newest vintage that passed its checks. The trend ends
            with this month.
        root: The workspace. The default is $BMFKIT_ROOT, or else the current folder.
        as_of: Use the vintage that was in force on this date, instead of naming a vintage.
        title: Your own heading. The usual heading, which names the place, then appears below it.
        **filters: Each filter takes one value or several, as in `load`. Without any, the profile covers the vintage.

    Returns:
        A `Profile`, which displays in a notebook. It has the figures in `tables`, the matplotlib figures in `charts`,
        and `save` to write an HTML page or a workbook.

    Raises:
        UsageError: A filter or a value is unknown.
        NotFoundError: The vintage has not been built, or does not cover the place.

    Example:
        >>> sheet = bmfkit.profile(state="WY", kind="public_charity")
        >>> sheet.title
        'Public charities in Wyoming'
        >>> sheet.save("wyoming.xlsx").name
        'wyoming.xlsx'
    """
    workspace = Workspace.at(root)
    manifest = catalog.select_vintage(workspace, vintage, as_of, areas_asked(filters))
    figures = gather(root, manifest, filters)
    arguments = {"vintage": vintage, "as_of": as_of and str(as_of), **filters}
    populations = f"Populations are the Census Bureau's estimates for {POPULATION_YEAR}."
    return Profile(
        figures, workspace, Provenance("profile", arguments, figures.months or [manifest], [populations]), title
    )
