"""Publication 78, the revocations, and the check."""

import datetime as dt
import io
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pytest
from factory import edit, organizations, write
from servers import Irs, serving

import bmfkit
from bmfkit.grantees.rules import REMARKS, RULES

ignore_unusable_lists = pytest.mark.filterwarnings("ignore:Nobody can be cleared:bmfkit.BmfWarning")

DAY = "2026-04-30"
CHARITY = {"SUBSECTION": "03", "FOUNDATION": "15", "DEDUCTIBILITY": "1", "TAX_PERIOD": "202412", "FILING_REQ_CD": "01"}


def ein(number):
    return f"07-{number:07}"


def charities(count=12):
    rows = edit(organizations(count), range(count), **CHARITY, PF_FILING_REQ_CD="0", ACCT_PD="12")
    return rows.with_columns(
        NAME=pl.Series(
            f"{word}{word}MERE RESCUE"
            for word in ["BA", "CO", "DU", "FE", "GI", "HO", "JA", "KE", "LO", "MU", "NA", "PI"][:count]
        )
    )


def donee(number, codes="PC", state="WY"):
    return f"07{number:07}|Made-Up Fund|Casper|{state}|United States|{codes}"


def revocation(number, revoked="15-MAY-2025", posted="11-AUG-2025", reinstated="", state="WY"):
    return f"07{number:07}|GONE FUND ||1 ELM ST|CASPER|{state}|82601-0000|US|03|{revoked}|{posted}|{reinstated}"


def as_posted(lines):
    return "\r\n".join(["", "", *lines, "", ""]).encode()


def zipped(content, **options):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, **options) as archive:
        archive.writestr("data-download.txt", content)
    return packed.getvalue()


def build_list(dataset, lines, month="2026-04", **options):
    source = write(
        lines if isinstance(lines, bytes) else as_posted(lines), options.get("root", Path()) / f"{dataset}/{month}.txt"
    )
    return bmfkit.run(source=source, dataset=dataset, **{"accept": ["row_floor", "nation_shrinks"]} | options)


CASES = {
    1: ("good", ["deductible"]),
    2: ("good", ["deductible", "not_in_pub78"]),
    3: ("not_deductible", ["not_deductible", "not_in_pub78"]),
    4: ("review", ["deductible_by_treaty", "not_in_pub78"]),
    5: ("review", ["group_subordinate", "not_in_pub78"]),
    6: ("review", ["revoked_but_listed", "open_revocation"]),
    7: ("good", ["deductible", "past_revocation"]),  # recognized again
    8: ("review", ["revoked_but_listed", "open_revocation"]),  # its rows are out of order
    9: ("review", ["revoked_but_listed", "open_revocation"]),  # reinstated before it was revoked
    10: ("good", ["deductible", "past_revocation", "revocation_due"]),
    11: ("review", ["deductibility_not_stated", "not_in_pub78"]),
    12: ("good", ["deductible", "classes_differ"]),
    20: ("revoked", ["revoked", "open_revocation"]),
    21: ("review", ["revoked_outside_scope", "open_revocation"]),
    22: ("review", ["reinstated_not_listed", "past_revocation"]),
    23: ("review", ["only_in_pub78", "not_in_bmf"]),
    24: ("good", ["deductible", "not_in_bmf"]),
    25: ("unknown", ["outside_scope"]),
}


@pytest.fixture(scope="module")
def lists(tmp_path_factory):
    root = tmp_path_factory.mktemp("lists")
    rows = charities()
    changes = {
        0: {"GROUP": "1234", "AFFILIATION": "6"},
        2: {"SUBSECTION": "06", "FOUNDATION": "00", "DEDUCTIBILITY": "2"},
        3: {"DEDUCTIBILITY": "4"},
        4: {"GROUP": "1234", "AFFILIATION": "9"},
        6: {"RULING": "202506"},
        9: {"TAX_PERIOD": "202212"},
        10: {"DEDUCTIBILITY": None},
    }
    for row, values in changes.items():
        rows = edit(rows, [row], **values)
    bmfkit.run(source=write(rows, root / "2026-04.csv"), root=root)
    donees = [donee(1, "GROUP"), *map(donee, (6, 7, 8, 9, 10, 23)), donee(12, "PF"), donee(24, "FORGN,PF", "TX")]
    build_list("pub78", donees, root=root)
    revoked = [
        *map(revocation, (6, 7, 8, 20)),
        revocation(8, "15-MAY-2015", "10-AUG-2015", "15-MAY-2015"),
        revocation(9, reinstated="15-FEB-2025"),
        revocation(10, "15-MAY-2020", "10-AUG-2020", "15-MAY-2020"),
        revocation(21, state="TX"),
        revocation(22, reinstated="15-JUN-2025"),
    ]
    build_list("revocations", revoked, root=root)
    return root


