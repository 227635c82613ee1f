"""The index of a vintage's names: one file, mapped into memory, and named for all that it was made from."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from bmfkit.core.code_hash import PACKAGE_HASH
from bmfkit.core.files import atomic, digest
from bmfkit.core.parquet import ROW_GROUP, rows_at
from bmfkit.core.progress import Progress
from bmfkit.lookups import BUNDLED, bundled
from bmfkit.matching.normalize import spelled, street_key
from bmfkit.transforms.identity.addresses import written_out
from bmfkit.transforms.identity.names import CHAPTER_AFFILIATIONS
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import PARQUET, Workspace

# The organizations as matching sees them: an entry for each row, and for each name that an earlier vintage had.


SCHOOL = 11
STRETCH = 2 * ROW_GROUP
IDENTITY = pl.struct("ein", "org_name_raw", "dba_name_raw").hash()
IS_CHAPTER = pl.col("affiliation_code").is_in(list(map(int, CHAPTER_AFFILIATIONS))).fill_null(False)


def entries_of(
    workspace: Workspace, months: Sequence[Manifest], report: Callable[[int], None]
) -> Iterator[pl.DataFrame]:
    """In stretches. An entry's `month` and `row` lead to the organization's last record, even if it `is_former`."""
    current, *earlier = (catalog.scan_processed(workspace, month) for month in months)
    for start in range(0, done := months[0].rows, STRETCH):
        rows = current.slice(start, STRETCH).with_row_index("row", start)
        yield _entries(rows.with_columns(month=pl.lit(0, pl.UInt16), is_former=False))
        report(start)
    if not earlier:
        return
    seen = _identities(current, 0)
    for number, table in enumerate(earlier, 1):
        new = _identities(table, number).join(seen, "identity", "anti", maintain_order="left")
        seen = pl.concat([seen, new])
        last = seen.join(new, "ein", "semi", maintain_order="left").unique("ein", keep="first").drop("identity")
        rows = rows_at(table, new["row"]).join(last.lazy(), "ein", maintain_order="left")
        yield _entries(rows.with_columns(is_former=pl.col("month") < number))
        report(done := done + months[number].rows)


def _identities(table: pl.LazyFrame, month: int) -> pl.DataFrame:
    numbered = table.with_row_index("row").select("ein", "row", month=pl.lit(month, pl.UInt16), identity=IDENTITY)
    return numbered.drop_nulls("ein").collect()


def _entries(rows: pl.LazyFrame) -> pl.DataFrame:
    state = pl.col("org_addr_state")
    table = rows.select(
        *("ein", "month", "row", "is_former"),
        former_name=pl.when("is_former").then("org_name_display"),
        legal="org_name_display",
        secondary="dba_name",
        is_chapter=IS_CHAPTER,
        is_school=pl.col("foundation_code").eq_missing(SCHOOL),
        door=street_key(pl.col("org_addr_street")),
        city=written_out(pl.col("org_addr_city"), state, bundled("city_name")),
        state=state,
        zip="org_addr_zip5",
        revenue=pl.col("revenue_amount").cast(pl.Float32),
    ).collect()
    table = table.with_columns(spelled(table[name]) for name in ("legal", "secondary", "city"))
    length = pl.sum_horizontal(pl.col("legal", "secondary").str.count_matches(" ", literal=True) + 1)
    return table.with_columns(length=length.clip(0, 255).cast(pl.UInt8))


TABLES = ("city_name", "match_word", "number_word", "search_synonym", "usps_state")
#: A posting is a term's hash, with an entry's number in these low bits. Sorted, each term's are side by side.
ENTRY_BITS = 26
ENTRY_MASK = np.uint64(2**ENTRY_BITS - 1)
MOST_KEPT = 3


@dataclass(frozen=True)
class Index:
    months: Sequence[Manifest]  # the vintage asked for, then any earlier ones, newest first
    entries: pa.Table
    vocabulary: pa.Array
    postings: NDArray[np.uint64]

    def entries_at(self, numbers: pl.Series) -> pl.DataFrame:
        return pl.DataFrame(self.entries.take(numbers.to_arrow())).with_columns(entry=numbers)

    def column(self, name: str) -> NDArray[np.integer]:
        values: NDArray[np.integer] = self.entries[name].to_numpy()
        return values

    def spans(self, terms: pl.Series) -> pl.DataFrame:
        """Where each term's postings `start`, and their `count`."""
        hashes = terms.to_numpy()
        start = np.searchsorted(self.postings, hashes & ~ENTRY_MASK)
        end = np.searchsorted(self.postings, hashes | ENTRY_MASK)
        return pl.DataFrame({"term": terms, "start": start, "count": end - start})


