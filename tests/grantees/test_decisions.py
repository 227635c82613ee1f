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


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_decision_is_about_the_name_and_the_ein_together(lists):
    sponsored = decision("Garden Project", 1)
    assert check(lists, "GARDEN  project.", 1, sponsored)["bmf_standing"] == "good"
    assert check(lists, "Garden Project LLC", 1, sponsored)["bmf_standing"] == "review"
    assert check(lists, "Garden Project", 2, sponsored)["bmf_standing"] == "review"


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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


def garden(number, verdict="confirmed", **others):
    return decision("Garden Project", number, verdict, **others)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "decisions", "reasons"),
    [
        (1, [garden(1, decided_on=None), garden(1, "rejected")], ["rejected"]),
        (1, [garden(1), garden(1, "rejected")], ["rejected"]),
        (1, [garden(1), garden(1, "rejected", decided_on=None)], ["rejected"]),
        (1, [garden(1, decided_on="2026-04-01"), garden(1, "rejected")], ["deductible", "by_decision"]),
        (
            1,
            [garden(1, decided_on=None), garden(1, decided_on=None, expires="2026-03-01")],
            ["deductible", "by_decision"],
        ),
        (None, [garden(1, decided_on="2025-01-05"), garden(2, expires="2026-04-01")], ["no_ein", "decision_expired"]),
        (None, [garden(1, decided_on="2025-01-05"), garden(None, "rejected")], ["rejected"]),
        (None, [garden(1), garden(2, "rejected")], ["deductible", "by_decision"]),
        (None, [garden(1), garden(2)], ["no_ein"]),
        (None, [garden(1, city="Cody", state="WY")], ["no_ein"]),
        (None, [garden(1, ein_in_your_list=ein(1))], ["no_ein"]),
        (1, [garden(1, state="TX")], ["name_disagrees"]),
        (3, [garden(1, ein_in_your_list=ein(3))], ["deductible", "by_decision"]),
        (1, [decision("The Garden Project, Inc.", 1, "rejected")], ["rejected"]),
    ],
)
def test_which_decision_counts_whatever_the_order_of_the_lines(lists, number, decisions, reasons):
    assert check(lists, "Garden Project", number, *decisions)["bmf_reasons"] == reasons
    assert check(lists, "Garden Project", number, *reversed(decisions))["bmf_reasons"] == reasons


@pytest.mark.slow
def test_a_confirmation_from_after_the_day_does_not_count(lists):
    with pytest.warns(bmfkit.BmfWarning, match="Ignored 1 confirmation dated after"):
        result = check(lists, "Vanished Parent", 8, decision("Vanished Parent", 8, decided_on="2062-03-20"))
    assert result["bmf_standing"] == "not_listed"


def test_an_expiry_under_another_heading_is_refused(lists):
    with pytest.raises(bmfkit.UsageError, match="'Valid until'"):
        check(lists, "Garden Project", 1, garden(1) | {"Valid until": "2026-01-01"})


def test_an_undated_confirmation_of_a_departed_organization_says_why_it_does_not_count(lists):
    result = check(lists, "Vanished Parent", 8, decision("Vanished Parent", 8, decided_on=None))
    assert "only a confirmation with a decided_on of 2026-04" in result["bmf_explanation"]


def test_a_blank_name_is_mentioned(lists):
    assert "no name was compared" in check(lists, None, 1)["bmf_explanation"]


