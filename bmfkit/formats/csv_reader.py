"""Lines into rows, with an account of every line.

CSV parsers pad short rows and let one stray quote swallow thousands. So the lines are counted and checked first, and
the fast parser only sees those that are plainly one whole row. The rest are settled one by one.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from bmfkit.core.errors import DataError
from bmfkit.core.unstable import lines_of
from bmfkit.formats.archive import MAX_LINE_BYTES, Member, text_blocks
from bmfkit.formats.header import MAX_COLUMNS, SEARCHED_LINES, Expected, find_header

LINE, REST = "__line", "__rest"
MALFORMED, REPEATED_HEADER = "malformed", "repeated header"
MAX_MALFORMED_LINES = 20_000
JSON_START = re.compile(rb'\s*(?:\[\s*)?\{\s*"[^"]*"\s*:|\s*\[\s*\[')

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


class EmptyTable(DataError):
    """A file or sheet with nothing in it."""


class Exclusion(NamedTuple):
    file: str
    line: int
    reason: str
    detail: str
    text: str

    def error(self) -> DataError:
        return DataError(
            f"{self.file}, line {self.line:,}, is {self.reason}: {self.detail}. It starts {self.text[:80]!r}. "
            "Mend that line, or get the file again."
        )


def refuse_malformed(exclusions: list[Exclusion]) -> None:
    """For readers that give only a table, and so have nowhere to list the lines left out."""
    for exclusion in exclusions:
        if exclusion.reason == MALFORMED:
            raise exclusion.error()


class Records:
    """One delimited table. `lines_read` leaves out the header, a title and empty rows.

    A `lenient` reading, for a user's own table, takes any line that it can keep apart from the others as a row. Cells
    beyond the header's are joined in one more column, the last.
    """

    def __init__(self, member: Member, expected: Expected, *, peek: bool = False, lenient: bool = False) -> None:
        self.name = member.name
        self.lines_read = 0
        self.exclusions: list[Exclusion] = []
        self._expected, self._lenient = expected, lenient
        self._blocks = text_blocks(member, peek=peek)
        self._first = next(self._blocks, b"")
        if not self._first or self._first.isspace():
            raise EmptyTable(f"{self.name} is empty: it has no header and no rows.")
        if JSON_START.match(self._first):
            raise DataError(f"{self.name} is JSON, which bmfkit does not read. Export it as CSV, xlsx or parquet.")
        self._top = lines_of(self._first, SEARCHED_LINES).to_series().to_list()
        self.header = find_header(self._top, expected)
        self._width, self._delimiter = len(self.header.names), self.header.delimiter
        if self._width > MAX_COLUMNS:
            raise DataError(f"{self.name} has {self._width:,} columns, over the limit of {MAX_COLUMNS:,}.")
        self._key: int | None = None

    def keyed_lines_above(self) -> list[int]:
        """The numbers of the lines above the header that hold a key."""
        above = enumerate(self._top[: self.header.index], 1)
        return [number for number, line in above if self._expected.keys_in(self._roughly(line))]

    def batches(self, positions: Sequence[int], key: int | None = None) -> Iterator[pl.DataFrame]:
        """Rows as text, in columns named by position, with their line numbers.

        `key` is a column of numbers that every row has. It tells rows merged by stray quotes from multi-line text.
        """
        self._key = key
        self._exclude_rows_above_header()
        number = self.header.index + self.header.lines + 1
        carried = b""
        block: bytes | None = b"".join(self._first.split(b"\n", number - 1)[number - 1 :])
        self._first = b""
        while block is not None:
            following = next(self._blocks, None)
            if block := carried + block:
                batch, settled, carried = self._parse(block, number, sorted(positions), is_last=following is None)
                number += settled
                yield batch
            block = following

    def _parse(self, block: bytes, first: int, positions: list[int], is_last: bool) -> tuple[pl.DataFrame, int, bytes]:
        """The block's rows, the number of lines settled, and any unfinished row to carry into the next block."""
        lines = lines_of(block).to_series()
        table = lines.to_frame().lazy().with_row_index(LINE, first).with_columns(**self._line_tests()).collect()
        table = table.filter(~pl.col("is_empty"))
        rows: dict[int, list[str]] = {}
        within_rows: list[int] = []
        settled = len(lines)
        for number in table.filter(~pl.col("is_plain"))[LINE]:
            if within_rows and number <= within_rows[-1]:
                continue
            fields, span, problem = self._read_one(lines, number - first, is_last)
            if span == 0:
                settled = number - first
                break
            if problem is None:
                rows[number] = fields
                within_rows += range(number + 1, number + span)
                continue
            if is_last and number - first == len(lines) - 1 and not block.endswith(b"\n") and len(fields) < self._width:
                raise DataError(
                    f"{self.name} is cut short: its last row, on line {number:,}, stops part-way ({problem}). "
                    "The download or copy did not finish. Get the file again."
                )
            self._exclude(number, MALFORMED, problem, lines[number - first])

        table = table.filter(pl.col(LINE) < first + settled, ~pl.col(LINE).is_in(within_rows))
        self.lines_read += table.height
        for number, text in table.filter("is_header").select(LINE, "line").rows():
            self._exclude(number, REPEATED_HEADER, "files were joined with their headers", text)
        plain = table.filter("is_plain", ~pl.col("is_header"))
        batch = self._parse_plain(block if plain.height == len(lines) else _joined(plain["line"]), positions)
        if batch.height != plain.height:
            raise DataError(
                f"{self.name} has {plain.height:,} whole lines from line {first:,}, but {batch.height:,} rows."
            )
        batch = batch.with_columns(plain[LINE])
        if self._lenient:
            batch, positions = (
                batch.insert_column(len(positions), pl.lit(None, pl.String).alias(REST)),
                [*positions, -1],
            )
        if rows:
            others = [[*(fields[at] or None for at in positions), number] for number, fields in rows.items()]
            batch = pl.concat([batch, pl.DataFrame(others, batch.schema, orient="row")]).sort(LINE)
        return batch, settled, b"".join(block.split(b"\n", settled)[settled:]) if settled < len(lines) else b""

    def _line_tests(self) -> dict[str, pl.Expr]:
        line, delimiter = pl.col("line"), re.escape(self._delimiter).replace("\\\t", "\t")
        field = f'(?:"(?:[^"]|"")*"|[^"{delimiter}]*)'

        def has_width(text: pl.Expr) -> pl.Expr:
            return text.str.count_matches(self._delimiter, literal=True) == self._width - 1

        well_quoted = line.str.contains(f"^{field}(?:{delimiter}{field})*$") & has_width(
            line.str.replace_all('"[^"]*"', "")
        )
        is_header = line.str.ends_with(self._top[self.header.index]) & (self._width > 1)
        return {
            "is_empty": line.str.contains(rf'^[\s\x1a{delimiter}]*$|^""(?:{delimiter}"")+$'),
            "is_plain": pl.when(line.str.contains('"', literal=True)).then(well_quoted).otherwise(has_width(line)),
            "is_header": pl.when(is_header)
            .then(line.str.strip_prefix("\ufeff") == self._top[self.header.index])
            .otherwise(False),
        }

    def _parse_plain(self, text: bytes, positions: list[int]) -> pl.DataFrame:
        schema = {str(position): pl.String for position in range(self._width)}
        rows = pl.scan_csv(text, has_header=False, separator=self._delimiter, schema=schema, raise_if_empty=False)
        return rows.select(map(str, positions)).collect()

    def _read_one(self, lines: pl.Series, start: int, is_last: bool) -> tuple[list[str], int, str | None]:
        """The row that starts at an odd line: its fields, its span in lines (0 if unfinished), and what is wrong."""
        unfinished = False

        def feed() -> Iterator[str]:
            nonlocal unfinished
            size = row_like = 0
            for index in range(start, len(lines)):
                size += len(lines[index])
                row_like += self._is_row_like(lines[index])
                if row_like > 1 or size > MAX_LINE_BYTES:
                    return
                yield lines[index] + "\n"
            unfinished = not is_last

        reader = csv.reader(feed(), delimiter=self._delimiter, strict=True)
        try:
            fields = next(reader)
        except csv.Error:
            if self._lenient and not unfinished:
                return self._fitted(self._split_leniently(lines[start])), 1, None
            return [], 0 if unfinished else 1, "it has a stray or unclosed quote"
        if self._lenient:
            return self._fitted(fields), reader.line_num, None
        if len(fields) == self._width:
            return fields, reader.line_num, None
        return fields, 1, f"it has {len(fields)} fields where the header has {self._width}"

    def _split_leniently(self, line: str) -> list[str]:
        """A quote closes a cell only before a delimiter. Any other is text."""
        delimiter = re.escape(self._delimiter)
        cells = re.findall(f'(?:"(.*?)"|([^{delimiter}]*)){delimiter}', line + self._delimiter)
        return [quoted.replace('""', '"') or bare for quoted, bare in cells]

    def _fitted(self, fields: list[str]) -> list[str]:
        rest = self._delimiter.join(fields[self._width :]).rstrip(self._delimiter)
        return [*fields[: self._width], *[""] * (self._width - len(fields)), rest]

    def _roughly(self, line: str) -> list[str]:
        return line.replace('"', "").split(self._delimiter)

    def _is_row_like(self, line: str) -> bool:
        cells = self._roughly(line)
        if self._lenient:
            return len(cells) >= self._width and bool(self._expected.keys_in(cells))
        if self._key is None or len(cells) <= self._key:
            return False
        has_key = re.fullmatch(r"[0-9-]{4,10}(\.0)?", cells[self._key].strip()) is not None
        return len(cells) == self._width or (has_key and len(cells) > 2)

    def _exclude_rows_above_header(self) -> None:
        for number, line in enumerate(self._top[: self.header.index], 1):
            if self._key is not None and sum(map(bool, line.split(self._delimiter))) > max(4, self._width // 2):
                self.lines_read += 1
                self._exclude(number, MALFORMED, "it is a row above the header", line)

    def _exclude(self, number: int, reason: str, detail: str, text: str) -> None:
        self.exclusions.append(Exclusion(self.name, number, reason, detail, text[:2000]))
        if len(self.exclusions) > MAX_MALFORMED_LINES:
            raise DataError(f"Over {MAX_MALFORMED_LINES:,} lines are not rows. The first: {self.exclusions[0].error()}")


def _joined(lines: pl.Series) -> bytes:
    return lines.to_frame().write_csv(include_header=False, quote_style="never").encode()
