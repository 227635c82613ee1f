"""Names to EINs, and names against EINs."""

import os

import openpyxl
import pandas as pd
import polars as pl
import pytest
from factory import organizations, write
from hypothesis import given, strategies as st

import bmfkit
from bmfkit.matching import index
from bmfkit.matching.normalize import places, spelled

pytestmark = pytest.mark.filterwarnings("ignore::bmfkit.BmfWarning")

LISTED = [
    ("ST MARYS FOOD BANK OF QUILLMOOR INC", None, "CASPER", "3"),
    ("WRENGATE MEMORIAL HOSPITAL FOUNDATION", None, "CASPER", "3"),
    ("MADE-UP ORDER OF THE SAMPLE", "12 CASPER LODGE", "CASPER", "9"),
    ("MADE-UP ORDER OF THE SAMPLE", "21 CODY LODGE", "CODY", "9"),
    ("FIRST OTTERWICK CHURCH", None, "CASPER", "3"),
    ("FIRST OTTERWICK CHURCH", None, "CODY", "3"),
    ("SIGMA SAMPLE HONOR SOCIETY", "UNIVERSITY OF LARKSTEAD", "LARAMIE", "9"),
    ("NORTHWEST GULLFORD PLANNING COUNCIL", None, "CODY", "3"),
    ("FERNMERE SENIOR HOUSING II INC", None, "CASPER", "3"),
    ("DUNEVALE HEALTH ASSOCIATION", "BRIARGATE CLINIC", "CODY", "3"),
    ("SAMPLE LEGION POST 26", "MICHAEL MCSAMPLE", "CODY", "3"),
    ("HEAD START INC", None, "CODY", "3"),
    ("YOUNG MENS CHRISTIAN ASSOCIATION OF ELKMOOR", None, "CODY", "3"),
]


def listed(rows=LISTED):
    named = pl.DataFrame(rows, ["NAME", "SORT_NAME", "CITY", "AFFILIATION"], orient="row").cast(pl.String)
    return organizations(len(rows)).with_columns(*named, STREET=pl.format("{} ELM AVE", 100 + pl.row_index()))


def ein(number):
    return f"07-{number:07}"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("names")
    return bmfkit.run(source=write(listed(), root / "2026-04.csv"), root=root).root


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("The St. Mary's Food Bank, Inc.", "SAINT MARYS FOOD BANK"),
        ("Y.M.C.A. of N.H.", "YOUNG MENS CHRISTIAN ASSN OF NEW HAMPSHIRE"),
        ("Niños & Niñas Post #012", "NINOS AND NINAS POST NO 12"),
        ("1st Church Phase II", "FIRST CHURCH PHASE 2"),
        ("Ｆｏｏｄ\u00a0 Bank\n", "FOOD BANKS"),
    ],
)
def test_both_sides_are_spelled_alike(one, other):
    assert spelled(pl.Series([one, other])).n_unique() == 1


@pytest.mark.parametrize(
    ("name", "city", "number"),
    [
        ("Saint Mary's Foodbank of Quillmoor", None, 1),
        ("St Marys Food Bank of Quillmore, Inc. and Affiliates 083-EE097-NP-WAH", "Casper", 1),
        ("St Marys Food Bank of Quillmoor Inc. d/b/a Full Plates", "Cody", 1),
        ("Made-Up Order of the Sample, Lodge #21", "Cody", 4),
        ("First Otterwick Church", "Cody", 6),
        ("Fernmere Senior Housing 2", None, 9),
        ("Briargate Clinic", "Cody", 10),
        ("Briargate Clinic Inc. 23-020-100182293", "Cody", 10),
        ("Briargate Clinic Sec 8 Proj WY99T866003", "Cody", 10),
        ("Elkmoor YMCA", "Cody", 13),
    ],
)
def test_a_name_as_people_type_it_is_matched(built, name, city, number):
    row = bmfkit.match(pl.DataFrame({"name": [name], "city": [city], "state": "Wyoming"}), root=built).row(
        0, named=True
    )
    assert (row["bmf_match"], row["bmf_ein"], row["bmf_candidates"][0]) == ("matched", ein(number), ein(number))


