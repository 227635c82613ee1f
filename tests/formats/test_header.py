"""Finding the header row."""

import polars as pl
import pytest
from hypothesis import given, strategies as st
from polars.testing import assert_frame_equal
from user_files import A, B, C, own_columns, text_file, workbook

import bmfkit
from bmfkit.formats.header import unique_names


@pytest.mark.parametrize("heading", ["Grantee EIN", "Number"])
@pytest.mark.parametrize("position", [1, 2, 8])
@pytest.mark.parametrize("odd", [["Tin", None], ["Tin", B], ["Fund", "EIN"], ["EIN", "TIN"]])
def test_a_data_cell_that_looks_like_a_heading_is_not_the_header(sample, heading, position, odd):
    lines = [[f"Fund {number}", f"07-00001{number:02}"] for number in range(10)]
    lines.insert(position, odd)
    table = pl.DataFrame(lines, ["Name", heading], orient="row")
    workbook("g.xlsx", Grants=table)
    for source in ("g.xlsx", text_file(f"Grants by EIN\n\n{table.write_csv()}")):
        assert_frame_equal(own_columns(source), table)


def test_a_title_may_hold_the_funders_own_ein(sample):
    source = text_file(f"Funder,Ours,\nFunder EIN:,{C},\nName,EIN,Sum\nOne,{A},5\nTwo,{B},6\n")
    with pytest.warns(bmfkit.BmfWarning, match="Row 2 is above the header"):
        assert own_columns(source)["EIN"].to_list() == [A, B]


@given(st.lists(st.sampled_from(["a", "a (2)", "a (3)", "a (2) (2)", "", "b"]), max_size=8))
def test_repeated_headings_become_unique(names):
    unique = unique_names(names)
    assert len(set(unique)) == len(names)
    assert all(unique[names.index(name)] == name for name in names)
