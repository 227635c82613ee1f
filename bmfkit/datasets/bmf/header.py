"""Matching a file's header to the IRS's columns."""

from collections import defaultdict
from dataclasses import dataclass

from bmfkit.errors import DataError
from bmfkit.layout import IRS_COLUMNS, MIRROR_COLUMNS, Layout
from bmfkit.lookups import bundled
from bmfkit.tables.headers import normal_name

LEGACY_ACTIVITIES = ("ACTIV1", "ACTIV2", "ACTIV3")


@dataclass(frozen=True)
class Match:
    layout: Layout
    positions: dict[str, int]  # by IRS name


def legacy_names() -> dict[str, str]:
    return dict(bundled("legacy_column").rows())


def known_names() -> list[str]:
    return [*IRS_COLUMNS, *legacy_names()]


def match_header(file: str, header: list[str]) -> Match:
    places: dict[str, list[int]] = defaultdict(list)
    for position, name in enumerate(header):
        places[normal_name(name)].append(position)
    if "EIN" not in places:
        found = ", ".join(header)[:120]
        raise DataError(f"{file} is not a Business Master File: it lacks the column EIN. Its header reads {found!r}.")

    wanted = {name: name for name in IRS_COLUMNS}
    if "SUBSECTION" not in places and ("SUBSECCD" in places or "NTEECC" in places):
        layout = Layout.LEGACY
        wanted |= {name: old for old, name in legacy_names().items() if old in places}  # so ZIP5 wins over ZIP
        wanted |= {name: name for name in LEGACY_ACTIVITIES}
    elif all(name in places for name in MIRROR_COLUMNS):
        layout = Layout.MIRROR
        wanted |= {name: name for name in MIRROR_COLUMNS}
    else:
        layout = Layout.IRS

    def choose(name: str) -> int:
        as_spelled = [position for position in places[name] if header[position].strip() == name]
        if len(candidates := as_spelled or places[name]) > 1:
            raise DataError(f"{file} has {len(candidates)} columns named {name}. Keep one of them.")
        return candidates[0]

    return Match(layout, {name: choose(source) for name, source in wanted.items() if source in places})