@pytest.mark.slow
class TestReviewSheet:
    @pytest.fixture
    def run(self, lists, root):
        def run(source, output, decisions=None):
            result = bmfkit.check(source, name="Name", decisions=decisions, output=output, as_of=DAY, root=lists)
            return result["bmf_standing"].to_list()

        assert run([{"Name": "Garden Project", "State": "WY"}], "first.xlsx") == ["unknown"]
        return run

    def fill(self, path, sheet="bmfkit review", **cells):
        book = openpyxl.load_workbook(path)
        for cell, value in cells.items():
            book[sheet][cell] = value
        book.save(path)

    def test_a_confirmation_covers_only_what_its_line_asked(self, run):
        self.fill("first.xlsx", B2=ein(99), C2="confirmed")
        assert run("first.xlsx", "second.xlsx", "first.xlsx") == ["not_listed"]
        self.fill("second.xlsx", C2="confirmed")
        assert run("second.xlsx", "third.xlsx", "second.xlsx") == ["good"]

    def test_a_note_without_a_decision_is_kept(self, run):
        self.fill("first.xlsx", G2="emailed")
        run("first.xlsx", "second.xlsx", "first.xlsx")
        assert openpyxl.load_workbook("second.xlsx")["bmfkit review"]["G3"].value == "emailed"

    def review_sheets(self, path):
        return [name for name in openpyxl.load_workbook(path).sheetnames if "review" in name]

    def test_checking_again_replaces_the_review_sheet(self, run):
        run("first.xlsx", "second.xlsx")
        self.fill("second.xlsx", B2=ein(1), C2="confirmed", E2=dt.datetime(2026, 4, 20))
        assert run("second.xlsx", "third.xlsx", "second.xlsx") == ["good"]
        assert run("third.xlsx", "fourth.xlsx", "third.xlsx") == ["good"]
        assert self.review_sheets("fourth.xlsx") == ["bmfkit review"]

    @pytest.mark.parametrize(
        ("cells", "decisions"),
        [({"G2": "emailed"}, None), ({"Q1": "Owner", "Q2": "Pat"}, "first.xlsx"), ({"T2": "Pat"}, "first.xlsx")],
    )
    def test_a_review_sheet_stays_if_the_new_one_would_lack_an_entry(self, run, cells, decisions):
        self.fill("first.xlsx", **cells)
        run("first.xlsx", "second.xlsx", decisions)
        run("second.xlsx", "third.xlsx")
        assert self.review_sheets("third.xlsx") == ["bmfkit review", "bmfkit review1"]
        sheet = openpyxl.load_workbook("third.xlsx")["bmfkit review"]
        assert {cell: sheet[cell].value for cell in cells} == cells

    def test_a_review_sheet_with_a_comment_stays(self, run):
        book = openpyxl.load_workbook("first.xlsx")
        book["bmfkit review"]["A2"].comment = openpyxl.comments.Comment("Ask Pat", "AB")
        book.save("first.xlsx")
        run("first.xlsx", "second.xlsx", "first.xlsx")
        assert openpyxl.load_workbook("second.xlsx")["bmfkit review"]["A2"].comment.text == "Ask Pat"

    def test_a_rejection_in_the_checked_workbook_is_not_ignored(self, run):
        self.fill("first.xlsx", C2="rejected")
        with pytest.raises(bmfkit.UsageError, match="1 decision that this check does not use"):
            run("first.xlsx", "second.xlsx")

    def test_review_sheets_that_disagree_are_refused(self, run):
        self.fill("first.xlsx", B2=ein(1), C2="confirmed", Q1="Owner", Q2="Pat")  # the added column keeps this sheet
        assert run("first.xlsx", "second.xlsx", "first.xlsx") == ["good"]
        self.fill("second.xlsx", C2="rejected")
        with pytest.raises(bmfkit.UsageError, match="delete the sheet 'bmfkit review'"):
            run("first.xlsx", "third.xlsx", "second.xlsx")


@pytest.mark.slow
def test_a_file_of_one_good_row_prints_its_verdict(lists, cli):
    pl.DataFrame({"EIN": [ein(1)], "Name": "Sponsor of Small Things"}).write_csv("one.csv")
    assert f"good  {ein(1)}" in cli("check", "one.csv", "--as-of", DAY, "--root", lists).stdout


