"""The inputs and outputs of `match`."""

import openpyxl
import pandas as pd
import polars as pl
import pytest
from named_organizations import LISTED, build_workspace, raw_rows
from openpyxl.comments import Comment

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
    assert openpyxl.load_workbook("again.xlsx").sheetnames[1:] == ["bmfkit review"]
    enriched = bmfkit.enrich("matched.xlsx", output="enriched.xlsx", root=built)
    assert enriched.select("bmf_match", "bmf_match_bmf").rows() == [("matched", "matched"), ("review", "invalid_ein")]


def match_workbook(root, name="First Otterwick Church"):
    book = openpyxl.Workbook()
    for row in (["Grantee", "Street", "City", "State", "ZIP"], [name, None, None, "WY"]):
        book.active.append(row)
    book.save("grantees.xlsx")
    bmfkit.match("grantees.xlsx", output="matched.xlsx", root=root, last_known=True)
    return openpyxl.load_workbook("matched.xlsx")


def match_again(book, root):
    book.save("edited.xlsx")
    bmfkit.match("edited.xlsx", output="again.xlsx", root=root)
    return openpyxl.load_workbook("again.xlsx")


@pytest.mark.parametrize(("name", "candidates"), [("First Otterwick Church", 2), (LISTED[0][0], 0)])
def test_matching_again_replaces_an_untouched_review_sheet(built, name, candidates):
    again = match_again(match_workbook(built, name), built)
    assert again.sheetnames[1:] == ["bmfkit review"]
    assert again["bmfkit review"].max_row == 1 + candidates


@pytest.mark.parametrize("addition", ["column", "no heading", "blank reason", "line below", "comment"])
def test_matching_again_keeps_a_review_sheet_with_notes(built, addition):
    book = match_workbook(built)
    sheet = book["bmfkit review"]
    headings = [cell.value for cell in sheet[1]]
    if addition == "column":
        sheet.cell(1, len(headings) + 1, "your_notes")
    if addition in ("column", "no heading"):
        sheet.cell(2, len(headings) + 1, "ask Pat")
    elif addition == "blank reason":
        sheet.cell(3, headings.index("reason") + 1, "ask Pat")
    elif addition == "line below":
        sheet["A6"] = "ask Pat"
    else:
        sheet["A2"].comment = Comment("ask Pat", "Lee")

    for _ in range(2):  # the second run replaces only the numbered sheet
        book = match_again(book, built)
        assert book.sheetnames[1:] == ["bmfkit review", "bmfkit review1"]
    cells = [cell for row in book["bmfkit review"] for cell in row]
    assert "ask Pat" in [cell.comment.text if cell.comment else cell.value for cell in cells]


def test_matching_again_keeps_the_review_sheet_of_check(built):
    book = match_workbook(built)
    book.create_sheet("bmfkit review1").append(["name", "ein", "decision"])
    assert sorted(match_again(book, built).sheetnames[1:]) == ["bmfkit review", "bmfkit review1"]