def test_each_rule_decides_its_case(lists):
    found = bmfkit.check([ein(number) for number in CASES], as_of=DAY, root=lists)
    assert dict(zip(CASES, found.select("bmf_standing", "bmf_reasons").rows(), strict=True)) == CASES
    rows = dict(zip(CASES, found.to_dicts(), strict=True))
    assert f"({ein(1)}), whose standing is good" in rows[5]["bmf_explanation"]
    assert "revoked as of 15 July 2020" in rows[10]["bmf_explanation"]
    assert rows[10]["bmf_revocation_due"] == dt.date(2026, 5, 15)
    assert rows[1]["bmf_grantee_class"] == "Public charity, 509(a)(1) and 170(b)(1)(A)(vi)"
    assert rows[24]["bmf_grantee_class"] == "Private foundation"
    assert rows[24]["bmf_daf_giving"] == "Expenditure responsibility"
    assert rows[12]["bmf_foundation_giving"] == "Establish its type first"
    assert rows[20]["bmf_grantee_class"] is None
    assert rows[20]["bmf_daf_giving"].startswith("Expenditure")


def test_a_name_finds_a_missing_ein_and_catches_a_wrong_one(lists):
    table = pd.DataFrame(
        [
            (None, "Babamere Rescue", "WY"),
            ("pending", "Nobody's Fund", "WY"),
            (ein(10), "Babamere Rescue", None),
            (ein(25), None, "WY"),
        ],
        columns=["Tax ID", "Grantee", "State"],
    )
    found = bmfkit.check(table, as_of=DAY, root=lists)
    assert [list(reasons)[:2] for reasons in found["bmf_reasons"]] == [
        ["deductible", "matched_by_name"],
        ["no_ein"],
        ["name_disagrees", "ein_may_be_mistyped"],
        ["not_listed"],
    ]
    assert f"The name fits {ein(1)}" in found["bmf_explanation"][2]
    tested = {code for _, codes in CASES.values() for code in codes} | {
        code for codes in found["bmf_reasons"] for code in codes
    }
    assert {each.code for each in (*RULES, *REMARKS)} - tested == {"lists_not_current", "in_neither_list"}


def test_an_ein_that_a_reviewer_rejected_does_not_come_back(lists):
    matched = bmfkit.match(pl.DataFrame({"name": ["Babamere Rescue", "Cocomere Rescue"], "state": "WY"}), root=lists)
    with pytest.warns(bmfkit.BmfWarning, match="from an earlier run"):
        reviewed = bmfkit.match(matched.with_columns(bmf_ein=pl.Series([None, ein(2)])), root=lists)
    added = pl.concat([reviewed, pl.DataFrame({"name": ["Babamere Rescue"], "state": "WY"})], how="diagonal")
    assert bmfkit.check(added, as_of=DAY, root=lists)["bmf_standing"].to_list() == ["unknown", "good", "good"]


@pytest.mark.parametrize(
    ("day", "standing"), [("2026-04-13", "unknown"), ("2026-06-28", "good"), ("2026-06-29", "unknown")]
)
@ignore_unusable_lists
def test_nobody_is_good_if_the_lists_are_old(lists, day, standing):
    assert bmfkit.check(ein(1), as_of=day, root=lists)["bmf_standing"][0] == standing


def test_nobody_is_good_if_a_list_is_missing_or_failed(build):
    build(charities())
    build_list("pub78", [donee(1)])
    with pytest.warns(bmfkit.BmfWarning, match="revocation list is missing. `bmfkit run --dataset revocations`"):
        assert bmfkit.check(ein(1), as_of=DAY)["bmf_reasons"].to_list() == [["lists_not_current"]]
    build_list("revocations", [revocation(20)], accept=[], strict=False)
    with pytest.warns(bmfkit.BmfWarning, match="failed its checks"):
        assert bmfkit.check([ein(1), ein(20)], as_of=DAY)["bmf_standing"].to_list() == ["unknown", "revoked"]


@pytest.fixture
def two_months(build):
    """In April, 12 is revoked, 2 becomes a private foundation, and 3's revocation comes into view."""
    march = edit(charities(), [2], TAX_PERIOD="202305")
    build(march, "2026-03")
    build(edit(march.head(11), [1], FOUNDATION="04"))
    for month, more in (("2026-03", []), ("2026-04", [revocation(12, "15-JAN-2026", "13-APR-2026")])):
        build_list("pub78", [donee(1)], month)
        build_list("revocations", [revocation(20), *more], month)