@pytest.mark.slow
def test_confirming_a_line_does_not_clear_a_mistyped_ein(lists):
    row = [{"EIN": "07-0000010", "Name": "Sponsor of Small Things", "State": "WY"}]
    bmfkit.check(row, as_of=DAY, root=lists, output="first.xlsx")
    book = openpyxl.load_workbook("first.xlsx")
    sheet = book["bmfkit review"]
    line = dict(zip(*sheet.values, strict=True))
    assert (line["ein"], line["suggested organization"]) == (None, ein(1))

    def standing_with(**cells):
        for cell, value in cells.items():
            sheet[cell] = value
        book.save("first.xlsx")
        return bmfkit.check(row, as_of=DAY, root=lists, decisions="first.xlsx")["bmf_standing"].item()

    with pytest.warns(bmfkit.BmfWarning, match="Ignored 1 confirmation with no EIN"):
        assert standing_with(C2="confirmed") == "not_listed"
    assert standing_with(B2=ein(1)) == "good"


@pytest.mark.filterwarnings("ignore::bmfkit.BmfWarning")
def test_missing_or_old_lists_are_not_blamed_on_the_grantee(lists):
    rows = [{"Name": "Sponsor of Small Things", "State": "WY"}]
    assert bmfkit.check(rows, as_of="2020-01-01", root=lists)["bmf_reasons"][0].to_list() == ["lists_not_current"]
    assert bmfkit.check(ein(1), as_of="2035-01-01", root=lists)["bmf_revocation_due"].item() is None


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        ("nothing: a decision cannot clear this row", "revoked_ein_replaced"),
        ("that the EIN is the grantee's, or its fiscal sponsor's", "deductible"),  # the revoked EIN was a mistake
    ],
)
def test_replacing_a_revoked_ein_never_hides_the_revocation(lists, question, reason):
    line = decision("Gone Fund", 1, ein_in_your_list=ein(20), you_would_confirm=question)
    result = check(lists, "Gone Fund", 20, line)
    assert result["bmf_reasons"][0] == reason
    assert f"The exemption of the row's own EIN, {ein(20)}, is revoked." in result["bmf_explanation"]


@pytest.mark.parametrize(
    ("name", "rejected", "standing"),
    [
        ("Sponsor of Small Things (2026 grant)", "Sponsor of Small Things", "unknown"),
        ("Sponser of Small Things", "Sponsor of Small Things", "unknown"),
        ("Sponsor & Small Things", "Sponsor and Small Things", "unknown"),
        ("Sponsor of Small Things", "Garden Project", "good"),  # the rejected row had another organization's EIN
    ],
)
def test_a_rejection_follows_its_ein_when_the_name_is_respelled(lists, name, rejected, standing):
    assert check(lists, name, 1, decision(rejected, 1, "rejected"))["bmf_standing"] == standing


def test_a_rejection_in_the_checked_workbook_is_not_bypassed_by_another_file(lists):
    book = openpyxl.Workbook()
    book.active.append(["Name", "EIN"])
    book.active.append(["Sponsor of Small Things", ein(1)])
    review = book.create_sheet("bmfkit review")
    review.append(["name", "ein", "decision"])
    review.append(["Sponsor of Small Things", ein(1), "rejected"])
    book.save("list.xlsx")
    with pytest.raises(bmfkit.UsageError, match="a grantee that you rejected could be cleared"):
        bmfkit.check("list.xlsx", decisions=[decision("Hilltop Church", 6)], as_of=DAY, root=lists)
    with pytest.warns(bmfkit.BmfWarning, match="1 decision that this check does not use"):
        result = bmfkit.check("list.xlsx", decisions=[decision("Sponsor of Small Things", 1)], as_of=DAY, root=lists)
    assert result["bmf_standing"].item() == "good"


def test_an_undated_row_raises_no_alarm_about_todays_lists(lists, recwarn):
    grants = {"EIN": [ein(1), None], "Name": ["Sponsor of Small Things", "Total"], "Paid": [DAY, None]}
    result = bmfkit.check(grants, date_column="Paid", root=lists)
    assert result["bmf_standing"].to_list() == ["good", "unknown"]
    assert not [each for each in recwarn if "Nobody can be cleared" in str(each.message)]