@pytest.mark.parametrize(("typed", "meant"), [("729", "00729"), ("9195678", "00919"), ("43308160", "04330")])
def test_a_zip_gets_its_zeros_back(typed, meant):
    assert places(pl.DataFrame({"zip": [typed]}))["zip"].item() == meant


@pytest.mark.parametrize(
    ("name", "city"),
    [
        ("Wrengate Memorial Hospital", "Casper"),
        ("St Marys Food Bank of Quillmoor Foundation", "Casper"),
        ("St Marys Food Bank of Quillmoor (Auxiliary)", "Casper"),
        ("Made-Up Order of the Sample", None),
        ("Made-Up Order of the Sample 13 Casper Lodge", "Casper"),
        ("First Otterwick Church", None),
        ("Second Otterwick Church", "Cody"),
        ("University of Larkstead", "Laramie"),
        ("Southwest Gullford Planning Council", "Cody"),
        ("Fernmere Senior Housing III", "Casper"),
        ("Fernmere Senior Housing", "Casper"),
        ("Dunevale Health Association of Montana", "Cody"),
        ("City of Dunevale", "Cody"),
        ("Michael McSample", "Cody"),
        ("Head Start", "Laramie"),
        ("N/A", None),
    ],
)
def test_a_sibling_or_a_tie_is_never_matched(built, name, city):
    found = bmfkit.match(pl.DataFrame({"name": [name], "city": [city], "state": "WY"}), root=built)
    assert found["bmf_match"][0] != "matched" and found["bmf_ein"][0] is None


@pytest.mark.parametrize(
    "place",
    [
        {"Address": "1 Main St, Denver, Colorado 80202"},
        {"Address": "1 Main St, Denver, CO 80202, USA"},
        {"Address": "1 Main St Denver CO 80202"},
        {"City": "Denver, CO"},
        {"State": "Colo."},
        {"State": "ON"},
        {"ZIP": 2138},
    ],
)
def test_a_place_outside_the_vintage_is_never_passed_over(built, place):
    found = bmfkit.match(pl.DataFrame({"name": ["Sample Legion Post 26"], **place}), root=built)
    assert found["bmf_match"][0] == "review" and found["bmf_reason"].str.contains("not cover|not a known state")[0]


def test_a_comma_in_a_list_of_one_column_does_not_move_the_header(built, root):
    (root / "names.csv").write_text("Grantee\nBriargate Clinic\nElkmoor YMCA, Inc.\nNobody\n")
    assert bmfkit.match("names.csv", root=built)["Grantee"].to_list() == ["Briargate Clinic", "Elkmoor YMCA", "Nobody"]


def test_a_row_that_cannot_be_matched_is_marked_and_stops_nothing(built):
    names = [None, " - ", LISTED[0][0], "Zzyzx", LISTED[0][0], "x " * 5000]
    found = bmfkit.match(pl.DataFrame({"Grantee": names, "ST": ["WY", "WY", "TX", "?", None, "WY"]}), root=built)
    assert found["bmf_match"].to_list() == ["not_found", "not_found", "review", "not_found", "matched", "not_found"]
    assert found["bmf_reason"][:3].to_list() == ["no name", "no name", "2026-04 does not cover TX"]
    assert bmfkit.match(pl.DataFrame(schema={"name": pl.String}), root=built).schema["bmf_candidates"] == pl.List(str)


@given(st.lists(st.none() | st.text(max_size=30) | st.sampled_from([row[0] for row in LISTED]), min_size=1, max_size=6))
def test_any_text_keeps_its_row_and_its_answer(built, names):
    table = pl.DataFrame(
        {"Name": names, "City": names[::-1], "Zip": names}, dict.fromkeys(["Name", "City", "Zip"], str)
    )
    found = bmfkit.match(table, "Name", root=built)
    assert found.select(table.columns).equals(table)
    assert bmfkit.match(table.reverse(), "Name", root=built).reverse().equals(found)


def test_columns_are_found_by_their_headings(built):
    table = pl.DataFrame(
        {
            "Vendor": [17],
            "Contact Name": "Pat McSample",
            "Name": "Pat McSample",
            "OrganizationName": "First Otterwick Church",
            "Email Address": "pat@example.org",
            "Mailing Address": "105 Elm Avenue, Cody, WY 82414",
        }
    )
    assert bmfkit.match(table, root=built).select("bmf_ein", "bmf_reason").row(0) == (ein(6), "same name, same address")
    with pytest.raises(bmfkit.UsageError, match="OrganizationName and Grantee could each be the name"):
        bmfkit.match(table.with_columns(Grantee=pl.lit("Other")), root=built)
    with pytest.raises(bmfkit.UsageError, match="--name"):
        bmfkit.match(table.select("Contact Name"), root=built)