@pytest.mark.slow
def test_since_returns_only_the_rows_that_changed(two_months, cli, root):
    pl.DataFrame({"EIN": [ein(1), ein(2), ein(3), None], "Name": [None, None, None, "Pipimere Rescue"]}).write_csv(
        "g.csv"
    )
    found = bmfkit.check("g.csv", as_of=DAY, since="previous")
    assert found.select("bmf_checked_ein", "bmf_previous_standing", "bmf_standing").rows() == [
        (ein(2), "good", "good"),
        (ein(3), "good", "good"),
        (ein(12), "good", "revoked"),
    ]
    assert "revoked (was good)  07-0000012" in cli("check", "g.csv", "--as-of", DAY, "--since", "2026-03-31").stdout
    quiet = cli("check", "g.csv", "--as-of", DAY, "--since", "2026-04-20")
    assert quiet.stdout == ""
    assert quiet.stderr == ""


@pytest.mark.slow
def test_since_reports_a_new_revocation_even_if_the_standing_is_the_same(two_months):
    pl.DataFrame({"EIN": [ein(12), ein(1)], "Name": ["Something Else", None]}).write_csv("g.csv")
    found = bmfkit.check("g.csv", as_of=DAY, since="previous")
    assert found.select("bmf_previous_standing", "bmf_standing").rows() == [("review", "review")]
    assert found["bmf_reasons"][0].to_list() == ["name_disagrees", "in_neither_list", "open_revocation"]
    build_list("pub78", [donee(1), donee(2, "PF")], "2026-05")  # one list's new month must not hide another's change
    assert ein(12) in bmfkit.check("g.csv", as_of="2026-05-20", since="previous")["EIN"]


@pytest.mark.slow
def test_a_result_that_is_checked_again_loses_its_old_standing(two_months):
    march = bmfkit.check(pd.DataFrame({"ein": [ein(12)]}), as_of="2026-03-31")
    april = bmfkit.check(march, as_of=DAY)
    assert list(april.columns) == list(march.columns)
    assert april["bmf_standing"][0] == "revoked"


@ignore_unusable_lists
def test_the_name_of_a_revoked_organization_is_pointed_out(lists):
    (explanation,) = bmfkit.check(pl.DataFrame({"name": ["Gone Fund"], "state": "TX"}), root=lists)["bmf_explanation"]
    assert f"the revocation list has that name in TX, under {ein(21)}" in explanation


@pytest.mark.slow
def test_a_reissue_does_not_change_past_results_and_a_failed_reissue_is_reported(two_months):
    def fetch(day, *lines):
        files = {"data-download-revocation.zip": (zipped(as_posted(lines)), f"Mon, {day} May 2026 04:00:00 GMT")}
        with serving(Irs, files=files, faults={}, gives_length=True) as irs:
            endpoints = bmfkit.Endpoints(lists_url=irs.url)
            bmfkit.run(dataset="revocations", accept="row_floor", replace=True, endpoints=endpoints)

    lines = [revocation(20), revocation(12), revocation(1, "15-FEB-2026", "11-MAY-2026")]
    fetch(11, *lines)
    fetch(25, *lines, revocation(2, "15-FEB-2026", "25-MAY-2026"))
    with pytest.warns(bmfkit.BmfWarning, match="reissue from after 2026-05-15"):
        assert bmfkit.check([ein(1), ein(2)], as_of="2026-05-15")["bmf_standing"].to_list() == ["revoked", "good"]
    with pytest.raises(bmfkit.GateError):
        fetch(26, *lines, "a broken line", revocation(3))
    with pytest.warns(bmfkit.BmfWarning, match="newer issue, of 2026-05, failed"):
        bmfkit.check(ein(3), as_of="2026-05-30")


@pytest.mark.slow
def test_a_departed_organization_is_described_in_the_past_tense(two_months):
    page = str(bmfkit.show(ein(12), last_known=True))
    assert "Revoked as of 15 January 2026" in page
    assert "were deductible" in page
    assert " are " not in page
    with pytest.raises(bmfkit.NotFoundError, match="revoked as of 15 January 2026"):
        bmfkit.show(ein(12))
    assert bmfkit.history(ein(12)).filter(event="revoked")["new"].to_list() == ["2026-01-15"]
    assert bmfkit.history(ein(20))["event"].to_list() == ["revoked"]
    assert bmfkit.diff().removed["revocation_date"].to_list() == [dt.date(2026, 1, 15)]


