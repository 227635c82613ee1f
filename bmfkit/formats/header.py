"""Finding the header row and the delimiter, under any title."""

import csv
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from statistics import mode

DELIMITERS = ",;\t|"
SEARCHED_LINES = 50
MAX_COLUMNS = 16_384  # as in Excel
MOST_HEADER_LINES = 30
#: A byte-order mark, also as R and Windows-1252 garble it.
BYTE_ORDER_MARK = "^(?:\ufeff|ï»¿|ï\\.\\.|X\\.U\\.FEFF\\.)"

Cells = Sequence[object]


@dataclass(frozen=True)
class Expected:
    """What marks a table's header."""

    names: Collection[str] = ()  # as `normal_name` spells them
    key_heading: re.Pattern[str] | None = None  # is found in the normal name of the key column
    key_value: re.Pattern[str] | None = None  # is a cell of that column, so a row that has one is no header

    def names_in(self, cells: Cells) -> int:
        names = {normal_name(cell) for cell in cells[:MAX_COLUMNS] if isinstance(cell, str)}
        return sum(name in self.names for name in names) or any(map(self.heads_key, cells[:MAX_COLUMNS]))

    def heads_key(self, cell: object) -> bool:
        name = normal_name(cell) if isinstance(cell, str) else ""
        return name in self.names or bool(self.key_heading and self.key_heading.search(name))

    def keys_in(self, cells: Cells) -> list[int]:
        """The positions of the cells that look like a key."""
        pattern = self.key_value
        return [at for at, cell in enumerate(cells) if pattern and cell and pattern.fullmatch(str(cell).strip())]


@dataclass(frozen=True)
class Header:
    index: int  # of its first line, from 0
    lines: int  # more than one if a name has a line break
    delimiter: str
    names: list[str]


@lru_cache(maxsize=1024)
def normal_name(name: str) -> str:
    """One spelling for `Tax Period`, `tax-period` and `TAX_PERIOD`."""
    return re.sub(r"[\s._-]+", "_", re.sub(BYTE_ORDER_MARK, "", name).strip()).upper()


def unique_names(names: Iterable[str]) -> list[str]:
    """A frame cannot have two columns of one name, so later ones are numbered."""
    names = list(names)
    taken, last_number, unique = set(names), dict[str, int](), []
    for name in names:
        if name in last_number:
            while (free := f"{name} ({last_number[name] + 1})") in taken:
                last_number[name] += 1
            taken.add(free)
        unique.append(free if name in last_number else name)
        last_number.setdefault(name, 1)
    return unique


def header_index(rows: Sequence[Cells], expected: Expected) -> int:
    """The row that has several expected names. Failing that, one that comes before the data and is about as full."""
    matches = [expected.names_in(row) for row in rows]
    if max(matches) > 1:
        return matches.index(max(matches))
    filled = [sum(cell not in (None, "") for cell in row) for row in rows]
    full = [at for at, count in enumerate(filled) if count * 2 > max(filled)] or [0]
    keyed = [at for at, row in enumerate(rows) if expected.keys_in(row)]
    if not keyed:
        named = [at for at, count in enumerate(matches) if count and (at in full or not expected.key_heading)]
        usual = mode(filter(None, filled)) if any(filled) else 0  # a stray comma makes a row fuller than the header
        return (named or [at for at, count in enumerate(matches) if count and filled[at] == usual] or full)[0]
    # The first key may be in a title, as a funder's own is. Past the next, a cell that reads "EIN" is only a cell.
    is_title = len(keyed) > 1 and (keyed[0] <= full[0] or filled[keyed[0]] < 0.75 * filled[keyed[1]])
    first = keyed[1] if is_title else keyed[0]
    above = [at for at in range(first) if at not in keyed]
    over_keys = [at for at in above for column in expected.keys_in(rows[first]) if _heads(rows[at], column, expected)]
    unnamed = [at for at in above if at in full and (at < keyed[0] or filled[at] > filled[keyed[0]])]
    return ([at for at in over_keys if at in full] or over_keys or unnamed or full)[0]


def _heads(row: Cells, column: int, expected: Expected) -> bool:
    return column < len(row) and expected.heads_key(row[column])


def find_header(lines: Sequence[str], expected: Expected) -> Header:
    """Take the delimiter that finds the most expected names, then the one that splits the most lines alike."""
    candidates = []
    for delimiter in DELIMITERS:
        starts, rows = _rows_of(lines, delimiter)
        index = header_index(rows, expected)
        names = rows[index]
        alike = sum(len(row) == len(names) for row in rows[index:]) if len(names) > 1 else 0
        known = len({normal_name(name) for name in names[:MAX_COLUMNS]}.intersection(expected.names))
        header = Header(starts[index], starts[index + 1] - starts[index], delimiter, names)
        candidates.append(((known, alike, len(names)), header))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _rows_of(lines: Sequence[str], delimiter: str) -> tuple[list[int], list[list[str]]]:
    """Where each row starts, and its cells. A row takes more lines only if its quotes are then sound."""
    starts, rows = [0], []
    while (start := starts[-1]) < len(lines):
        some = [line.replace("\r", " ").rstrip("\n") + "\n" for line in lines[start : start + MOST_HEADER_LINES]]
        row, span = next(csv.reader([some[0][:-1]], delimiter=delimiter), []), 1
        with suppress(csv.Error):
            reader = csv.reader(some, delimiter=delimiter, strict=True)
            row, span = next(reader), reader.line_num
        rows.append(row)
        starts.append(start + span)
    return starts, rows
