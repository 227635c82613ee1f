"""Editing the exported lookup workbook in another program."""

import pandas as pd
import pytest

import bmfkit
from bmfkit.lookups import BUNDLED, NAMES, load_lookups


@pytest.mark.slow
@pytest.mark.parametrize("index", [True, False])
def test_the_workbook_survives_pandas_and_an_added_notes_sheet(index):
    bmfkit.export_lookups("codes.xlsx")
    sheets = pd.read_excel("codes.xlsx", sheet_name=None) | {"Notes": pd.DataFrame({"By": ["us"]})}
    sheets["ntee_code"].loc[0, "label"] = "Ours"
    with pd.ExcelWriter("back.xlsx") as writer:
        for name, sheet in sheets.items():
            sheet.to_excel(writer, sheet_name=name, index=index)
    with pytest.warns(bmfkit.BmfWarning, match="Skipped 'Notes'"):
        tables = load_lookups("back.xlsx")
    assert [name for name in NAMES if tables.digest(name) != BUNDLED.digest(name)] == ["ntee_code"]
    assert tables["ntee_code"].row(0)[:3] == ("A01", "Ours", "813319")
