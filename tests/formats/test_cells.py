import datetime as dt

import polars as pl
import pytest

from bmfkit.formats.cells import cell_as_text, column_as_text


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (None, None),
        (3, "3"),
        (70000003.0, "70000003"),
        (3.05, "3.05"),
        ("3.0", "3.0"),
        (" 03 ", " 03 "),
        (dt.date(2026, 4, 1), "2026-04-01"),
        (dt.timedelta(hours=2), "2:00:00"),
        (b"\xff", "b'\\xff'"),
    ],
)
def test_a_cell_and_a_column_give_the_same_text(cell, text):
    assert cell_as_text(cell) == text
    column = column_as_text(pl.Series("code", [cell, None]))
    assert column.to_list() == [text, None]
    assert column.name == "code"
    assert column.dtype == pl.String