def terms_of(names: pl.DataFrame, name: str) -> pl.DataFrame:
    """The hashed terms of each `id`, by which a name at a place is filed and sought.

    They are each word, alone and with the state; neighbours closed up, so that FOOD BANK meets FOODBANK; the whole
    name, alone and with the city; the city; the ZIP; and the street address.
    """
    word, state = pl.col("word"), pl.col("state")
    rows = names.lazy().drop_nulls(name)
    words = rows.select("id", "state", word=pl.col(name).str.split(" ")).explode("word")
    following = pl.when(pl.col("id") == pl.col("id").shift(-1)).then(word.shift(-1))
    of_words = (word, word + "@" + state, word + following)
    whole, town = whole_name(pl.col(name)), pl.col("city") + "@" + state
    of_names = (whole, whole + town, "@" + town, "@" + pl.col("zip"), pl.col("door") + "#" + state)
    terms = [
        table.select("id", term=term).drop_nulls().with_columns(pl.col("term").hash())
        for table, made in ((words.collect().lazy(), of_words), (rows, of_names))
        for term in made
    ]
    return pl.concat(terms).collect()


def whole_name(name: pl.Expr) -> pl.Expr:
    return "=" + name.str.replace_all(" ", "", literal=True)


def index_of(workspace: Workspace, months: Sequence[Manifest], progress: Progress | None = None) -> Index:
    """Open it, or else build it. If the workspace is read-only, it is kept in the user's cache."""
    hashing = pl.Series(["polars may hash otherwise in another release"]).hash().item()
    key = digest(
        [PACKAGE_HASH, hashing, *map(BUNDLED.digest, TABLES), *(each.outputs[PARQUET].sha256 for each in months)]
    )
    paths = [folder / f"names_{key}.arrow" for folder in (workspace.indexes, platformdirs.user_cache_path("bmfkit"))]
    for path in paths:
        with suppress(OSError, pa.ArrowException):
            return _opened(months, _mapped(path))
    built = _built(workspace, months, progress or Progress())
    for path in paths:
        with suppress(OSError):
            _keep(built, path)
            built = _mapped(path)
            break
    return _opened(months, built)


def _mapped(path: Path) -> pa.RecordBatch:
    return pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0)


def _opened(months: Sequence[Manifest], stored: pa.RecordBatch) -> Index:
    """The file has one row, with a list in each column."""
    entries, vocabulary, postings = (column.values for column in stored.columns)
    return Index(months, pa.Table.from_struct_array(entries), vocabulary, postings.to_numpy())


def _built(workspace: Workspace, months: Sequence[Manifest], progress: Progress) -> pa.RecordBatch:
    tables, words, parts, count = [], [], [], 0
    progress.say(f"Indexing the names of {months[0].vintage}{' and before' if months[1:] else ''}. This is done once.")
    with progress.task("indexing", sum(month.rows for month in months)) as report:
        for entries in entries_of(workspace, months, report):
            tables.append(entries.to_struct().to_arrow(compat_level=pl.CompatLevel.oldest()))
            words.append(pl.concat([entries["legal"], entries["secondary"]]).str.split(" ").explode().unique())
            parts.append(_postings(entries.with_row_index("id", count)))
            count += entries.height
        postings = np.concatenate(parts)
        parts.clear()
        postings.sort()
    vocabulary = pl.concat(words).drop_nulls().unique().sort().to_arrow(compat_level=pl.CompatLevel.oldest())
    columns = {"entries": pa.concat_arrays(tables), "vocabulary": vocabulary, "postings": pa.array(postings)}
    return pa.record_batch(
        {name: pa.LargeListArray.from_arrays([0, len(each)], each) for name, each in columns.items()}
    )


def _postings(entries: pl.DataFrame) -> NDArray[np.uint64]:
    terms = pl.concat(terms_of(entries, name) for name in ("legal", "secondary"))
    return pl.Series((terms["term"].to_numpy() & ~ENTRY_MASK) | terms["id"].to_numpy()).unique().to_numpy()


def _keep(built: pa.RecordBatch, path: Path) -> None:
    with atomic(path) as draft, pa.ipc.new_file(str(draft), built.schema) as file:
        file.write_batch(built)
    for old in sorted(path.parent.glob("*names_*.arrow*"), key=lambda each: each.stat().st_mtime)[:-MOST_KEPT]:
        with suppress(OSError):  # on Windows, while another program has it open
            old.unlink()
