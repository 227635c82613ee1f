"""Which names are matched, and which are left for review."""

import polars as pl
import pytest
from factory import write
from hypothesis import given, strategies as st
from named_organizations import LISTED, build_workspace, ein, raw_rows

import bmfkit

# These workspaces cover only Wyoming, so a name that is not found comes with a warning.
ignore_not_found = pytest.mark.filterwarnings("ignore:.* not found in 2026-04:bmfkit.BmfWarning")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build_workspace(tmp_path_factory.mktemp("names"))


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
    found = bmfkit.match(pl.DataFrame({"name": [name], "city": [city], "state": "Wyoming"}), root=built)
    assert found["bmf_match"].item() == "matched"
    assert found["bmf_ein"].item() == ein(number)
    assert found["bmf_candidates"].list.first().item() == ein(number)


@ignore_not_found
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
    assert found["bmf_match"][0] != "matched"
    assert found["bmf_ein"][0] is None


LOOKALIKES = [
    ("VELLMOOR QUILTERS", "VELLMOOR COUNTY WYOMING", "CODY", "3"),
    ("NORTHERN ASSOCIATION OF ZOO KEEPERS", "ORRINWICK ZOO", "CODY", "3"),
    ("TARNWICK ZOOLOGICAL SOCIETY", "PELLMOOR ZOO", "CODY", "3"),
    ("FRIENDS OF THE ASHGROVE LIBRARY", None, "CODY", "3"),
    ("WRENGATE HOSPITAL FOUNDATION", None, "CODY", "3"),
    ("LARKMERE MUSEUM", None, "CODY", "3"),
    ("LARKMERE MUSEUM FOUNDATION", None, "CODY", "3"),
    ("PEOPLE OF THE QUILLWATER", None, "CODY", "3"),
    ("ROTARY CLUB OF DUNMERE", None, "CODY", "3"),
    ("JOHN OTTERWICK FOUNDATION", None, "CODY", "3"),
    ("BRAMBLEGATE INITIATIVE FOR IMPACT EVALUATION", None, "CODY", "3"),
    ("GULLMERE CONSERVATION NETWORK INC", None, "CODY", "3"),
    ("FERNWICK EARLY LEARNING LLC", None, "CODY", "3"),
    ("ELKWICK AND FRIENDS", None, "CODY", "3"),
    ("HORIZONS OF HOLLOWMERE H2H", None, "CODY", "3"),
    ("QUILLSONGS FOR MARY", None, "CODY", "3"),
    ("UNITED WAY OF EASTERN TARNMERE", None, "CODY", "3"),
    ("OTTERMERE ACTION PARTNERSHIP", None, "CODY", "3"),
]


@pytest.fixture(scope="module")
def lookalikes(tmp_path_factory):
    root = tmp_path_factory.mktemp("lookalikes")
    return bmfkit.run(source=write(raw_rows(LOOKALIKES), root / "2026-04.csv"), root=root).root


def match_in_cody(root, name, street=None):
    rows = pl.DataFrame({"name": [name], "street": [street], "city": "Cody", "state": "WY"}).cast(pl.String)
    return bmfkit.match(rows, root=root).row(0, named=True)


@ignore_not_found
@pytest.mark.parametrize(
    "name",
    [
        "Vellmoor County, Wyoming",
        "Vellmoor County, Wy",
        "Vellmoor County",
        "Orrinwick Zoo",
        "Ashgrove Library and Friends of the Ashgrove Library",
        "Ashgrove Library & Friends",
        "Wrengate Hospital and its Foundation",
        "Wrengate Hospital and Foundation",
        "Wrengate Hospital & the Wrengate Hospital Foundation",
        "Quillwater for People",
        "Mary of the Quillsongs",
        "Ottermere Action Partnership Action",
        "Gullmere Conservation Network (Chapter 2019)",
        "Gullmere Conservation Network (2)",
        "Gullmere Conservation Network (501c4)",
    ],
)
def test_a_name_that_shares_its_words_with_another_organization_is_not_matched(lookalikes, name):
    assert match_in_cody(lookalikes, name)["bmf_match"] in ("review", "not_found")


