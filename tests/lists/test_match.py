"""The inputs and outputs of `match`."""

import openpyxl
import pandas as pd
import polars as pl
import pytest
from named_organizations import LISTED, build_workspace, raw_rows

import bmfkit

# These workspaces cover only Wyoming, so a name that is not found comes with a warning.
ignore_not_found = pytest.mark.filterwarnings("ignore:.* not found in 2026-04:bmfkit.BmfWarning")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build_workspace(tmp_path_factory.mktemp("names"))


@ignore_not_found
def test_a_comma_in_a_list_of_one_column_does_not_move_the_header(built, root):
    (root / "names.csv").write_text("Grantee\nBriargate Clinic\nElkmoor YMCA, Inc.\nNobody\n")
    with pytest.warns(bmfkit.BmfWarning, match="more cells than headings on line 3"):
        found = bmfkit.match("names.csv", root=built)
    assert found["Grantee"].to_list() == ["Briargate Clinic", "Elkmoor YMCA", "Nobody"]


@ignore_not_found
def test_pandas_comes_back_as_pandas(built):
    found = bmfkit.match(
        pd.DataFrame({"who": [LISTED[0][0], None], "zip": [82601.0, None]}, index=[7, 3]), "who", root=built
    )
    assert found["bmf_match"].to_dict() == {7: "matched", 3: "not_found"}


@pytest.mark.slow
@pytest.mark.parametrize("progress", [True, False])
def test_progress_is_shown_on_request(build, capsys, progress):
    build(raw_rows())
    bmfkit.match(pl.DataFrame({"name": [LISTED[0][0]]}), progress=progress)
    assert ("Indexing the names of 2026-04" in capsys.readouterr().err) == progress


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.* formula with no saved value:bmfkit.BmfWarning")
def test_a_workbook_gets_a_review_sheet_and_can_then_be_enriched(built, cli):
    book = openpyxl.Workbook()
    for row in (["Grants of 2026"], [], ["Grantee", "Amount"], [LISTED[0][0], 5], ["First Otterwick Church", "=B4*2"]):
        book.active.append(row)
    book.save("grantees.xlsx")
    assert "1 review" in cli("match", "grantees.xlsx", "-o", "matched.xlsx", "--root", built).stderr
    matched = openpyxl.load_workbook("matched.xlsx")
    assert [cell.value for cell in matched.active[5]][1:4] == ["=B4*2", "review", None]
    headings, *lines = matched["bmfkit review"].values
    assert {(line[0], line[headings.index("city")]) for line in lines} == {(5, "CASPER"), (5, "CODY")}
    bmfkit.match("matched.xlsx", output="again.xlsx", root=built)
    assert openpyxl.load_workbook("again.xlsx").sheetnames[1:] == ["bmfkit review", "bmfkit review1"]
    enriched = bmfkit.enrich("matched.xlsx", output="enriched.xlsx", root=built)
    assert enriched.select("bmf_match", "bmf_match_bmf").rows() == [("matched", "matched"), ("review", "invalid_ein")]
