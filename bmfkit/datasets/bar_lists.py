"""What Publication 78 and the revocation list share.

The IRS posts each as one zip of text, with fields separated by vertical bars and no header.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from bmfkit.core.arguments import option
from bmfkit.core.errors import DataError, NotFoundError, TransferError, UsageError
from bmfkit.core.unstable import lines_of
from bmfkit.core.vintage import SAMPLE_VINTAGE
from bmfkit.datasets.dataset import Dataset, SourceRequest, given_source, refuse_if_not_posted, year_and_month
from bmfkit.download.source import Source, local_file
from bmfkit.formats.archive import TableLocation, list_tables, text_blocks
from bmfkit.formats.csv_reader import LINE, MALFORMED, REPEATED_HEADER, Exclusion, refuse_too_many
from bmfkit.formats.tables import ReadOptions
from bmfkit.quality import change_gates, content_gates
from bmfkit.quality.gate import Gate, GateInput, GateOutcome, gate
from bmfkit.quality.measure import ProfileSpec, RowCheck
from bmfkit.quality.source_reader import FileAccount, Reader
from bmfkit.transforms.columns import Column, Rule
from bmfkit.transforms.numbers import restored
from bmfkit.transforms.stages import Stage
from bmfkit.transforms.text import blank_as_null

LAYOUT = "irs"
#: Raise this when the same file would be read as different values.
READER_VERSION = 1
#: A line with more extra bars than this is probably two lines that have run together.
MAX_STRAY_BARS = 2
#: How many lines are inspected to tell which list a file is.
LINES_TO_INSPECT = 200


@dataclass(frozen=True)
class BarList:
    """The facts in which the two lists differ."""

    name: str
    title: str
    zip_name: str
    fields: Sequence[str]
    row_floors: dict[int, int]  # the minimum number of rows, from each year on


def dataset_of(bar_list: BarList, stage: Stage, spec: ProfileSpec, own_gates: Sequence[Gate]) -> Dataset:
    """Declare a list as a dataset, with its own gates among those that both lists have."""
    sample = Path(__file__).with_name(f"made_up_{bar_list.name}.txt")
    return Dataset(
        name=bar_list.name,
        title=bar_list.title,
        find=partial(_find, bar_list),
        sample=lambda month: Source(month or SAMPLE_VINTAGE, "sample", [local_file(sample)]),
        reader=partial(BarReader, bar_list),
        reader_versions={LAYOUT: READER_VERSION},
        stages=[stage],
        profile_spec=spec,
        gates=[
            content_gates.has_rows,
            _row_floor_gate(bar_list.row_floors),
            content_gates.truncated_files,
            content_gates.repeated_rows,
            content_gates.raw_schema,
            content_gates.rows_preserved,
            content_gates.row_check_gate("unusable_eins", "error", "no usable EIN", "Get the source again.", 1e-4),
            content_gates.unparsed_values,
            content_gates.processed_schema,
            *own_gates,
            *(each for each in change_gates.GATES if each is not change_gates.lost_states),
        ],
    )


def profile_spec_of(fields: Sequence[str], rules: Mapping[str, Rule]) -> ProfileSpec:
    """Return what is measured in both lists. `rules` has the rule of each raw field that has one."""
    return ProfileSpec(
        [Column(name, pl.String, pl.col(name), f"{name} as listed.", rules.get(name)) for name in fields],
        row_checks=lambda lookups: {"unusable_eins": RowCheck(pl.col("ein").is_null())},
    )


def _row_floor_gate(floors: dict[int, int]) -> Gate:
    @gate("error", "The source is truncated, or is only part of the list. Get the IRS's whole file.")
    def row_floor(measured: GateInput, tolerance: float) -> GateOutcome | None:
        """The list has the minimum number of rows for its year, or falls short by at most this share."""
        if measured.source_kind == "sample":
            return None
        year = int(str(measured.vintage)[:4])
        return content_gates.above_floor(measured.raw["rows"], floors, year, tolerance)

    return row_floor


def _find(bar_list: BarList, request: SourceRequest) -> Source:
    if request.states or request.read_options or "nccs" in request.sources:
        raise UsageError(
            f"{bar_list.title} comes from the IRS as one national file, so you cannot use {option('state')}, "
            f"{option('columns', flag='--column')}, {option('sheet')} or {option('source', 'nccs')}."
        )
    check = partial(_checked_members, bar_list)
    if list(request.sources) not in ([], ["irs"]):
        return given_source(request, check)
    from bmfkit.download.http import web_file

    url = f"{request.endpoints.lists_url.rstrip('/')}/{bar_list.zip_name}"
    file = web_file(url, check, progress=request.progress)
    if not file.modified:
        raise TransferError(
            f"{file.location} did not say when it was modified, so its month is unknown. It may be an error page. "
            f"Try again later, or download the file and give it with {option('source')}."
        )
    month = file.modified[:7]
    refuse_if_not_posted(request.month, month, bar_list.name)
    if request.month not in (None, month):
        raise NotFoundError(
            f"The IRS has only its current {bar_list.name}, of {month}, not {request.month}. "
            f"Leave out {year_and_month()}, or give a copy of your own with {option('source')}."
        )
    return Source(month, "irs", [file], file.modified[:10])


def _checked_members(bar_list: BarList, path: Path) -> list[TableLocation]:
    """Return the readable members of a file or zip. Raise DataError unless each starts like this list."""
    readable = [member for member in list_tables(path) if not member.skip_reason]
    for member in readable:
        widths = _first_line_widths(member)
        if widths and len(bar_list.fields) not in widths:
            raise DataError(
                f"{member.name} is not {bar_list.name} as the IRS posts it. "
                f"The IRS's file has {len(bar_list.fields)} fields "
                f"separated by vertical bars, but this file has {widths[0]}. "
                f"Check {option('dataset')}, or get the file again."
            )
    return readable


def _first_line_widths(member: TableLocation) -> list[int]:
    """Return the number of bar-separated fields in each of the first lines."""
    if member.kind in ("xlsx", "parquet"):
        return [1]  # these are not text, so they have no bars
    lines = next(text_blocks(member, peek=True), b"").splitlines()[:LINES_TO_INSPECT]
    return [line.count(b"|") + 1 for line in lines if line.strip()]


class BarReader(Reader):
    """Reads either list. The files have no header or sheets, so there are no read options to apply."""

    def __init__(self, bar_list: BarList, files: Sequence[Path], read_options: ReadOptions) -> None:
        super().__init__(bar_list.fields)
        self._members = [member for path in files for member in _checked_members(bar_list, path)]

    def batches(self) -> Iterator[pl.DataFrame]:
        for member in self._members:
            self.accounts.append(FileAccount(member.name, LAYOUT, list(self.fields)))
            last_line = 0
            ends_with_newline = True
            for block in text_blocks(member):
                lines = lines_of(block).with_row_index(LINE, last_line + 1)
                last_line += lines.height
                ends_with_newline = block.endswith(b"\n")
                yield self.counted(self._parse(lines))
            last_line_was_excluded = self.exclusions and self.exclusions[-1][:2] == (member.name, last_line)
            if last_line_was_excluded and not ends_with_newline:
                raise DataError(f"{member.name} is cut short on line {last_line:,}. Get the file again.")

    def _parse(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Split lines into fields. Blank lines are ignored, and other lines that are not rows are excluded."""
        line = pl.col("line")
        cells = pl.col("cells")
        is_header = line.str.contains(r"(?i)^\W*EIN\W*\|")
        has_all_fields = cells.list.len().is_between(len(self.fields), len(self.fields) + MAX_STRAY_BARS)
        reason = pl.when(is_header).then(pl.lit(REPEATED_HEADER)).when(~has_all_fields).then(pl.lit(MALFORMED))

        not_blank = lines.lazy().filter(line.str.contains(r"[^\s\x1a|]"))
        split = not_blank.with_columns(cells=line.str.split("|")).with_columns(reason=reason).collect()
        self.accounts[-1].lines += split.height
        self._exclude(split.drop_nulls("reason"))
        rows = split.lazy().filter(pl.col("reason").is_null()).select(LINE, **self._fields(cells))
        return rows.with_columns(EIN=restored("EIN")).collect()

    def _exclude(self, lines: pl.DataFrame) -> None:
        for number, text, width, reason in lines.select(LINE, "line", pl.col("cells").list.len(), "reason").rows():
            if reason == REPEATED_HEADER:
                detail = "the IRS's file has no header"
            else:
                detail = f"it has {width} fields, not {len(self.fields)}"
            self.exclusions.append(Exclusion(self.accounts[-1].name, number, reason, detail, text[:2000]))
        refuse_too_many(self.exclusions)

    def _fields(self, cells: pl.Expr) -> dict[str, pl.Expr]:
        """Return each field's expression. Stray bars count as part of the name, which keeps the other fields right."""
        width = len(self.fields)
        # The fields after the name are counted from the end of the line.
        fields = {name: cells.list.get(position - width) for position, name in enumerate(self.fields)}
        fields["EIN"] = cells.list.first()
        stray_bars = cells.list.len() - width
        name_with_bars = cells.list.slice(1, stray_bars + 1).list.join("|")
        fields["NAME"] = pl.when(stray_bars > 0).then(name_with_bars).otherwise(fields["NAME"])
        return {name: blank_as_null(text.str.strip_chars()) for name, text in fields.items()}
