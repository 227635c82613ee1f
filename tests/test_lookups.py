import openpyxl
import polars as pl
import pytest
from factory import rows, write

import bmfkit
from bmfkit.lookups import BUNDLED, NAMES, bundled, key_columns, load_lookups, state_code


@pytest.mark.parametrize("name", NAMES)
def test_bundled_keys_are_unique(name):
    assert not bundled(name).select(key_columns(name)).is_duplicated().any()


@pytest.mark.slow
def test_an_exported_workbook_overrides_after_excel_has_turned_codes_into_numbers(root, cli):
    cli("lookups", "--export", "codes.xlsx")
    workbook = openpyxl.load_workbook("codes.xlsx")
    for sheet in workbook:
        for cell in (cell for row in sheet.iter_rows() for cell in row):
            cell.value = int(cell.value) if str(cell.value).isdigit() else cell.value
    workbook["foundation_code"]["B5"] = "Family foundation"
    workbook.save("codes.xlsx")

    tables = load_lookups("codes.xlsx")
    assert [name for name in NAMES if tables.digest(name) != BUNDLED.digest(name)] == ["foundation_code"]
    assert bmfkit.transform(rows({"FOUNDATION": "04"}), tables)["foundation_code_definition"][0] == "Family foundation"


def test_word_lists_are_extended_and_a_name_can_be_overridden(root):
    write(b"word;spelling\r\nelkco;ElkCo\r\nSHORE;SHORE\r\n", root / "mine/name_word.csv")
    write("ein,name\n04-2104327,Café Société\n".encode("cp1252"), root / "mine/name_override.csv")
    frame = rows({"NAME": "ELKCO SHORE YMCA"}, {"EIN": "42104327", "NAME": "CAFE SOCIETE"})
    assert bmfkit.transform(frame, "mine")["org_name_display"].to_list() == ["ElkCo SHORE YMCA", "Café Société"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("status_code", b"code,label\n01,A\n1,B\n", "status_code has the duplicate key 01"),
        ("status_code", b"code,text\n01,A\n", "status_code lacks the column label"),
        ("status_code", b"code,label\nx,A\n", "code is blank or not valid"),
        ("status_code", b"code,label\n", "has no rows"),
        ("status_cod", b"code,label\n01,A\n", "Did you mean status_code"),
    ],
)
def test_a_bad_table_is_refused_by_name(root, name, content, message):
    write(content, root / f"mine/{name}.csv")
    with pytest.raises(bmfkit.BmfError, match=message):
        load_lookups("mine")


def test_a_table_that_pandas_has_resaved_is_not_an_edit():
    resaved = {
        "status_code": bundled("status_code").with_columns(pl.col("code").cast(pl.Float64)),
        "placeholder": bundled("placeholder").with_columns(pl.col("text").replace(["NA", "N/A"], None)),
    }
    tables = load_lookups(resaved)
    for name in resaved:
        assert tables.own_rows(name).is_empty()


def test_an_edit_to_a_fixed_table_is_ignored_with_a_warning():
    with pytest.warns(bmfkit.BmfWarning, match="cannot change word_weight"):
        tables = load_lookups({"word_weight": bundled("word_weight").head(3)})
    assert tables["word_weight"].equals(bundled("word_weight"))


@pytest.mark.parametrize(
    ("typed", "code"),
    [("wy", "WY"), (" new  mexico", "NM"), ("N.H.", "NH"), ("Washington, D.C.", "DC"), ("Ontario", None), ("", None)],
)
def test_a_typed_state_gives_its_code(typed, code):
    assert state_code(typed) == code
