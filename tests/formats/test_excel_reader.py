"""Reading the cells of a workbook."""

import openpyxl
import pytest
from factory import edit, organizations
from user_files import A, own_columns, workbook

import bmfkit


def test_a_formula_with_no_saved_value_is_named(sample):
    workbook("g.xlsx", Grants=[["EIN", "Sum"], [A, "=1+1"]])
    with pytest.warns(bmfkit.BmfWarning, match=r"1 formula with no saved value \(B2\)"):
        assert own_columns("g.xlsx")["Sum"][0] is None
    workbook("g.xlsx", Grants=[["EIN"], [A], ["=A2"]])
    with pytest.raises(bmfkit.DataError, match=r"no saved value \(A3\)"):
        bmfkit.enrich("g.xlsx")
    workbook("eo.xlsx", WY=edit(organizations(3), [1], ASSET_AMT="=2*3"))
    with pytest.raises(bmfkit.DataError, match="no saved value, as in X3"):
        bmfkit.read_raw("eo.xlsx")


@pytest.mark.slow
def test_a_stray_cell_in_the_last_column_adds_one_column(sample):
    book = workbook("g.xlsx", Grants=[["EIN", "Sum"], *[[A, number] for number in range(3000)]])
    book["Grants"]["XFD7"] = "oops"
    book.save("g.xlsx")
    assert own_columns("g.xlsx", output="out.xlsx").shape == (3000, 3)
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert sheet["C2"].value == "matched"
    assert sheet["XFD7"].value == "oops"