def test_pandas_comes_back_as_pandas(built):
    found = bmfkit.match(
        pd.DataFrame({"who": [LISTED[0][0], None], "zip": [82601.0, None]}, index=[7, 3]), "who", root=built
    )
    assert found["bmf_match"].to_dict() == {7: "matched", 3: "not_found"}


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


def test_last_known_finds_former_names_and_those_who_left(build):
    build(listed(), "2026-03")
    build(listed([("FULL PLATES", None, "CASPER", "3"), *LISTED[1:-1]]))
    names = pl.DataFrame({"name": [LISTED[0][0], LISTED[-1][0]], "state": "WY"})
    assert bmfkit.match(names)["bmf_ein"].to_list() == [None, None]
    assert bmfkit.match(names, last_known=True).select("bmf_ein", "bmf_candidate_name", "bmf_reason").rows() == [
        (ein(1), "Full Plates", "same former name, same state"),
        (ein(13), "Young Men's Christian Association of Elkmoor", "same name, same state; last listed in 2026-03"),
    ]
    assert bmfkit.search("quillmoor").is_empty()
    found = bmfkit.search("quillmoor", last_known=True).select("org_name_display", "former_name", "bmf_vintage")
    assert found.rows() == [("Full Plates", "St Mary's Food Bank of Quillmoor", "2026-04")]
    assert bmfkit.search("elkmoor", last_known=True, city="Cody")["bmf_vintage"].to_list() == ["2026-03"]
    assert bmfkit.search("elkmoor", last_known=True, city="Casper").is_empty()


def test_the_index_is_never_stale_and_mends_itself(build, root):
    build(listed())
    assert bmfkit.search("quillmoor").height == 1
    (path,) = root.glob("data/index/*")
    path.write_bytes(path.read_bytes()[:500])
    assert bmfkit.search("quillmoor").height == 1
    for number in range(index.MOST_KEPT + 1):
        build(listed([(f"RENAMED {number}", None, "CASPER", "3"), *LISTED[1:]]))
        assert bmfkit.search("renamed")["org_name_display"].to_list() == [f"Renamed {number}"]
    assert len(list(root.glob("data/index/*"))) == index.MOST_KEPT


@pytest.mark.parametrize("has_cache", [True, False])
def test_a_workspace_that_cannot_be_written_is_searched(build, root, monkeypatch, has_cache):
    build(listed())
    (root / "data/index").touch()  # as root, permissions would stop nothing
    monkeypatch.setenv("XDG_CACHE_HOME", str(root / "cache") if has_cache else os.devnull)
    assert bmfkit.search("quillmoor")["ein"].to_list() == [ein(1)]
    assert len(list(root.glob("cache/bmfkit/*"))) == has_cache


def test_enrich_catches_a_mistyped_ein(built, cli):
    rows = [
        (ein(1), "St. Mary's Food Bank", True, None),
        (ein(10), "St. Mary's Food Bank of Quillmoor", False, ein(1)),
        ("70-0000001", "St. Mary's Food Bank of Quillmoor", None, ein(1)),
        (ein(3), "Made-Up Order of the Sample, Cody Lodge 21", False, ein(4)),
        (ein(2), "Wrengate Memorial Hospital", False, None),
        (ein(8), "Big Horn County Planning Council", False, None),
        (ein(10), "Briargate Clinic", True, None),
        (ein(1), None, None, None),
    ]
    pl.DataFrame([row[:2] for row in rows], ["EIN", "Grantee"], orient="row").write_csv("grantees.csv")
    found = bmfkit.enrich("grantees.csv", root=built)
    assert found.select("EIN", "Grantee", "bmf_name_agrees", "bmf_suggested_ein").rows() == rows
    assert "4 names do not agree" in cli("enrich", "grantees.csv", "--root", built).stderr
    assert "bmf_name_agrees" not in bmfkit.enrich("grantees.csv", name="", root=built).columns