@pytest.mark.slow
def test_a_workbook_is_colored_recorded_and_updated(two_months, cli):
    book = openpyxl.Workbook()
    for row in (["EIN", "Amount"], [ein(1), 5], [ein(12), 6]):
        book.active.append(row)
    book.save("g.xlsx")
    bmfkit.check("g.xlsx", as_of="2026-03-31", output="march.xlsx")
    assert "1 revoked" in cli("check", "march.xlsx", "--as-of", DAY, "-o", "april.xlsx").stdout
    april = openpyxl.load_workbook("april.xlsx")
    assert [(cell.value, cell.fill.fgColor.rgb) for cell in april.active["C"][1:]] == [
        ("good", "00C6EFCE"),
        ("revoked", "00FFC7CE"),
    ]
    record = dict(april.worksheets[-1].values)
    assert record["The BMF"].startswith("Revised 2026-04-14")
    assert len(record["Publication 78, SHA-256"]) == 64
    assert april.active.max_column == openpyxl.load_workbook("march.xlsx").active.max_column


@pytest.mark.slow
def test_the_page_has_every_item_and_escapes_html(build, cli, root):
    build(edit(charities(), [0], NAME="<SCRIPT> FUND", FOUNDATION="24"))
    cli("check", ein(1), "--html", "one.html", "--as-of", DAY)
    page = (root / "one.html").read_text()
    assert "<script" not in page.lower()
    for item in (ein(1), "Type III not functionally integrated", "Gifts are deductible", "Revised 2026-04-14", " UTC"):
        assert item in page
    assert "one organization" in cli("check", ein(1), ein(2), "--html", "two.html", code=2).stderr


def test_errors_name_the_keyword_argument(lists):
    with pytest.raises(bmfkit.UsageError, match=r"^html= writes"):
        bmfkit.check([ein(1), ein(2)], html="two.html", root=lists)
    with pytest.raises(bmfkit.UsageError, match=r'^since="2026-05-01" is after'):
        bmfkit.check(ein(1), as_of=DAY, since="2026-05-01", root=lists)


def test_progress_is_shown_on_request(build, capsys):
    build(charities())
    with pytest.warns(bmfkit.BmfWarning, match="Nobody can be cleared"):
        bmfkit.check(pl.DataFrame({"name": ["Babamere Rescue"]}), as_of=DAY, progress=True)
    assert "Indexing the names of 2026-04" in capsys.readouterr().err


def test_the_sample_can_be_checked_on_any_day(sample):
    assert bmfkit.check([70000002, 70000902])["bmf_standing"].to_list() == ["good", "revoked"]


