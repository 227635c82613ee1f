"""An inverted index of the BMF's names and places, cached in one memory-mapped Arrow file.

- An entry is an organization under one name. Each row of the vintage has one, and so does each name that only an
  earlier vintage has, if earlier vintages are indexed.
- A term is something that an entry can be looked up by, such as a word of its name or its ZIP code.
- A posting is a 64-bit integer with a term's hash in the high bits and an entry's number in the low bits. The postings
  are sorted, so a binary search finds all the entries of a term.

The file ends with a checksum of the Arrow data. Arrow trusts the offsets that it reads, so damage could crash Python.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
import platformdirs
import polars as pl
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from bmfkit import lookups
from bmfkit.core.files import PACKAGE_HASH, atomic, digest, text_sha256
from bmfkit.core.parquet import ROW_GROUP, rows_at
from bmfkit.core.progress import Progress
from bmfkit.matching.normalize import LLC, make_street_key, normalize_names
from bmfkit.transforms.identity.names import CHAPTER_AFFILIATIONS
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import PARQUET, Workspace

ENTRY_BITS = 26
ENTRY_MASK = np.uint64(2**ENTRY_BITS - 1)
BATCH_ROWS = 2 * ROW_GROUP
MAX_CACHED_INDEXES = 3
CHECKSUM_BYTES = 16
CHUNK_BYTES = 2**18

SCHOOL_FOUNDATION_CODE = 11
IS_CHAPTER = pl.col("affiliation_code").is_in([int(code) for code in CHAPTER_AFFILIATIONS]).fill_null(False)
#: The display name has no legal suffix, so the raw names are read. The IRS often adds an LLC's member, as "A B MBR".
IS_LLC = pl.any_horizontal(pl.col("org_name_raw", "dba_name_raw").str.contains(f"{LLC}| MBR$")).fill_null(False)
#: Only these are read, so that a column from a user's own transform cannot collide with the index's columns.
SOURCE_COLUMNS = (
    "ein",
    "org_name_raw",
    "dba_name_raw",
    "org_name_display",
    "dba_name",
    "affiliation_code",
    "foundation_code",
    "org_addr_street",
    "org_addr_city",
    "org_addr_state",
    "org_addr_zip5",
    "revenue_amount",
)


@dataclass(frozen=True)
class Index:
    months: Sequence[Manifest]  # the requested vintage, then any earlier ones, newest first
    entries: pa.Table  # see `_make_entries` for the columns
    vocabulary: pa.Array  # every word of every name, sorted
    postings: NDArray[np.uint64]

    def entries_at(self, numbers: pl.Series) -> pl.DataFrame:
        """Return the entries with these numbers, in this order, with the number as `entry`."""
        return pl.DataFrame(self.entries.take(numbers.to_arrow())).with_columns(entry=numbers)

    def column(self, name: str) -> NDArray[np.integer]:
        """Return one integer column of all the entries."""
        values: NDArray[np.integer] = self.entries[name].to_numpy()
        return values

    def find_postings(self, terms: pl.Series) -> pl.DataFrame:
        """Return, for each hashed `term`, the `start` and the `count` of its postings."""
        hashes = terms.to_numpy()
        start = np.searchsorted(self.postings, hashes & ~ENTRY_MASK)
        end = np.searchsorted(self.postings, hashes | ENTRY_MASK)
        return pl.DataFrame({"term": terms, "start": start, "count": end - start})


def open_index(workspace: Workspace, months: Sequence[Manifest], progress: Progress | None = None) -> Index:
    """Open the index of these vintages, and build it first if it is missing or damaged.

    If the workspace is read-only, the index is saved in the user's cache folder. If that fails too, it stays in memory.
    """
    file_name = f"names_{_cache_key(months)}.arrow"
    paths = [workspace.indexes / file_name, platformdirs.user_cache_path("bmfkit") / file_name]
    for path in paths:
        with suppress(OSError):
            if _is_whole(path):
                return _unpack(months, _memory_map(path))
    packed = _build(workspace, months, progress or Progress())
    for path in paths:
        with suppress(OSError):
            _save(packed, path)
            return _unpack(months, _memory_map(path))
    return _unpack(months, packed)


def make_terms(names: pl.DataFrame, name_column: str) -> pl.DataFrame:
    """Return the hashed `term`s of each `id`. Entries are indexed and names are looked up by the same terms."""
    word = pl.col("word")
    state = pl.col("state")
    next_word = pl.when(pl.col("id") == pl.col("id").shift(-1)).then(word.shift(-1))
    word_terms = [word, word + "@" + state, word + next_word]  # the last lets FOOD BANK find FOODBANK

    whole_name = make_whole_name_term(pl.col(name_column))
    town = pl.col("city") + "@" + state
    row_terms = [whole_name, whole_name + town, "@" + town, "@" + pl.col("zip"), pl.col("street_key") + "#" + state]

    rows = names.lazy().drop_nulls(name_column)
    words = rows.select("id", "state", word=pl.col(name_column).str.split(" ")).explode("word").collect().lazy()
    tables = [words.select("id", term=term) for term in word_terms]
    tables += [rows.select("id", term=term) for term in row_terms]
    return pl.concat(table.drop_nulls().with_columns(pl.col("term").hash()) for table in tables).collect()


def make_whole_name_term(name: pl.Expr) -> pl.Expr:
    return "=" + name.str.replace_all(" ", "", literal=True)


def _cache_key(months: Sequence[Manifest]) -> str:
    """Hash everything that an index is made from, so that a cached index is never stale."""
    hash_function = pl.Series(["another release of polars may hash this differently"]).hash().item()
    data = [month.outputs[PARQUET].sha256 for month in months]
    return digest([PACKAGE_HASH, _hash_lookup_tables(), hash_function, data])


@cache
def _hash_lookup_tables() -> str:
    return digest({name: text_sha256(lookups.FOLDER / f"{name}.csv") for name in lookups.NAMES})


def _build(workspace: Workspace, months: Sequence[Manifest], progress: Progress) -> pa.RecordBatch:
    """Build the index as a batch of one row, with one list each for the entries, the vocabulary and the postings."""
    vintages = f"{months[0].vintage} and before" if len(months) > 1 else months[0].vintage
    progress.say(f"Indexing the names of {vintages}. This is done once.")
    entry_batches = []
    word_batches = []
    posting_batches = []
    entry_count = 0
    with progress.task("indexing", sum(month.rows for month in months)) as report:
        for entries in _read_entries(workspace, months, report):
            entry_batches.append(entries.to_struct().to_arrow(compat_level=pl.CompatLevel.oldest()))
            word_batches.append(pl.concat([entries["legal"], entries["secondary"]]).str.split(" ").explode().unique())
            posting_batches.append(_make_postings(entries.with_row_index("id", entry_count)))
            entry_count += entries.height
        postings = np.concatenate(posting_batches)
        posting_batches.clear()  # frees a copy of the postings
        postings.sort()
    vocabulary = pl.concat(word_batches).drop_nulls().unique().sort().to_arrow(compat_level=pl.CompatLevel.oldest())
    arrays = {"entries": pa.concat_arrays(entry_batches), "vocabulary": vocabulary, "postings": pa.array(postings)}
    lists = {name: pa.LargeListArray.from_arrays([0, len(array)], array) for name, array in arrays.items()}
    return pa.record_batch(lists)


def _read_entries(
    workspace: Workspace, months: Sequence[Manifest], report: Callable[[int], None]
) -> Iterator[pl.DataFrame]:
    """Yield the entries in batches: the rows of the newest vintage, then the names that only earlier ones have."""
    newest, *earlier = [catalog.scan_processed(workspace, month).select(SOURCE_COLUMNS) for month in months]
    for start in range(0, months[0].rows, BATCH_ROWS):
        rows = newest.slice(start, BATCH_ROWS).with_row_index("row", start)
        yield _make_entries(rows.with_columns(month=pl.lit(0, pl.UInt16), is_former=False))
        report(start)
    if not earlier:
        return

    rows_read = months[0].rows
    seen = _hash_names(newest, 0)
    for month, table in enumerate(earlier, 1):
        unseen = _hash_names(table, month).join(seen, "name_hash", "anti", maintain_order="left")
        seen = pl.concat([seen, unseen])
        latest_records = seen.join(unseen, "ein", "semi", maintain_order="left").unique("ein", keep="first")
        rows = rows_at(table, unseen["row"]).join(latest_records.drop("name_hash").lazy(), "ein", maintain_order="left")
        yield _make_entries(rows.with_columns(is_former=pl.col("month") < month))
        rows_read += months[month].rows
        report(rows_read)


def _hash_names(table: pl.LazyFrame, month: int) -> pl.DataFrame:
    """Return each row's `ein`, its location as `month` and `row`, and a hash of its EIN and names."""
    name_hash = pl.struct("ein", "org_name_raw", "dba_name_raw").hash()
    rows = table.with_row_index("row").select("ein", "row", month=pl.lit(month, pl.UInt16), name_hash=name_hash)
    return rows.drop_nulls("ein").collect()


