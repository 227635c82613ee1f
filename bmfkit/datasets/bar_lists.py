"""What Publication 78 and the revocation list share: one zip at the IRS, of lines split by bars, with no header."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from bmfkit.core.errors import DataError, NotFoundError, TransferError, UsageError
from bmfkit.core.unstable import lines_of
from bmfkit.core.vintage import SAMPLE_VINTAGE
from bmfkit.datasets.dataset import Dataset, SourceRequest, given_source
from bmfkit.download.source import Source, local_file
from bmfkit.formats.archive import Member, members, text_blocks
from bmfkit.formats.csv_reader import LINE, MALFORMED, MAX_MALFORMED_LINES, REPEATED_HEADER, Exclusion
from bmfkit.formats.tables import ReadOptions
from bmfkit.quality import change_gates, content_gates
from bmfkit.quality.gate import Gate, GateInput, GateOutcome, gate
from bmfkit.quality.measure import ProfileSpec, RowCheck
from bmfkit.quality.source_reader import FileAccount, Reader
from bmfkit.transforms.columns import Column, Rule
from bmfkit.transforms.numbers import restored
from bmfkit.transforms.stages import Stage
from bmfkit.transforms.text import blank_as_null

LAYOUT, READER_VERSION = "irs", 1
MOST_STRAY_BARS = 2  # with more, two lines have run together
LOOKED_AT = 200  # lines, to tell which list a file is


@dataclass(frozen=True)
class BarList:
    name: str
    title: str
    zip_name: str
    fields: Sequence[str]
    row_floors: dict[int, int]  # from each year on


def dataset_of(which: BarList, stage: Stage, survey: ProfileSpec, gates: Sequence[Gate]) -> Dataset:
    sample = Path(__file__).with_name(f"made_up_{which.name}.txt")
    return Dataset(
        name=which.name,
        title=which.title,
        find=partial(_find, which),
        sample=lambda month: Source(month or SAMPLE_VINTAGE, "sample", [local_file(sample)]),
        reader=partial(BarReader, which),
        reader_versions={LAYOUT: READER_VERSION},
        stages=[stage],
        survey=survey,
        gates=[
            content_gates.has_rows,
            _row_floor(which.row_floors),
            content_gates.repeated_rows,
            content_gates.raw_schema,
            content_gates.rows_preserved,
            content_gates.few_rows("unusable_eins", "error", "no usable EIN", "Get the source again.", 1e-4),
            content_gates.unparsed_values,
            content_gates.processed_schema,
            *gates,
            *(each for each in change_gates.GATES if each is not change_gates.lost_states),
        ],
    )


def profile_spec_of(fields: Sequence[str], rules: Mapping[str, Rule]) -> ProfileSpec:
    """What is measured in either list."""
    return ProfileSpec(
        [Column(name, pl.String, pl.col(name), f"{name} as listed.", rules.get(name)) for name in fields],
        row_checks=lambda lookups: {"unusable_eins": RowCheck(pl.col("ein").is_null())},
    )


def _row_floor(floors: dict[int, int]) -> Gate:
    @gate("error", "It is cut short, or only part of the list. Get the IRS's whole file.")
    def row_floor(evidence: GateInput, tolerance: float) -> GateOutcome | None:
        """The list is at most this share under the row floor for its year."""
        if evidence.source_kind == "sample":
            return None
        return content_gates.above_floor(evidence.raw["rows"], floors, int(str(evidence.vintage)[:4]), tolerance)

    return row_floor


def _find(which: BarList, wanted: SourceRequest) -> Source:
    check = partial(_check_start, which)
    if wanted.states or wanted.hints or "nccs" in wanted.sources:
        raise UsageError(
            f"{which.title} is one national file at the IRS. It takes no --state, --column, --sheet or nccs."
        )
    if list(wanted.sources) not in ([], ["irs"]):
        return given_source(wanted, check)
    from bmfkit.download.http import web_file

    file = web_file(f"{wanted.endpoints.lists_url.rstrip('/')}/{which.zip_name}", check, progress=wanted.progress)
    if not file.modified:
        raise TransferError(
            f"{file.location} did not say when it was modified, so its month is unknown. It may be an error page. "
            "Try again later, or download the file and give it with --source."
        )
    if wanted.month not in (None, file.modified[:7]):
        raise NotFoundError(
            f"The IRS has only its current {which.name}, of {file.modified[:7]}, not {wanted.month}. "
            "Leave out --year and --month, or give a copy of your own with --source."
        )
    return Source(file.modified[:7], "irs", [file], file.modified[:10])


def _check_start(which: BarList, path: Path) -> list[Member]:
    """The texts in a file. Raises DataError unless each starts like this list."""
    found = [member for member in members(path) if not member.obstacle]
    for member in found:
        block = next(text_blocks(member, peek=True), b"") if member.kind not in ("xlsx", "parquet") else b"?"
        widths = [line.count(b"|") + 1 for line in block.splitlines()[:LOOKED_AT] if line.strip()]
        if widths and len(which.fields) not in widths:
            raise DataError(
                f"{member.name} is not {which.name} as the IRS posts it: that has {len(which.fields)} fields split by "
                f"vertical bars, and this has {widths[0]}. Check --dataset, or get the file again."
            )
    return found


class BarReader(Reader):
    def __init__(self, which: BarList, files: Sequence[Path], hints: ReadOptions) -> None:
        super().__init__(which.fields)
        self._members = [member for path in files for member in _check_start(which, path)]

    def batches(self) -> Iterator[pl.DataFrame]:
        for member in self._members:
            self.accounts.append(FileAccount(member.name, LAYOUT, list(self.fields)))
            first, is_open = 1, False
            for block in text_blocks(member):
                lines = lines_of(block).with_row_index(LINE, first)
                first, is_open = first + lines.height, not block.endswith(b"\n")
                yield self.counted(self._rows(lines))
            if is_open and self.exclusions and self.exclusions[-1][:2] == (member.name, first - 1):
                raise DataError(f"{member.name} is cut short on line {first - 1:,}. Get the file again.")

    def _rows(self, lines: pl.DataFrame) -> pl.DataFrame:
        line, cells, width, account = pl.col("line"), pl.col("cells"), len(self.fields), self.accounts[-1]
        table = lines.lazy().filter(line.str.contains(r"[^\s\x1a|]")).with_columns(cells=line.str.split("|"))
        is_row = cells.list.len().is_between(width, width + MOST_STRAY_BARS)
        reason = pl.when(line.str.contains(r"(?i)^\W*EIN\W*\|")).then(pl.lit(REPEATED_HEADER))
        rows = table.with_columns(reason=reason.when(~is_row).then(pl.lit(MALFORMED))).collect()
        account.lines += rows.height
        for number, text, found, why in rows.drop_nulls("reason").select(LINE, line, cells.list.len(), "reason").rows():
            detail = "the IRS's file has no header" if why == REPEATED_HEADER else f"it has {found} fields, not {width}"
            self.exclusions.append(Exclusion(account.name, number, why, detail, text[:2000]))
        if len(self.exclusions) > MAX_MALFORMED_LINES:
            raise DataError(f"Over {MAX_MALFORMED_LINES:,} lines are not rows. The first: {self.exclusions[0].error()}")
        whole = rows.lazy().filter(pl.col("reason").is_null()).select(LINE, **self._fields(cells))
        return whole.with_columns(restored("EIN").alias("EIN")).collect()

    def _fields(self, cells: pl.Expr) -> dict[str, pl.Expr]:
        """A stray bar is taken for part of the name, which keeps the EIN, the codes and the dates right."""
        width = len(self.fields)
        spare = cells.list.len() - width
        found = {name: cells.list.get(at - width) for at, name in enumerate(self.fields)} | {"EIN": cells.list.first()}
        found["NAME"] = pl.when(spare > 0).then(cells.list.slice(1, spare + 1).list.join("|")).otherwise(found["NAME"])
        return {name: blank_as_null(text.str.strip_chars()) for name, text in found.items()}
