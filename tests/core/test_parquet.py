import polars as pl

from bmfkit.core.parquet import SplitTable, aligned, rows_at


def test_rows_are_selected_in_table_order_even_with_a_column_named_row():
    table = pl.LazyFrame({"row": ["a", "b", "c"]})
    assert rows_at(table, pl.Series([2, 0], dtype=pl.UInt32)).collect().to_dict(as_series=False) == {"row": ["a", "c"]}


def test_aligned_tables_have_the_same_columns_and_types():
    old, new = aligned([pl.LazyFrame({"gone": [True], "code": ["x"]}), pl.LazyFrame({"code": [7]})])
    assert old.collect_schema() == new.collect_schema() == pl.Schema({"code": pl.String, "gone": pl.Boolean})
    assert new.collect().rows() == [("7", None)]


def test_a_split_table_reads_only_the_parts_that_are_needed():
    table = SplitTable(pl.LazyFrame({"a": [1]}), pl.LazyFrame({"b": [2]}), pl.LazyFrame({"c": [3]}), order="cba")
    assert table.having("a", pl.col("c") + 1).collect().columns == ["a", "c"]
    assert table.select().collect().rows() == [(3, 2, 1)]
