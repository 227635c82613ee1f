"""Matching a file's header to the IRS's columns."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from bmfkit.errors import DataError, unknown
from bmfkit.layout import EIN_CELL, IRS_COLUMNS, MIRROR_COLUMNS, Layout
from bmfkit.lookups import bundled
from bmfkit.tables.choosing import NoFit
from bmfkit.tables.headers import Expected, normal_name
from bmfkit.wording import listed

LEGACY_ACTIVITIES = ("ACTIV1", "ACTIV2", "ACTIV3")
FIXED_WIDTH_ROW = re.compile("[0-9]{9}.{200,}")
#: Tables that people take for a month of the file, by columns that only they have.
LOOKALIKES = {
    "EIN2": "NCCS's unified table, with a row for every EIN ever seen",
    "ORG_NAME_RAW": "a processed table, made by bmfkit or NCCS",
}


@dataclass(frozen=True)
class Match:
    layout: Layout
    positions: dict[str, int]  # by IRS name


def expected(renamed: Mapping[str, str]) -> Expected:
    names = {*IRS_COLUMNS, *_table("legacy_column"), *_table("header_alias"), *map(normal_name, renamed)}
    return Expected(names, key_value=EIN_CELL)


def match_header(file: str, header: list[str], renamed: Mapping[str, str]) -> Match:
    """`renamed` is the user's word on which field a heading holds. It beats the names that bmfkit knows."""
    places: dict[str, list[int]] = defaultdict(list)
    for position, name in enumerate(header):
        places[normal_name(name)].append(position)
    given = {
        _field(field): normal_name(heading) for heading, field in renamed.items() if normal_name(heading) in places
    }
    aliases = {name: alias for alias, name in reversed(_table("header_alias").items()) if alias in places}
    wanted = aliases | {name: name for name in IRS_COLUMNS if name in places}
    if "SUBSECTION" not in wanted | given and ("SUBSECCD" in places or "NTEECC" in places):
        layout = Layout.LEGACY
        wanted |= {name: old for old, name in _table("legacy_column").items() if old in places}  # so ZIP5 beats ZIP
        wanted |= {name: name for name in LEGACY_ACTIVITIES if name in places}
    elif all(name in places for name in MIRROR_COLUMNS):
        layout = Layout.MIRROR
        wanted |= {name: name for name in MIRROR_COLUMNS}
    else:
        layout = Layout.IRS
    wanted = {name: source for name, source in wanted.items() if source not in given.values()} | given
    _check_kind(file, header, wanted)

    def choose(name: str) -> int:
        as_spelled = [position for position in places[name] if header[position].strip() == name]
        if len(candidates := as_spelled or places[name]) > 1:
            raise DataError(f"{file} has {len(candidates)} columns named {name}. Keep one of them.")
        return candidates[0]

    return Match(layout, {name: choose(source) for name, source in wanted.items()})


def _table(name: str) -> dict[str, str]:
    return dict(bundled(name).rows())


def _field(name: str) -> str:
    if normal_name(name) not in IRS_COLUMNS:
        raise unknown("IRS column in --column:", name, IRS_COLUMNS)
    return normal_name(name)


def _check_kind(file: str, header: list[str], wanted: Mapping[str, str]) -> None:
    def refuse(reason: str, problem: str) -> NoFit:
        return NoFit(reason, DataError(f"{file} {problem}"))

    if FIXED_WIDTH_ROW.fullmatch(",".join(header)):
        problem = "is in the IRS's fixed-width layout from before 2014, which bmfkit does not read."
        raise refuse("fixed-width text", f"{problem} NCCS has those years as CSV: use --source nccs.")
    for column, kind in LOOKALIKES.items():
        if column in map(normal_name, header) and wanted.get("NAME") != "NAME":
            raise refuse(kind, f"is {kind}, not a month of the IRS's file. It can be given to `bmfkit enrich`.")
    if "EIN" not in wanted:
        raise refuse(
            "no column EIN",
            f"is not a Business Master File: it lacks the column EIN. Its header reads: {listed(header, most=6)}. "
            'If one of those is the EIN, say so with --column "HEADING=EIN".',
        )