def _make_entries(rows: pl.LazyFrame) -> pl.DataFrame:
    """Convert processed rows to entries.

    `month` (a position in `Index.months`) and `row` locate the organization's latest record. `is_former` means that
    the latest record has another name than this entry.
    """
    entries = rows.select(
        "ein",
        "month",
        "row",
        "is_former",
        former_name=pl.when("is_former").then("org_name_display"),
        legal="org_name_display",
        secondary="dba_name",
        is_chapter=IS_CHAPTER,
        is_school=pl.col("foundation_code").eq_missing(SCHOOL_FOUNDATION_CODE),
        is_llc=IS_LLC,
        street_key=make_street_key(pl.col("org_addr_street")),
        city="org_addr_city",
        state="org_addr_state",
        zip="org_addr_zip5",
        revenue=pl.col("revenue_amount").cast(pl.Float32),
    ).collect()
    # Most of a name's candidates are in its state. Scoring them is twice as fast if they are near each other in memory.
    entries = entries.sort("state", maintain_order=True)
    entries = entries.with_columns(normalize_names(entries[name]) for name in ("legal", "secondary", "city"))
    word_count = pl.sum_horizontal(pl.col("legal", "secondary").str.count_matches(" ", literal=True) + 1)
    return entries.with_columns(word_count=word_count.clip(0, 255).cast(pl.UInt8))


