"""A person's decisions about rows that bmfkit holds."""

import datetime as dt

import openpyxl
import pandas as pd
import polars as pl
import pytest
from made_up_lists import DAY, bmf, build_month, donee, ein, revocation

import bmfkit

LISTED = {
    1: {"NAME": "SPONSOR OF SMALL THINGS", "GROUP": "1234", "AFFILIATION": "6"},
    2: {"NAME": "LANTERN CHAPTER", "GROUP": "1234", "AFFILIATION": "9"},
    3: {"NAME": "WHISTLERS CLUB", "SUBSECTION": "07", "DEDUCTIBILITY": "2"},
    4: {"NAME": "STILL LISTED FUND"},
    5: {"NAME": "ORPHANED CHAPTER", "GROUP": "5678", "AFFILIATION": "9"},
    6: {"NAME": "HILLTOP CHURCH", "FOUNDATION": "10", "DEDUCTIBILITY": "0"},
    7: {"NAME": "MOOSE LODGE", "SUBSECTION": "08"},
}
EARLIER = LISTED | {8: {"NAME": "VANISHED PARENT", "GROUP": "5678", "AFFILIATION": "6"}}


@pytest.fixture(scope="module")
def lists(tmp_path_factory):
    root = tmp_path_factory.mktemp("decisions")
    build_month(root, "2026-03", bmf(EARLIER), [donee(1)], [revocation(4), revocation(20)])
    build_month(root, "2026-04", bmf(LISTED), [donee(1), donee(9)], [revocation(4), revocation(20), revocation(21)])
    return root


def decision(name, number, verdict="confirmed", **others):
    return {"name": name, "ein": number and ein(number), "decision": verdict, "decided_on": "2026-03-20"} | others


def check(lists, name, number, *decisions, as_of=DAY):
    row = pl.DataFrame(
        {"EIN": [number and ein(number)], "Name": name, "State": "WY"},
        {"EIN": pl.String, "Name": pl.String, "State": pl.String},
    )
    return bmfkit.check(row, "EIN", name="Name", decisions=list(decisions) or None, as_of=as_of, root=lists).row(
        0, named=True
    )


@pytest.mark.parametrize(
    ("name", "number", "without", "confirmed"),
    [
        ("Garden Project", 1, "review", "good"),  # a fiscal sponsor
        ("Lantern Chapter", 2, "review", "good"),  # a group's coverage
        ("Hilltop Church", 6, "review", "good"),
        ("Town of Nowhere", 99, "not_listed", "good"),
        ("Garden Project", 3, "review", "not_deductible"),  # the identity is settled, and the facts still count
        ("Moose Lodge", 7, "review", "review"),
        ("Still Listed Fund", 4, "review", "review"),  # revoked
        ("Garden Project", 20, "review", "revoked"),
        ("Orphaned Chapter", 5, "review", "review"),  # its parent has left
        ("Vanished Parent", 8, "not_listed", "not_listed"),  # it left after the decision
    ],
)
def test_what_a_confirmation_can_settle(lists, name, number, without, confirmed):
    assert check(lists, name, number)["bmf_standing"] == without
    assert check(lists, name, number, decision(name, number))["bmf_standing"] == confirmed


@pytest.mark.filterwarnings("ignore:Nobody can be cleared")
def test_a_decision_never_overrides_a_stale_list(lists):
    result = check(lists, "Town of Nowhere", 99, decision("Town of Nowhere", 99), as_of="2026-12-01")
    assert result["bmf_reasons"][0] == "lists_not_current"


def test_a_decision_is_about_the_name_and_the_ein_together(lists):
    sponsored = decision("Garden Project", 1)
    assert check(lists, "GARDEN  project.", 1, sponsored)["bmf_standing"] == "good"
    assert check(lists, "Garden Project LLC", 1, sponsored)["bmf_standing"] == "review"
    assert check(lists, "Garden Project", 2, sponsored)["bmf_standing"] == "review"


def test_a_decision_is_cited_until_it_expires(lists):
    sponsored = decision("Garden Project", 1, decided_by="AB", note="Agreement on file", expires="4/30/2026")
    explanation = check(lists, "Garden Project", 1, sponsored)["bmf_explanation"]
    assert "confirmed by AB on 2026-03-20 (Agreement on file), until 2026-04-30" in explanation
    expired = check(lists, "Garden Project", 1, sponsored, as_of="2026-05-01")
    assert expired["bmf_reasons"] == ["name_disagrees", "decision_expired"]


