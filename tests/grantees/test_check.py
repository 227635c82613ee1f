"""The lists that `check` uses, and what it returns and writes."""

import datetime as dt

import openpyxl
import pandas as pd
import polars as pl
import pytest
from factory import edit
from made_up_lists import DAY, as_posted, bmf, build_list, build_month, charities, donee, ein, revocation, zipped
from servers import Irs, serving

import bmfkit
from bmfkit.core.vintage import shift

ignore_unusable_lists = pytest.mark.filterwarnings("ignore:Nobody can be cleared:bmfkit.BmfWarning")


@pytest.fixture(scope="module")
def lists(tmp_path_factory):
    root = tmp_path_factory.mktemp("lists")
    build_month(root, "2026-04", charities(), [donee(1)], [revocation(21, state="TX")])
    return root


@pytest.mark.parametrize(
    ("day", "standing"), [("2026-04-13", "unknown"), ("2026-06-28", "good"), ("2026-06-29", "unknown")]
)
@ignore_unusable_lists
def test_nobody_is_good_if_the_lists_are_old(lists, day, standing):
    assert bmfkit.check(ein(1), as_of=day, root=lists)["bmf_standing"][0] == standing


@pytest.mark.slow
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
    pl.DataFrame(
        {"EIN": [ein(1), ein(2), ein(3), None], "Name": [None, None, None, "Pipimere Rescue"], "State": "WY"}
    ).write_csv("g.csv")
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
    assert f"has an organization of the same name in Casper, TX, with the EIN {ein(21)}" in explanation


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
    with pytest.warns(bmfkit.BmfWarning, match="corrected that file after 2026-05-15"):
        assert bmfkit.check([ein(1), ein(2)], as_of="2026-05-15")["bmf_standing"].to_list() == ["revoked", "good"]
    with pytest.raises(bmfkit.GateError):
        fetch(26, *lines, "a broken line", revocation(3))
    with pytest.warns(bmfkit.BmfWarning, match="newer file for 2026-05 failed"):
        bmfkit.check(ein(3), as_of="2026-05-30")


@pytest.mark.slow
def test_a_departed_organization_is_described_in_the_past_tense(two_months):
    page = str(bmfkit.show(ein(12), last_known=True))
    assert "Revoked as of January 15, 2026" in page
    assert "were deductible" in page
    assert " are " not in page
    with pytest.raises(bmfkit.NotFoundError, match="revoked as of January 15, 2026"):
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
    assert "has not recently confirmed" in page


@pytest.mark.slow
def test_a_list_gets_a_page_for_each_row_with_its_reasons_in_words(lists, root):
    bmfkit.check([ein(1), ein(21), ein(2)], html="all.html", as_of=DAY, root=lists)
    pages = (root / "all.html").read_text().split("<section>")[1:]
    assert len(pages) == 3
    assert "A revocation is in effect" in pages[1]
    assert "open_revocation" not in pages[1]


@pytest.mark.slow
def test_the_page_says_that_the_bmf_is_current_only_if_a_run_has_asked_the_irs(root):
    today = dt.datetime.now(dt.UTC)
    month = f"{today:%Y-%m}"
    rows = edit(charities(), [0], RULING=shift(month, -1).replace("-", ""))
    files = {"eo_wy.csv": (rows.write_csv().encode(), f"{today:%a, %d %b %Y} 00:00:00 GMT")}
    with serving(Irs, files=files, faults={}, gives_length=True) as irs:
        bmfkit.run(state="WY", endpoints=bmfkit.Endpoints(irs_url=irs.url))
    build_list("pub78", [donee(1)], month)
    build_list("revocations", [revocation(20, posted=f"01-{today:%b-%Y}".upper())], month)
    bmfkit.check(ein(1), html="fresh.html")
    assert "is from the most current update of the BMF" in (root / "fresh.html").read_text()

    log = root / "data/runs.jsonl"
    log.write_text(log.read_text().replace(f'"started_at": "{today:%Y}', '"started_at": "2020'))
    bmfkit.run(month)  # reuses the stored copy
    bmfkit.check(ein(1), html="unconfirmed.html")
    assert "has not recently confirmed" in (root / "unconfirmed.html").read_text()


