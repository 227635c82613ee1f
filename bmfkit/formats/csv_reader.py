"""A CSV reader that accounts for every line.

Ordinary parsers pad short rows, and one stray quote can make them swallow thousands of lines without an error. Here
every line ends up in a row or in the list of exclusions, unless it is the header, a title or empty. The file is read
in blocks, and each block takes four steps:

1. polars classifies the lines. A line is "regular" if its quoting is valid and it has as many fields as the header.
   Nearly all lines are.
2. Python's csv module reads each irregular line, together with the following lines if a quoted field continues there.
   The result is either a row or one excluded line, so a stray quote costs only the line that it is on.
3. polars parses the regular lines. The number of rows must equal the number of lines that it was given.
4. The rows from steps 2 and 3 are merged in line order.

If a quoted field is still open at the end of a block, that row is carried over to the next block.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from bmfkit.core.errors import DataError
from bmfkit.core.unstable import lines_of
from bmfkit.formats.archive import MAX_LINE_BYTES, TableLocation, text_blocks
from bmfkit.formats.header import MAX_COLUMNS, SEARCHED_LINES, HeaderSpec, find_header

LINE = "__line"  # the column of line numbers, counted from 1
OVERFLOW = "__overflow"  # in lenient mode, the column for any cells beyond the header's width

# The reasons for excluding a line. They are stored in reports.
MALFORMED = "malformed"
REPEATED_HEADER = "repeated header"

MAX_MALFORMED_LINES = 20_000
# Padding a short row takes memory that the file's size does not limit. A table is refused if it exceeds both of these.
MAX_PADDED_CELLS = 20_000_000
MAX_PADDED_CELLS_PER_BYTE = 2
JSON_START = re.compile(rb'\s*(?:\[\s*)?\{\s*"[^"]*"\s*:|\s*\[\s*\[')
NUMERIC_KEY = re.compile(r"[0-9-]{4,10}(\.0)?")

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


class EmptyTable(DataError):
    """A file or sheet has nothing in it."""


class Exclusion(NamedTuple):
    """A line that did not become a row."""

    file: str
    line: int
    reason: str
    detail: str
    text: str

    def error(self) -> DataError:
        return DataError(
            f"{self.file}, line {self.line:,}, is {self.reason}: {self.detail}. It starts {self.text[:80]!r}. "
            "Fix that line, or get the file again."
        )


def refuse_malformed(exclusions: list[Exclusion]) -> None:
    """Raise for the first malformed line. This is for callers that have no report in which to list exclusions."""
    for exclusion in exclusions:
        if exclusion.reason == MALFORMED:
            raise exclusion.error()


def refuse_too_many(exclusions: list[Exclusion]) -> None:
    """Raise if so many lines were excluded that the file cannot be the expected table."""
    if len(exclusions) > MAX_MALFORMED_LINES:
        raise DataError(
            f"Over {MAX_MALFORMED_LINES:,} lines could not be read as rows. The first: {exclusions[0].error()}"
        )


class _Row(NamedTuple):
    """The result of reading from one irregular line."""

    fields: list[str]
    line_count: int = 1
    problem: str | None = None  # if set, the line is excluded


@dataclass
class _IrregularRows:
    """The result of reading all the irregular lines of a block."""

    lines_done: int  # fewer than the block's lines if its last row is unfinished
    rows: dict[int, list[str]] = field(default_factory=dict)  # the fields of each row, by its first line's number
    continuation_lines: list[int] = field(default_factory=list)  # the numbers of those rows' other lines


class CsvReader:
    """Reads one delimited table. Creating the reader finds the header, and `batches` yields the rows.

    By default, a line with a stray quote or the wrong number of fields is excluded. With `lenient`, which is for a
    user's own table, the line becomes a row: a short row is padded, and extra cells are joined in the OVERFLOW column.
    With `peek`, only a small block is read at first, for a caller that needs only the header.

    Attributes:
        lines_read: The rows and exclusions so far. A row that spans several lines counts once.
        exclusions: The lines so far that did not become rows.
    """

    def __init__(self, table: TableLocation, spec: HeaderSpec, *, peek: bool = False, lenient: bool = False) -> None:
        self.name = table.name
        self.lines_read = 0
        self.exclusions: list[Exclusion] = []
        self._spec = spec
        self._lenient = lenient
        self._key: int | None = None
        self._bytes_read = 0
        self._padded_cells = 0

        self._blocks = text_blocks(table, peek=peek)
        self._first_block = next(self._blocks, b"")
        if not self._first_block or self._first_block.isspace():
            raise EmptyTable(f"{self.name} is empty: it has no header and no rows.")
        if JSON_START.match(self._first_block):
            raise DataError(f"{self.name} is JSON, which bmfkit does not read. Export it as CSV, xlsx or parquet.")

        top = lines_of(self._first_block, SEARCHED_LINES).to_series().to_list()
        self.header = find_header(top, spec)
        self._title_lines: list[str] = top[: self.header.index]
        self._header_line: str = top[self.header.index]
        self._delimiter = self.header.delimiter
        self._width = len(self.header.names)
        if self._width > MAX_COLUMNS:
            raise DataError(f"{self.name} has {self._width:,} columns, over the limit of {MAX_COLUMNS:,}.")

    def doubtful_title_lines(self) -> list[int]:
        """Return the numbers of the lines above the header that might be data."""
        titles = enumerate(map(self._split_leniently, self._title_lines), 1)
        return [number for number, cells in titles if self._spec.may_be_row(cells, self.header.names)]

    def batches(self, positions: Sequence[int], key: int | None = None) -> Iterator[pl.DataFrame]:
        """Yield the columns at `positions` as text, named by position ("0", "1", ...), followed by LINE.

        `key` is the position of a numeric column that every row has. The reader uses it to tell rows that stray quotes
        have merged from a field that really has several lines.
        """
        self._key = key
        self._exclude_rows_above_header()
        header_end = self.header.index + self.header.lines
        block: bytes | None = _drop_lines(self._first_block, header_end)
        self._first_block = b""  # frees the memory
        first_number = header_end + 1
        unfinished = b""
        while block is not None:
            next_block = next(self._blocks, None)
            self._bytes_read += len(block)
            block = unfinished + block
            if block:
                batch, lines_done, unfinished = self._parse_block(
                    block, first_number, sorted(positions), is_last=next_block is None
                )
                first_number += lines_done
                yield batch
            block = next_block

    def _parse_block(
        self, block: bytes, first_number: int, positions: list[int], is_last: bool
    ) -> tuple[pl.DataFrame, int, bytes]:
        """Return a block's rows, the number of lines that they used, and the text of any unfinished last row."""
        lines = lines_of(block).to_series()
        classified = self._classify(lines, first_number)
        irregular_numbers = classified.filter(~pl.col("is_regular"))[LINE]
        irregular = self._read_irregular_lines(
            lines, irregular_numbers, first_number, is_last=is_last, may_be_cut=is_last and not block.endswith(b"\n")
        )

        is_done = pl.col(LINE) < first_number + irregular.lines_done
        classified = classified.filter(is_done, ~pl.col(LINE).is_in(irregular.continuation_lines))
        self.lines_read += classified.height
        for number, text in classified.filter("is_header").select(LINE, "line").rows():
            self._exclude(
                number, REPEATED_HEADER, "it repeats the header, probably because files were concatenated", text
            )

        regular = classified.filter("is_regular", ~pl.col("is_header"))
        regular_text = block if regular.height == len(lines) else _join_lines(regular["line"])
        batch = self._parse_regular_lines(regular_text, positions)
        if batch.height != regular.height:
            raise DataError(
                f"{self.name} could not be read reliably: {regular.height:,} lines, starting at line "
                f"{first_number:,}, gave {batch.height:,} rows. Save the file again as CSV."
            )
        batch = self._merge(batch.with_columns(regular[LINE]), irregular.rows, positions)

        unfinished = _drop_lines(block, irregular.lines_done) if irregular.lines_done < len(lines) else b""
        return batch, irregular.lines_done, unfinished

    def _classify(self, lines: pl.Series, first_number: int) -> pl.DataFrame:
        """Return the lines that are not empty, with the columns LINE, `line`, `is_regular` and `is_header`."""
        line = pl.col("line")
        delimiter = re.escape(self._delimiter).replace("\\\t", "\t")  # a tab needs no escape
        one_field = f'(?:"(?:[^"]|"")*"|[^"{delimiter}]*)'

        def has_right_width(text: pl.Expr) -> pl.Expr:
            return text.str.count_matches(self._delimiter, literal=True) == self._width - 1

        # Each `when` below runs a cheap test first, so that few lines reach the slower one.
        has_valid_quoting = line.str.contains(f"^{one_field}(?:{delimiter}{one_field})*$")
        without_quoted_text = line.str.replace_all('"[^"]*"', "")
        is_regular = (
            pl.when(line.str.contains('"', literal=True))
            .then(has_valid_quoting & has_right_width(without_quoted_text))
            .otherwise(has_right_width(line))
        )
        can_repeat = self._width > 1 and not self._spec.is_data(self.header.names)  # a list may have no header
        is_header = (
            pl.when(line.str.ends_with(self._header_line) & can_repeat)
            .then(line.str.strip_prefix("\ufeff") == self._header_line)
            .otherwise(False)
        )
        # An empty line has only whitespace, delimiters and DOS's end-of-file mark, or only empty quoted fields.
        is_empty = line.str.contains(rf'^[\s\x1a{delimiter}]*$|^""(?:{delimiter}"")+$')

        numbered = lines.to_frame().lazy().with_row_index(LINE, first_number)
        classified = numbered.with_columns(is_empty=is_empty, is_regular=is_regular, is_header=is_header).collect()
        return classified.filter(~pl.col("is_empty"))

    def _read_irregular_lines(
        self, lines: pl.Series, numbers: pl.Series, first_number: int, *, is_last: bool, may_be_cut: bool
    ) -> _IrregularRows:
        """Make each of the lines with these `numbers` a row, a part of an earlier row, or an exclusion."""
        result = _IrregularRows(lines_done=len(lines))
        for number in numbers:
            if result.continuation_lines and number <= result.continuation_lines[-1]:
                continue
            index = number - first_number
            row = self._read_row(lines, index, is_last)
            if row is None:
                result.lines_done = index
                break
            if row.problem is None:
                result.rows[number] = row.fields
                result.continuation_lines += range(number + 1, number + row.line_count)
            elif may_be_cut and index == len(lines) - 1 and len(row.fields) < self._width:
                raise DataError(
                    f"{self.name} is cut short: its last row, on line {number:,}, stops part-way ({row.problem}). "
                    "The download or copy did not finish. Get the file again."
                )
            else:
                self._exclude(number, MALFORMED, row.problem, lines[index])
        return result

    def _read_row(self, lines: pl.Series, start: int, is_last: bool) -> _Row | None:
        """Read the row that starts at an irregular line. Return None if the row continues in the next block."""
        needs_next_block = False

        def candidate_lines() -> Iterator[str]:
            """Yield lines from `start`, but stop at the second one that looks like a row of its own."""
            nonlocal needs_next_block
            size = 0
            row_like_lines = 0
            for index in range(start, len(lines)):
                line = lines[index]
                size += len(line)
                if self._looks_like_a_row(line):
                    row_like_lines += 1
                if row_like_lines > 1 or size > MAX_LINE_BYTES:
                    return
                yield line + "\n"
            needs_next_block = not is_last

        reader = csv.reader(candidate_lines(), delimiter=self._delimiter, strict=True)
        try:
            fields = next(reader)
        except csv.Error:
            if needs_next_block:
                return None
            if self._lenient:
                return _Row(self._fit_to_header(self._split_leniently(lines[start])))
            return _Row([], problem="it has a stray or unclosed quote")
        if self._lenient:
            return _Row(self._fit_to_header(fields), reader.line_num)
        if len(fields) != self._width:
            return _Row(fields, problem=f"it has {len(fields)} fields where the header has {self._width}")
        return _Row(fields, reader.line_num)

    def _looks_like_a_row(self, line: str) -> bool:
        cells = self._split_ignoring_quotes(line)
        if self._lenient:
            return len(cells) >= self._width and bool(self._spec.key_positions(cells))
        if self._key is None or len(cells) <= self._key:
            return False
        has_key = NUMERIC_KEY.fullmatch(cells[self._key].strip()) is not None
        return len(cells) == self._width or (has_key and len(cells) > 2)

    def _split_ignoring_quotes(self, line: str) -> list[str]:
        return line.replace('"', "").split(self._delimiter)

    def _split_leniently(self, line: str) -> list[str]:
        """Split a line with invalid quoting. A quote closes a cell only before a delimiter, and is otherwise text."""
        delimiter = re.escape(self._delimiter)
        cells = re.findall(f'(?:"(.*?)"|([^{delimiter}]*)){delimiter}', line + self._delimiter)
        return [quoted.replace('""', '"') or unquoted for quoted, unquoted in cells]

    def _fit_to_header(self, fields: list[str]) -> list[str]:
        """Return one field for each heading, and a last field that joins any extra ones."""
        padding = [""] * (self._width - len(fields))
        self._padded_cells += len(padding)
        if self._padded_cells > max(MAX_PADDED_CELLS, MAX_PADDED_CELLS_PER_BYTE * self._bytes_read):
            raise DataError(
                f"{self.name} has {self._width:,} headings, and too many rows with far fewer cells. "
                "Delete the columns that are not used."
            )
        overflow = self._delimiter.join(fields[self._width :]).rstrip(self._delimiter)
        return [*fields[: self._width], *padding, overflow]

    def _parse_regular_lines(self, text: bytes, positions: list[int]) -> pl.DataFrame:
        schema = {str(position): pl.String for position in range(self._width)}
        rows = pl.scan_csv(text, has_header=False, separator=self._delimiter, schema=schema, raise_if_empty=False)
        return rows.select(map(str, positions)).collect()

    def _merge(self, batch: pl.DataFrame, irregular_rows: dict[int, list[str]], positions: list[int]) -> pl.DataFrame:
        """Add the irregular rows to the batch of regular rows, in line order."""
        if self._lenient:
            batch = batch.insert_column(len(positions), pl.lit(None, pl.String).alias(OVERFLOW))
            positions = [*positions, self._width]
        if not irregular_rows:
            return batch
        rows = []
        for number, fields in irregular_rows.items():
            values = [fields[position] or None for position in positions]
            rows.append([*values, number])
        return pl.concat([batch, pl.DataFrame(rows, batch.schema, orient="row")]).sort(LINE)

    def _exclude_rows_above_header(self) -> None:
        """Record the lines above the header that have too many filled cells to be titles."""
        if self._key is None:
            return
        for number, line in enumerate(self._title_lines, 1):
            filled = sum(1 for cell in line.split(self._delimiter) if cell)
            if filled > max(4, self._width // 2):
                self.lines_read += 1
                self._exclude(number, MALFORMED, "it is a row above the header", line)

    def _exclude(self, number: int, reason: str, detail: str, text: str) -> None:
        self.exclusions.append(Exclusion(self.name, number, reason, detail, text[:2000]))
        refuse_too_many(self.exclusions)


def _drop_lines(block: bytes, count: int) -> bytes:
    """Return a block without its first `count` lines."""
    pieces = block.split(b"\n", count)
    return pieces[count] if len(pieces) > count else b""


def _join_lines(lines: pl.Series) -> bytes:
    return lines.to_frame().write_csv(include_header=False, quote_style="never").encode()
