"""Citing the data: the text of `citation`, and the sheet on which a workbook names its source and its filters."""

import datetime as dt
import html
import os
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from bmfkit import __version__
from bmfkit.core.arguments import as_list
from bmfkit.core.files import PathLike
from bmfkit.core.layout import Layout
from bmfkit.core.provenance import Provenance
from bmfkit.core.wording import clipped, listed
from bmfkit.formats.excel_writer import MAX_CELL_CHARACTERS
from bmfkit.query.load import DatasetName, dataset_name
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import BMF, PUB78, REVOCATIONS, Workspace

TITLES = {
    BMF: "Exempt Organizations Business Master File Extract",
    PUB78: "Publication 78 Data",
    REVOCATIONS: "Automatic Revocation of Exemption List",
}
NCCS = "the National Center for Charitable Statistics (NCCS) at the Urban Institute"
SOFTWARE = f"Processed with bmfkit {__version__}."
#: The credits for the bundled tables, by subject. lookups/README.md has the sources in full.
CREDITS = {
    "codes": (
        f"NTEE, NTEE-V2, NAICS and legacy mappings: {NCCS}, and the Nonprofit Open Data Collective, "
        "under the Open Data Commons Attribution License (https://opendatacommons.org/licenses/by/1-0/)."
    ),
    "places": (
        "Place names and coordinates: adapted from GeoNames (https://www.geonames.org/), "
        "under CC BY 4.0 (https://creativecommons.org/licenses/by/4.0/)."
    ),
    "counties": (
        "Counties, metro areas and populations: U.S. Census Bureau, Office of Management and Budget, "
        "USDA Economic Research Service, and the HUD-USPS ZIP Code crosswalk."
    ),
    "shapes": "County shapes: U.S. Census Bureau boundaries of 2023, from us-atlas-2023, under the ISC License.",
}
#: Every EIN of the made-up sample starts like this. The IRS does not assign this prefix.
MADE_UP_PREFIX = "07-"

#: The arguments that do not change a result's rows.
UNRECORDED = {"root", "path", "output", "html", "format", "verbatim", "progress"}
#: The arguments that can be a path or a table. Only a file's name is recorded, because its folder is private.
INPUTS = {"file", "frame", "grantees", "watch", "decisions", "spec"}
MAX_VALUES_LISTED = 200
LINE_WIDTH = 100


class Citation(str):
    """Text with a paragraph on each line. Unlike a plain string, it displays without quotes or escapes."""

    def __repr__(self) -> str:
        return "\n".join(textwrap.fill(line, LINE_WIDTH, break_on_hyphens=False) for line in self.splitlines())

    def _repr_html_(self) -> str:
        source, *credits = (html.escape(line) for line in self.splitlines() if line)
        items = "".join(f"<li>{credit}</li>" for credit in credits)
        return f"<p>{source}</p><ul>{items}</ul>"


def citation(
    vintage: str | None = None,
    *,
    root: PathLike | None = None,
    as_of: str | dt.date | None = None,
    dataset: DatasetName = "bmf",
) -> str:
    """Return a citation of the data, with the credits that the licenses of the lookup tables require.

    Args:
        vintage: The month, like "2026-04". The default is the newest vintage that passed its checks.
        root: The workspace. The default is $BMFKIT_ROOT, or else the current folder.
        as_of: Cite the vintage that was in force on this date, instead of naming a vintage.
        dataset: The list to cite: "bmf", "pub78" or "revocations".

    Returns:
        Text to paste into a report. The first line names the release and bmfkit's version. A blank line and a line
        for each credit follow. The release has its day only if bmfkit downloaded it from the IRS, and otherwise its
        month. Made-up sample data is described as made up.

    Raises:
        UsageError: The vintage, the date or the dataset is not valid.
        NotFoundError: The vintage has not been built.

    Example:
        >>> print(bmfkit.citation().splitlines()[0])
        Made-up sample data, labeled April 2026. It is not IRS data, and its organizations do not exist.
        Processed with bmfkit ...
    """
    workspace = Workspace.at(root)
    manifest = catalog.select_vintage(workspace, vintage, as_of, dataset=dataset_name(dataset))
    (source,) = describe_sources(workspace, [manifest])
    return Citation("\n".join([f"{source} {SOFTWARE}", "", *CREDITS.values()]))


