"""A list is dated by its content, whatever its server or its name says."""

import datetime as dt
import gzip

import polars as pl
import pytest
from factory import as_bytes, edit, organizations, write
from servers import Irs, serving

import bmfkit

pytestmark = pytest.mark.slow

STATE = organizations(1200)
#: As in a real release of March 2026, a few rulings are from each of the months before it.
MARCH = edit(edit(STATE, range(8), RULING="202601"), range(8, 16), RULING="202602")


def dates(dataset="bmf"):
    return [str(date) for date in bmfkit.vintages(dataset=dataset)["release_date"]]


def donees(count):
    return "".join(
        f"07{number:07}|Made-Up Fund|Casper|WY|United States|PC\r\n" for number in range(1, count + 1)
    ).encode()


def build_pub78(root, content, month, name="pub78.txt"):
    return bmfkit.run(source=write(content, root / month / name), dataset="pub78", accept="row_floor")


def test_a_list_is_no_newer_than_its_rulings_allow(build):
    result = build(MARCH, "2026-12")
    assert dates() == ["2026-03-10"]
    assert "contains the IRS's release of 2026-03-10" in repr(result)
    assert "days old" in bmfkit.overdue((dt.date.today() - dt.date(2026, 12, 1)).days)[0]
    bmfkit.run(2026, 12, accept="old_content")
    assert dates() == ["2026-12-08"]


@pytest.mark.parametrize(
    "frame",
    [MARCH.head(500), STATE, edit(STATE, range(3), RULING="202401"), edit(STATE, pl.lit(True), RULING="201501")],
    ids=["small", "made up", "few new rulings", "one ruling date"],
)
def test_a_file_whose_rulings_say_nothing_of_its_age_keeps_its_date(build, frame):
    build(frame, "2026-12")
    assert dates() == ["2026-12-08"]


def test_a_release_may_have_no_ruling_from_the_month_before(build):
    build(MARCH, "2026-04")
    assert dates() == ["2026-04-14"]


@pytest.mark.parametrize(("rows", "date"), [(1000, "2026-03-10"), (5, "2026-12-08")])
def test_a_large_revocation_list_is_no_newer_than_its_postings(root, rows, date):
    line = "07{:07}|GONE FUND||1 ELM ST|CASPER|WY|82601|US|03|15-NOV-2025|09-MAR-2026|\r\n"
    source = write("".join(map(line.format, range(1, rows + 1))).encode(), root / "2026-12.txt")
    bmfkit.run(source=source, dataset="revocations", accept="row_floor")
    assert dates("revocations") == [date]


def test_the_same_rows_keep_their_first_date_however_they_are_packed(root):
    build_pub78(root, donees(5), "2026-03")
    build_pub78(root, gzip.compress(donees(5)), "2026-12", "pub78.txt.gz")
    assert dates("pub78") == ["2026-03-10", "2026-03-10"]
    with pytest.warns(bmfkit.BmfWarning, match="Publication 78 of March 10, 2026 is over 75 days old"):
        assert bmfkit.check("07-0000001", as_of="2026-12-20")["bmf_standing"].item() != "good"


def test_the_date_follows_an_earlier_month_that_arrives_late_or_is_removed(root):
    build_pub78(root, donees(5), "2026-12")
    build_pub78(root, donees(5), "2026-03")
    assert dates("pub78") == ["2026-03-10", "2026-03-10"]
    bmfkit.remove("2026-03", dataset="pub78", yes=True)
    assert dates("pub78") == ["2026-12-08"]


def test_an_old_release_cannot_take_the_place_of_a_newer_one(root):
    build_pub78(root, donees(1000), "2026-03")
    build_pub78(root, donees(1001), "2026-04")
    with pytest.raises(bmfkit.GateError, match=r"releases_in_order failed: .* first released on 2026-03-10"):
        build_pub78(root, donees(1000), "2026-12")


def test_the_previous_release_cannot_replace_a_built_month(build, root):
    build(edit(MARCH, range(16, 24), RULING="202603"))
    with pytest.raises(bmfkit.GateError, match="rulings_in_order failed: The newest ruling is from 2026-02"):
        build(MARCH)
    build_pub78(root, donees(1000), "2026-03")
    build_pub78(root, donees(1001), "2026-04")
    with pytest.raises(bmfkit.GateError, match=r"releases_in_order failed: .* first released on 2026-03-10"):
        build_pub78(root, donees(1000), "2026-04")


def test_the_right_release_replaces_a_later_one_under_its_name(build):
    build(edit(MARCH, range(16, 24), RULING="202603"), "2026-03")
    assert build(MARCH, "2026-03").report.passed


def test_a_reissue_may_lose_a_few_rows_but_not_from_its_end(build):
    build(STATE)
    with pytest.raises(bmfkit.GateError, match=r"reissue_shrinks failed: .*1,195 rows instead of 1,200"):
        build(STATE.head(-5))
    assert build(STATE.tail(-5)).rows == 1195


def test_a_small_list_may_change_back(root):
    for count, month in [(50, "2026-03"), (51, "2026-04"), (50, "2026-05")]:
        build_pub78(root, donees(count), month)
    assert dates("pub78")[-1] == "2026-05-12"


def test_a_download_keeps_its_first_date_after_its_vintage_is_removed():
    content = as_bytes(organizations())
    with serving(Irs, files={}, faults={}, gives_length=True) as irs:
        endpoints = bmfkit.Endpoints(irs_url=irs.url)
        irs.files["eo_wy.csv"] = (content, "Mon, 09 Mar 2026 04:00:00 GMT")
        bmfkit.run(state="WY", endpoints=endpoints)
        bmfkit.remove("2026-03", yes=True)
        irs.files["eo_wy.csv"] = (content, "Tue, 08 Dec 2026 04:00:00 GMT")
        bmfkit.run(state="WY", endpoints=endpoints)
    assert dates() == ["2026-03-09"]
