"""The organizations as matching sees them: an entry for each row, and for each name that an earlier vintage had."""

from collections.abc import Callable, Iterator, Sequence

import polars as pl

from bmfkit.lookups import bundled
from bmfkit.matching.words import door, spelled
from bmfkit.parquet import ROW_GROUP, rows_at
from bmfkit.store import catalog
from bmfkit.store.manifest import Manifest
from bmfkit.store.workspace import Workspace
from bmfkit.transforms.identity.cities import written_out
from bmfkit.transforms.identity.names import CHAPTER_AFFILIATIONS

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
        door=door(pl.col("org_addr_street")),
        city=written_out(pl.col("org_addr_city"), state, bundled("city_name")),
        state=state,
        zip="org_addr_zip5",
        revenue=pl.col("revenue_amount").cast(pl.Float32),
    ).collect()
    table = table.with_columns(spelled(table[name]) for name in ("legal", "secondary", "city"))
    length = pl.sum_horizontal(pl.col("legal", "secondary").str.count_matches(" ", literal=True) + 1)
    return table.with_columns(length=length.clip(0, 255).cast(pl.UInt8))