def describe_sources(workspace: Workspace, manifests: Sequence[Manifest]) -> list[str]:
    """Return a reference for each origin of these vintages. The vintages of one origin share a reference."""
    groups: dict[tuple[str, str], dict[str, Manifest]] = {}
    for manifest in sorted(manifests, key=lambda manifest: (manifest.dataset, manifest.order)):
        group = groups.setdefault((manifest.dataset, _origin(workspace, manifest)), {})
        group[manifest.release] = manifest
    references = [_reference(origin, list(group.values())) for (_, origin), group in groups.items()]
    return list(dict.fromkeys(references))


def is_made_up(workspace: Workspace, manifest: Manifest) -> bool:
    """Say whether a vintage holds the made-up sample, and not the IRS's data."""
    return _origin(workspace, manifest) == "sample"


def _origin(workspace: Workspace, manifest: Manifest) -> str:
    if manifest.source.kind in ("irs", "nccs", "sample"):
        return manifest.source.kind
    eins = catalog.scan_processed(workspace, manifest).select("ein").head(1000).collect().to_series()
    if eins.count() and eins.str.starts_with(MADE_UP_PREFIX).all():
        return "sample"
    if manifest.layout in (Layout.MIRROR, Layout.LEGACY):
        return "nccs"
    return "irs"


def _reference(origin: str, manifests: Sequence[Manifest]) -> str:
    first = manifests[0]
    last = manifests[-1]
    if origin == "sample":
        months = " to ".join(dict.fromkeys([_month(first), _month(last)]))
        return f"Made-up sample data, labeled {months}. It is not IRS data, and its organizations do not exist."

    if len(manifests) == 1:
        releases = f"release of {_day(last)}"
    elif len(manifests) == 2:
        releases = f"releases of {_day(first)} and {_day(last)}"
    else:
        releases = f"{len(manifests)} releases from {_day(first)} to {_day(last)}"
    reference = f"Internal Revenue Service, {TITLES[last.dataset]}, {releases}"
    if origin == "nccs":
        return f"{reference}, as archived by {NCCS}."
    return f"{reference}."


def _month(manifest: Manifest) -> str:
    month = min(manifest.release, manifest.release_date[:7])  # a file can hold an older release than its name says
    return f"{dt.date.fromisoformat(f'{month}-01'):%B %Y}"


def _day(manifest: Manifest) -> str:
    # Only the IRS's server tells the day. For any other source, `release_date` may be the usual day of posting.
    if manifest.source.kind != "irs" or not manifest.release_date.startswith(manifest.release):
        return _month(manifest)
    date = dt.date.fromisoformat(manifest.release_date)
    return f"{date:%B} {date.day}, {date.year}"


def about_sheet(workspace: Workspace, provenance: Provenance) -> pl.DataFrame:
    """Return the sheet that says where a workbook's data came from, and what was asked for."""
    rows = [("Source", source) for source in describe_sources(workspace, provenance.manifests)]
    rows += [("Vintage", _describe_vintage(manifest)) for manifest in provenance.manifests]
    rows += [("Note", note) for note in provenance.notes]
    rows.append(("Made with", f"bmfkit {__version__}, on {dt.date.today()}"))
    if provenance.call:
        rows.append(("Request", provenance.call))
        rows += _describe_arguments(provenance.arguments)
    rows += [("Credit", credit) for subject, credit in CREDITS.items() if subject != "shapes"]  # a sheet has no map
    rows = [(item, clipped(text, MAX_CELL_CHARACTERS)) for item, text in dict.fromkeys(rows)]
    return pl.DataFrame(rows, ["item", "value"], orient="row")


def _describe_vintage(manifest: Manifest) -> str:
    description = f"{manifest.dataset} {manifest.vintage}, covering {manifest.scope}"
    return description if manifest.verdict == "passed" else f"{description}. It failed its checks."


def _describe_arguments(arguments: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in arguments.items():
        if name in UNRECORDED or value is None:
            continue
        if name in INPUTS:
            if isinstance(value, str | os.PathLike):
                yield name, Path(value).name
        elif isinstance(value, Mapping):
            yield from _describe_arguments({f"{name}.{key}": each for key, each in value.items()})
        elif isinstance(value, str):
            yield name, value
        elif values := as_list(value):
            yield name, listed(values, most=MAX_VALUES_LISTED)