class TestBuildingTheLists:
    @pytest.mark.slow
    def test_all_are_fetched_and_one_failure_stops_no_other(self, root, cli):
        date = "Mon, 13 Apr 2026 04:00:00 GMT"
        files = {
            "eo_wy.csv": (charities().write_csv().encode(), date),
            "data-download-pub78.zip": (zipped(as_posted([revocation(1)])), date),
            "data-download-revocation.zip": (zipped(as_posted([revocation(20)])), date),
        }
        with serving(Irs, files=files, faults={}, gives_length=True) as irs:
            endpoints = bmfkit.Endpoints(irs_url=irs.url, lists_url=irs.url)
            options = {"dataset": "all", "state": "WY", "accept": "row_floor", "endpoints": endpoints}
            with pytest.raises(bmfkit.TransferError, match=r"pub78: .* is not pub78"):
                bmfkit.run(**options)
            assert bmfkit.vintages(dataset="all")["dataset"].to_list() == ["bmf", "revocations"]
            assert any("last run of pub78" in problem for problem in bmfkit.overdue(10**5))
            files["data-download-pub78.zip"] = (zipped(as_posted([donee(1)])), date)
            irs.requests.clear()
            result = bmfkit.run(**options)
            assert irs.requests == ["data-download-pub78.zip"]
            listed = cli("list", "--remote", "--dataset", "pub78", "--lists-url", irs.url, "--format", "csv")
            assert listed.stdout.split() == ["vintage,source,is_built", "2026-04,irs,true"]
        assert result.status == "unchanged"
        assert result.others["pub78"].status == "built"
        assert bmfkit.overdue(10**5) == []
        assert bmfkit.sql("select count(*) from pub78 join bmf using (ein)").item() == 1
        assert "pub78 2026-04" in (root / "docs/quality-reports/index.html").read_text()

    def test_they_are_verified_restored_and_removed_like_the_bmf(self, root):
        (root / "mine.py").write_text("raise SystemExit")
        (root / "bmfkit.toml").write_text('transforms = ["mine.py"]\n[tolerances]\nnational_row_floor = 0.5')
        build_list("pub78", [donee(1)]).paths["processed_parquet"].unlink()
        assert "missing" in bmfkit.verify("2026-04")["status"]
        assert bmfkit.backfill(source="workspace").select("dataset", "status").rows() == [("pub78", "built")]
        bmfkit.remove("2026-04", dataset="pub78", yes=True)
        assert bmfkit.vintages(dataset="all").is_empty()

    def test_a_stray_bar_loses_no_revocation(self):
        build_list(
            "revocations",
            [revocation(1).replace("1 ELM", "1|ELM"), revocation(2).replace("GONE", '"GONE|'), revocation(3)],
        )
        rows = bmfkit.sql("select ein, state, revocation_date from revocations").rows()
        assert rows == [(ein(number), "WY", dt.date(2025, 5, 15)) for number in (1, 2, 3)]

    @pytest.mark.parametrize(
        ("content", "message"),
        [
            (as_posted([revocation(1), revocation(2)])[:-30], "cut short"),
            (as_posted([revocation(1), revocation(2)[:40], revocation(3)]), "malformed_lines"),
            (as_posted([revocation(1), revocation(2) + revocation(3), revocation(4)]), "malformed_lines"),
            (as_posted([revocation(1, revoked="5/15/2025")]), "unparsed_values"),
            (as_posted([donee(1)]), "is not revocations"),
            (as_posted([]), "has_rows"),
        ],
    )
    def test_a_damaged_list_is_refused(self, content, message):
        with pytest.raises(bmfkit.BmfError, match=f"(?i){message}"):
            build_list("revocations", content)

    def test_a_short_or_shrinking_list_is_refused(self):
        with pytest.raises(bmfkit.GateError, match="row_floor"):
            build_list("pub78", [donee(1)], accept=[])
        build_list("pub78", list(map(donee, range(1, 41))), "2026-03")
        with pytest.raises(bmfkit.GateError, match="nation_shrinks"):
            build_list("pub78", list(map(donee, range(1, 31))), accept="row_floor")

    def test_a_deflate_64_zip_is_read(self):
        packed = bytearray(zipped(as_posted([donee(1)]), compresslevel=0))  # stored blocks are the same in both methods
        packed[8] = packed[packed.index(b"PK\x01\x02") + 10] = 9
        assert build_list("pub78", bytes(packed)).rows == 1
        with pytest.raises(bmfkit.DataError, match="damaged"):
            build_list("pub78", bytes(packed.replace(b"Casper", b"Jasper")), "2026-03")


@pytest.mark.slow
class TestOnRealFiles:
    def test_2014(self, real):
        bmfkit.run(source=real / "irs/2014-09", outputs="parquet")
        bmfkit.run(source=real / "pub78/2014-10_national.txt.gz", dataset="pub78", outputs="parquet")
        build_list("revocations", [revocation(1, "15-MAY-2014", "11-AUG-2014")], "2014-10")
        found = bmfkit.check(bmfkit.load(columns="ein"), as_of="2014-10-31")
        assert dict(found["bmf_standing"].value_counts().rows()) == {
            "good": 22_475,
            "review": 9_070,
            "not_deductible": 8_824,
        }

    @ignore_unusable_lists
    def test_maryland(self, real):
        bmfkit.run(source=real / "maryland/2024-12_eo_md.csv.gz", outputs="parquet")
        bmfkit.run(source=real / "maryland/2024-10_revocations.txt", dataset="revocations", accept="row_floor")
        found = bmfkit.check(bmfkit.load(columns="ein"), as_of="2024-12-15")
        assert found["bmf_explanation"].str.contains("recognized again in").sum() == 406
        assert (found["bmf_standing"] == "review").sum() == 188

    @ignore_unusable_lists
    def test_wyoming_revocations_are_seen_coming(self, real):
        for month in ("2025-04", "2025-09"):
            bmfkit.run(source=real / "wyoming" / month, outputs="parquet")
        found = bmfkit.check(bmfkit.load("2025-04", columns="ein"), as_of="2025-04-30")
        due = found.filter(bmf_revocation_due=dt.date(2025, 5, 15))
        assert due.height == 90
        assert due.join(bmfkit.load(columns="ein"), "ein", "anti").height == 81