def _make_postings(entries: pl.DataFrame) -> NDArray[np.uint64]:
    terms = pl.concat([make_terms(entries, "legal"), make_terms(entries, "secondary")])
    postings = (terms["term"].to_numpy() & ~ENTRY_MASK) | terms["id"].to_numpy()
    return pl.Series(postings).unique().to_numpy()


def _save(packed: pa.RecordBatch, path: Path) -> None:
    """Write the index, and delete all but the newest few in its folder."""
    with atomic(path, durable=False) as temporary:
        # Given a path, pyarrow leaves the file open, and then Windows refuses to rename it.
        with pa.OSFile(str(temporary), "wb") as sink, pa.ipc.new_file(sink, packed.schema) as writer:
            writer.write_batch(packed)
        with temporary.open("rb+") as file:
            file.write(_checksum(file, temporary.stat().st_size))
    oldest_first = sorted(path.parent.glob("*names_*.arrow*"), key=lambda cached: cached.stat().st_mtime)
    for old in oldest_first[:-MAX_CACHED_INDEXES]:
        with suppress(OSError):  # Windows cannot delete a file that another program has open
            old.unlink()


def _is_whole(path: Path) -> bool:
    """Check the file's checksum. That takes 0.15 s for the nation, so a process checks an unchanged file only once."""
    status = path.stat()
    return _matches_checksum(path, status.st_size, (status.st_ino, status.st_mtime_ns, status.st_ctime_ns))


@cache
def _matches_checksum(path: Path, size: int, version: tuple[int, ...]) -> bool:
    with path.open("rb") as file:
        return _checksum(file, size - CHECKSUM_BYTES) == file.read()


def _checksum(file: BinaryIO, size: int) -> bytes:
    """Read and hash the first `size` bytes of a file."""
    hasher = xxhash.xxh3_128()
    for start in range(0, size, CHUNK_BYTES):
        hasher.update(file.read(min(CHUNK_BYTES, size - start)))
    return hasher.digest()


def _memory_map(path: Path) -> pa.RecordBatch:
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file.read_buffer(file.size() - CHECKSUM_BYTES)).get_batch(0)


def _unpack(months: Sequence[Manifest], packed: pa.RecordBatch) -> Index:
    entries, vocabulary, postings = (column.values for column in packed.columns)
    return Index(months, pa.Table.from_struct_array(entries), vocabulary, postings.to_numpy())
