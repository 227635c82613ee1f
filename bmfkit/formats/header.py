"""Finding a table's header row and delimiter, when title rows may come before the header."""

import csv
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import mode

DELIMITERS = ",;\t|"
SEARCHED_LINES = 50  # the header must be among this many lines at the top
MAX_COLUMNS = 16_384  # as in Excel
MAX_HEADER_LINES = 30  # a quoted heading can contain line breaks
#: A byte-order mark, either intact or as garbled by Windows-1252 or R.
BYTE_ORDER_MARK = "^(?:\ufeff|ï»¿|ï\\.\\.|X\\.U\\.FEFF\\.)"

Cells = Sequence[object]


@dataclass(frozen=True)
class HeaderSpec:
    """How to recognize a table's header. The key is the column that identifies a row, such as the EIN."""

    names: Collection[str] = ()  # the expected headings, as `normal_name` spells them
    key_heading: re.Pattern[str] | None = None  # is found in the key column's normalized heading
    key_value: re.Pattern[str] | None = None  # matches a value of the key column, which marks a row of data
    is_data: Callable[[Cells], bool] = lambda _: False  # recognizes a row of values, if the header may be missing

    def count_headings(self, cells: Cells) -> int:
        """Count the expected headings in a row. A row with only a heading like the key's counts as 1."""
        cells = cells[:MAX_COLUMNS]
        names = {normal_name(cell) for cell in cells if isinstance(cell, str)}
        if count := sum(name in self.names for name in names):
            return count
        return int(any(self.is_heading(cell) for cell in cells))

    def is_heading(self, cell: object) -> bool:
        name = normal_name(cell) if isinstance(cell, str) else ""
        return name in self.names or bool(self.key_heading and self.key_heading.search(name))

    def key_positions(self, cells: Cells) -> list[int]:
        """Return the positions of the cells that look like a value of the key column."""
        if self.key_value is None:
            return []
        matches = self.key_value.fullmatch
        return [position for position, cell in enumerate(cells) if cell and matches(str(cell).strip())]

    def may_be_row(self, title: Cells, header: Cells) -> bool:
        """Test whether a line above the header may be a row of the table, and not a title."""
        is_half_full = _count_filled(title) * 2 >= _count_filled(header)
        return bool(self.key_positions(title)) or (is_half_full and self.is_data(title))


@dataclass(frozen=True)
class Header:
    index: int  # of the header's first line, counted from 0
    lines: int  # more than one if a heading has a line break
    delimiter: str
    names: list[str]


@lru_cache(maxsize=1024)
def normal_name(name: str) -> str:
    """Normalize a heading, so that `Tax Period` and `tax-period` both become `TAX_PERIOD`."""
    trimmed = re.sub(BYTE_ORDER_MARK, "", name).strip()
    return re.sub(r"[\s._-]+", "_", trimmed).upper()


def unique_names(names: Iterable[str]) -> list[str]:
    """Number repeated names, as in `a`, `a (2)`, because a frame cannot have two columns with the same name."""
    names = list(names)
    taken = set(names)
    last_number: dict[str, int] = {}
    unique = []
    for name in names:
        if name not in last_number:
            last_number[name] = 1
            unique.append(name)
            continue
        numbered = name
        while numbered in taken:
            last_number[name] += 1
            numbered = f"{name} ({last_number[name]})"
        taken.add(numbered)
        unique.append(numbered)
    return unique


def find_header(lines: Sequence[str], spec: HeaderSpec) -> Header:
    """Find the header and the delimiter in the first lines of a text file.

    The best delimiter is the one that gives the most expected headings. Ties go to the delimiter that gives the most
    rows as wide as the header, and then to the one that gives the most columns.
    """
    candidates = []
    for delimiter in DELIMITERS:
        starts, rows = _split_rows(lines, delimiter)
        index = header_index(rows, spec)
        names = rows[index]
        expected_headings = len({normal_name(name) for name in names[:MAX_COLUMNS]}.intersection(spec.names))
        rows_as_wide = sum(len(row) == len(names) for row in rows[index:]) if len(names) > 1 else 0
        score = (expected_headings, rows_as_wide, len(names))
        header = Header(starts[index], starts[index + 1] - starts[index], delimiter, names)
        candidates.append((score, header))
    _, best = max(candidates, key=lambda candidate: candidate[0])
    return best