@pytest.mark.parametrize(
    "ending", ["Political Action Committee", "PAC", "Action", "Action Fund", "Inc. - Action", "LLC", ", L.L.C."]
)
def test_a_political_or_business_arm_at_the_same_address_is_left_for_review(lookalikes, ending):
    found = match_in_cody(lookalikes, f"Gullmere Conservation Network {ending}", "111 Elm Ave")
    assert found["bmf_match"] == "review"
    assert found["bmf_candidates"][0] == ein(12)


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("Pellmoor Zoo", 3),
        ("Ashgrove Library Friends", 4),
        ("Larkmere Museum and its Foundation", 6),
        ("Dunmere Rotary Club", 9),
        ("Otterwick, John Foundation", 10),
        ("Bramblegate Initiative for Impact Evaluation (3ie)", 11),
        ("Gullmere Conservation Network (2024 grant)", 12),
        ("Gullmere Conservation Network (FY25, $5,000)", 12),
        ("Fernwick Early Learning, LLC", 13),
        ("Fernwick Early Learning", 13),
        ("Elkwick & Friends", 14),
        ("Horizons of Hollowmere (H2H)", 15),
        ("Eastern Tarnmere United Way", 17),
        ("Ottermere Action Partnership", 18),
    ],
)
def test_a_harmless_note_or_reordering_is_matched(lookalikes, name, number):
    assert match_in_cody(lookalikes, name)["bmf_ein"] == ein(number)


def test_the_street_address_confirms_words_in_another_order(lookalikes):
    assert match_in_cody(lookalikes, "Quillwater People", "107 Elm Ave")["bmf_ein"] == ein(8)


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
def test_a_place_outside_the_vintage_is_left_for_review(built, place):
    found = bmfkit.match(pl.DataFrame({"name": ["Sample Legion Post 26"], **place}), root=built)
    assert found["bmf_match"][0] == "review"
    assert found["bmf_reason"].str.contains("not cover|not a known state")[0]


@ignore_not_found
def test_an_unmatchable_row_does_not_affect_the_others(built):
    names = [None, " - ", LISTED[0][0], "Zzyzx", LISTED[0][0], "x " * 5000]
    found = bmfkit.match(pl.DataFrame({"Grantee": names, "ST": ["WY", "WY", "TX", "?", None, "WY"]}), root=built)
    assert found["bmf_match"].to_list() == ["not_found", "not_found", "review", "not_found", "matched", "not_found"]
    assert found["bmf_reason"][:3].to_list() == ["no name", "no name", "2026-04 does not cover TX"]
    assert bmfkit.match(pl.DataFrame(schema={"name": pl.String}), root=built).schema["bmf_candidates"] == pl.List(str)


@pytest.mark.slow
@ignore_not_found
@given(st.lists(st.none() | st.text(max_size=30) | st.sampled_from([row[0] for row in LISTED]), min_size=1, max_size=6))
def test_any_text_keeps_its_row_and_gets_the_same_result_in_any_order(built, names):
    table = pl.DataFrame(
        {"Name": names, "City": names[::-1], "Zip": names}, dict.fromkeys(["Name", "City", "Zip"], str)
    )
    found = bmfkit.match(table, "Name", root=built)
    assert found.select(table.columns).equals(table)
    assert bmfkit.match(table.reverse(), "Name", root=built).reverse().equals(found)


@ignore_not_found
def test_a_list_in_many_batches_gets_the_results_of_one_batch(built, monkeypatch):
    names = pl.DataFrame({"name": [*(row[0] for row in reversed(LISTED)), None, "Nobody", LISTED[0][0]]})
    whole = bmfkit.match(names, root=built)
    monkeypatch.setattr("bmfkit.matching.score.BATCH_ROWS", 3)
    assert bmfkit.match(names, root=built).equals(whole)
    assert whole["name"].equals(names["name"])