def test_the_latest_decision_counts_and_a_rejection_holds_a_good_row(lists):
    name = "Sponsor of Small Things"
    later = decision(name, 1, "Rejected", decided_on="2026-04-01")
    assert check(lists, name, 1, later, decision(name, 1))["bmf_reasons"][0] == "rejected"
    assert check(lists, name, None, later)["bmf_reasons"][0] == "rejected"


def test_a_decision_gives_an_ein_to_a_row_that_has_none(lists):
    assert check(lists, "Garden Project", None, decision("Garden Project", 1))["bmf_checked_ein"] == ein(1)
    assert check(lists, "Garden Project", None, decision("Garden Project", 1, state="MT"))["bmf_checked_ein"] is None
    twins = pl.DataFrame({"Name": "Garden Project", "City": ["Casper", "Cody"], "State": "WY"})
    for place, expected in (({}, [None, None]), ({"city": "Cody"}, [None, ein(1)])):
        found = bmfkit.check(
            twins, name="Name", decisions=[decision("Garden Project", 1, **place)], as_of=DAY, root=lists
        )
        assert found["bmf_checked_ein"].to_list() == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"decision": "maybe"}, "confirmed or rejected"),
        ({"expires": "next year"}, "a date like"),
        ({"ein": "12-34x"}, "an EIN"),
    ],
)
def test_an_unreadable_decision_is_refused(lists, change, message):
    with pytest.raises(bmfkit.UsageError, match=f"about Garden Project.*{message}"):
        check(lists, "Garden Project", 1, decision("Garden Project", 1) | change)


def test_a_confirmation_needs_an_ein(lists):
    with pytest.warns(bmfkit.BmfWarning, match="Ignored 1 confirmation with no EIN"):
        assert check(lists, "Town of Nowhere", None, decision("Town of Nowhere", None))["bmf_standing"] == "unknown"


def test_decisions_can_be_a_file_or_a_pandas_frame(lists, root):
    table = pd.DataFrame({"Name": ["Garden Project"], "EIN": [70000001.0], "Decision": "confirmed", "Expires": pd.NaT})
    table.to_csv("decisions.csv", index=False)
    row = pl.DataFrame({"EIN": [ein(1)], "Name": "Garden Project"})
    for decisions in (table, "decisions.csv"):
        assert bmfkit.check(row, decisions=decisions, as_of=DAY, root=lists)["bmf_standing"][0] == "good"
    with pytest.raises(bmfkit.UsageError, match="needs a table with the columns name, ein and decision"):
        bmfkit.check(row, decisions=row, as_of=DAY, root=lists)


@pytest.mark.slow
def test_a_reviewed_workbook_carries_its_decisions_from_month_to_month(lists, cli):
    names = ["Garden Project", "Lantern Chapter", "Sponsor of Small Things", "Garden Project"]
    pl.DataFrame({"EIN": [ein(1), ein(2), ein(1), ein(1)], "Name": names}).write_csv("grantees.csv")

    def run(output, *options):
        return cli("check", "grantees.csv", "--as-of", DAY, "--root", lists, "--output", output, *options).stdout

    assert "3 review" in run("first.xlsx")
    book = openpyxl.load_workbook("first.xlsx")
    sheet = book["bmfkit review"]
    assert [cell.value for cell in sheet[1]][:7] == [
        "name",
        "ein",
        "decision",
        "decided_by",
        "decided_on",
        "expires",
        "note",
    ]
    assert [cell.value for cell in sheet["A"][1:]] == ["Garden Project", "Lantern Chapter"]
    sheet["C2"], sheet["D2"], sheet["E2"] = "confirmed", "AB", dt.datetime(2026, 4, 20)
    book.save("first.xlsx")

    assert "3 good" in run("second.xlsx", "--decisions", "first.xlsx")
    assert "3 good" in run("third.xlsx", "--decisions", "second.xlsx")
    assert dict(openpyxl.load_workbook("third.xlsx")["bmfkit record"].values)["Decisions"].startswith(
        "1 from second.xlsx"
    )