def test_errors_name_the_keyword_argument(lists):
    with pytest.raises(bmfkit.UsageError, match=r"^date_column= .* cannot be combined with as_of="):
        bmfkit.check([ein(1), ein(2)], date_column="ein", as_of=DAY, root=lists)
    with pytest.raises(bmfkit.UsageError, match=r'^since="2026-05-01" is after'):
        bmfkit.check(ein(1), as_of=DAY, since="2026-05-01", root=lists)


@pytest.mark.slow
def test_progress_is_shown_on_request(build, capsys):
    build(charities())
    with pytest.warns(bmfkit.BmfWarning, match="Nobody can be cleared"):
        bmfkit.check(pl.DataFrame({"name": ["Babamere Rescue"]}), as_of=DAY, progress=True)
    assert "Indexing the names of 2026-04" in capsys.readouterr().err


def test_the_sample_can_be_checked_on_any_day(sample):
    assert bmfkit.check([70000002, 70000902])["bmf_standing"].to_list() == ["good", "revoked"]


@pytest.mark.slow
def test_each_row_uses_the_newest_bmf_that_covers_its_state(root):
    montana = bmf({31: {}, 32: {}}, "MT")
    build_month(root, "2026-03", pl.concat([bmf({1: {}, 2: {}}), montana]), [donee(1)], [revocation(20)])
    build_month(root, "2026-04", bmf({1: {}}), [donee(1), donee(3)], [revocation(20), revocation(21)])
    found = bmfkit.check([ein(1), ein(2), ein(31)], as_of=DAY)
    assert found["bmf_standing"].to_list() == ["good", "not_listed", "good"]
    assert "last listed in the BMF of 2026-03" in found["bmf_explanation"][1]
    assert "The BMF of March 10, 2026 lists it" in found["bmf_explanation"][2]
    assert bmfkit.check(ein(31), as_of="2026-06-15")["bmf_standing"][0] == "unknown"  # March is too old by then


@pytest.mark.slow
@ignore_unusable_lists
def test_each_row_can_be_checked_as_of_its_own_date(root):
    rows = bmf({1: {}, 2: {}, 3: {}})
    build_month(root, "2026-03", rows, [donee(1)], [revocation(3, reinstated="20-MAR-2026")])
    late = revocation(2, "15-JAN-2026", "16-MAR-2026")
    build_month(root, "2026-04", rows.head(1), [donee(1), donee(4)], [late, revocation(3, reinstated="20-MAR-2026")])
    grants = [
        (2, "3/12/2026", ["deductible", "not_in_pub78"]),
        (2, "2026-03-20 09:30", ["deductible", "revocation_in_later_list", "not_in_pub78"]),
        (2, "April 20, 2026", ["revoked", "open_revocation"]),
        (3, "03/19/26", ["revoked_but_listed", "open_revocation", "not_in_pub78"]),  # not yet reinstated
        (3, "20-Mar-2026", ["deductible", "past_revocation", "not_in_pub78"]),
        (1, "2025-01-01", ["lists_not_current"]),
        (1, "soon", ["no_date"]),
    ]
    table = pl.DataFrame({"EIN": [ein(grant[0]) for grant in grants], "Paid": [grant[1] for grant in grants]})
    assert bmfkit.check(table, date_column="Paid")["bmf_reasons"].to_list() == [grant[2] for grant in grants]
    with pytest.raises(bmfkit.UsageError, match="day first"):
        bmfkit.check(table.with_columns(Paid=pl.lit("13/03/2026")), date_column="Paid")


def test_an_empty_list_gives_an_empty_result(lists):
    found = bmfkit.check(pl.DataFrame(schema={"EIN": pl.String, "Name": pl.String}), as_of=DAY, root=lists)
    assert found.is_empty()
    assert "bmf_standing" in found


@pytest.mark.slow
class TestOnRealFiles:
    def test_2014(self, real):
        bmfkit.run(source=real / "irs/2014-09", outputs="parquet")
        bmfkit.run(source=real / "pub78/2014-10_national.txt.gz", dataset="pub78", outputs="parquet")
        build_list("revocations", [revocation(1, "15-MAY-2014", "11-AUG-2014")], "2014-10")
        found = bmfkit.check(bmfkit.load(columns="ein"), as_of="2014-10-31")
        assert dict(found["bmf_standing"].value_counts().rows()) == {
            "good": 22_031,
            "review": 10_088,
            "not_deductible": 8_250,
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
