"""Finding the header row and the delimiter, under any title."""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

DELIMITERS = ",;\t|"
SEARCHED_LINES = 50
MAX_COLUMNS = 16_384  # as in Excel


@dataclass(frozen=True)
class Header:
    index: int  # of its line, from 0
    delimiter: str
    names: list[str]


@lru_cache(maxsize=1024, typed=True)
def normal_name(name: object) -> str:
    """One spelling for `Tax Period`, `tax-period` and `TAX_PERIOD`."""
    return re.sub(r"[\s._-]+", "_", str(name).strip(" \t\ufeff")).upper()


def expected_count(cells: Sequence[object], expect: Collection[str]) -> int:
    return len({normal_name(cell) for cell in cells[:MAX_COLUMNS]} & {normal_name(name) for name in expect})


def header_index(rows: Sequence[Sequence[object]], expect: Collection[str]) -> int:
    """The first row with the most expected names. Failing that, the first that is about as full as the fullest."""
    matches = [expected_count(row, expect) for row in rows]
    if any(matches):
        return matches.index(max(matches))
    filled = [sum(cell not in (None, "") for cell in row) for row in rows]
    return next(index for index, count in enumerate(filled) if count * 2 > max(filled) or not any(filled))


def find_header(lines: Sequence[str], expect: Collection[str]) -> Header:
    """Take the delimiter that finds the most expected names, then the one that splits the most lines alike."""
    candidates = []
    for delimiter in DELIMITERS:
        rows = [next(csv.reader([line.replace("\r", " ")], delimiter=delimiter), []) for line in lines]
        index = header_index(rows, expect)
        names = rows[index]
        alike = sum(len(row) == len(names) for row in rows[index:]) if len(names) > 1 else 0
        candidates.append(((expected_count(names, expect), alike, len(names)), Header(index, delimiter, names)))
    return max(candidates, key=lambda candidate: candidate[0])[1]