def _split_rows(lines: Sequence[str], delimiter: str) -> tuple[list[int], list[list[str]]]:
    """Return the index of each row's first line, and each row's cells.

    A row can span several lines only if its quoting is valid. The first list has one extra item: the end of the lines.
    """
    lines = [line.replace("\r", " ").rstrip("\n") + "\n" for line in lines]
    starts = [0]
    rows = []
    while starts[-1] < len(lines):
        start = starts[-1]
        reader = csv.reader(lines[start : start + MAX_HEADER_LINES], delimiter=delimiter, strict=True)
        try:
            rows.append(next(reader))
            starts.append(start + reader.line_num)
        except csv.Error:
            rows.append(next(csv.reader([lines[start].removesuffix("\n")], delimiter=delimiter), []))
            starts.append(start + 1)
    return starts, rows


def header_index(rows: Sequence[Cells], spec: HeaderSpec) -> int:
    """Return the index of the header among the first rows of a table.

    The header is the row with the most expected headings, if some row has at least two. Otherwise it is a row that
    comes before the data and is "full", which means that it has over half as many filled cells as the fullest row.
    If the table has no header, return the index of its first row, so that no row is taken for a title.
    """
    headings = [spec.count_headings(row) for row in rows]
    if max(headings) > 1:
        return headings.index(max(headings))

    filled = [_count_filled(row) for row in rows]
    full_rows = [index for index, count in enumerate(filled) if count * 2 > max(filled)] or [0]
    rows_with_keys = [index for index, row in enumerate(rows) if spec.key_positions(row)]
    if rows_with_keys:
        candidates = _headers_above_keys(rows, spec, filled, full_rows, rows_with_keys)
    else:
        candidates = _headers_by_name(spec, headings, filled, full_rows)
    index = candidates[0] if candidates else full_rows[0]
    cells = rows[index]
    if any(spec.is_data(rows[above]) for above in full_rows if above < index):
        # Below a row of data, a cell such as Nonprofit may be a value, so the other cells decide.
        cells = [cell for cell in cells if not spec.is_heading(cell)]
    if not spec.is_data(cells):
        return index
    # The header may have only unknown headings, or may be missing.
    if not spec.is_data(rows[full_rows[0]]) and full_rows[0] < index:
        return full_rows[0]
    return next(first for first, row in enumerate(rows) if filled[first] and len(row) == len(rows[index]))


def _count_filled(cells: Cells) -> int:
    return sum(cell not in (None, "") for cell in cells)


def _headers_by_name(spec: HeaderSpec, headings: list[int], filled: list[int], full_rows: list[int]) -> list[int]:
    """Return the possible headers of a table in which no key values were found."""
    named = [index for index, count in enumerate(headings) if count]
    if not spec.key_heading:
        return named
    # A title can match the pattern of the key's heading too, so the row must also be full.
    if named_and_full := [index for index in named if index in full_rows]:
        return named_and_full
    # Stray commas can make one row much fuller than the header, so compare with the most common width.
    usual_width = mode(filter(None, filled)) if any(filled) else 0
    return [index for index in named if filled[index] == usual_width]


def _headers_above_keys(
    rows: Sequence[Cells], spec: HeaderSpec, filled: list[int], full_rows: list[int], rows_with_keys: list[int]
) -> list[int]:
    """Return the possible headers above the first row of data. Below that row, a cell that reads "EIN" is data."""
    first_with_key = rows_with_keys[0]
    first_data = first_with_key
    if len(rows_with_keys) > 1:
        # The first key can be part of a title, such as a funder's own EIN above its list of grantees.
        has_no_header_above = first_with_key <= full_rows[0]
        is_sparse = filled[first_with_key] < 0.75 * filled[rows_with_keys[1]]
        if has_no_header_above or is_sparse:
            first_data = rows_with_keys[1]
    above = [index for index in range(first_data) if index not in rows_with_keys]
    key_columns = spec.key_positions(rows[first_data])

    def has_heading_over_key(row: Cells) -> bool:
        return any(spec.is_heading(row[column]) for column in key_columns if column < len(row))

    if named := [index for index in above if has_heading_over_key(rows[index])]:
        return [index for index in named if index in full_rows] or named
    # No heading is recognized. A row below a title's key can be the header only if it is fuller than that title.
    full_above = [index for index in above if index in full_rows]
    return [index for index in full_above if index < first_with_key or filled[index] > filled[first_with_key]]
