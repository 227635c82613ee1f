import datetime as dt
import re
import shutil
from pathlib import Path

import pytest
from factory import edit, organizations, several_states
from playwright.sync_api import sync_playwright

import bmfkit
from bmfkit.quality import site
from bmfkit.workspace.paths import Workspace

HOSTILE = "<img src=x onerror=alert(1)>{{ 7 * 7 }}"
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.fixture
def result(build):
    build(organizations(30), "2026-03")
    return build(edit(organizations(), [0], NAME=HOSTILE, ASSET_AMT="-5"))


def test_text_from_the_data_is_escaped(result):
    page = result.paths["quality_report_html"].read_text()
    assert "&lt;img src=x" in page
    assert "<img" not in page + result._repr_html_() + result.report._repr_html_()


@pytest.mark.slow
@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_the_pages_work_offline_at_desktop_and_phone_widths(result, root):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        for width in (1200, 360):
            page = browser.new_page(viewport={"width": width, "height": 800})
            fetched = []
            page.on("request", lambda request, fetched=fetched: fetched.append(request.url))
            page.goto((root / "docs/quality-reports/index.html").as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") == width
            assert page.locator("#bmf").bounding_box()["y"] < page.locator(".chart").bounding_box()["y"]
            page.locator("#bmf").get_by_role("link", name="2026-04").click()
            page.get_by_text("negative_assets").click()
            assert page.get_by_role("heading", level=1).inner_text() == "2026-04 passed"
            assert page.get_by_role("cell", name=HOSTILE).first.text_content() == HOSTILE
            assert page.evaluate("document.documentElement.scrollWidth") == width
            assert [url.partition(":")[0] for url in fetched] == ["file", "file"]

            page.get_by_role("link", name="Completeness").click()
            page.evaluate("scrollBy(0, 400)")
            assert abs(page.locator("th", has_text="As filed").bounding_box()["y"]) <= 1


def read_page(name):
    return Path("docs/quality-reports", name).read_text(encoding="utf-8")


def text_of(html):
    body = html.rpartition("</style>")[2]
    spaced = re.sub("</(td|th|h2)>", " ", body)
    return " ".join(re.sub("<.*?>", "", spaced).split())


def card(dataset="bmf"):
    """Return the text of a dataset's card on the index."""
    return text_of(re.search(f'<section [^>]*id="{dataset}">.*?</section>', read_page("index.html"), re.S)[0])


def test_a_failed_first_run_is_on_the_index_and_lists_the_checks_that_never_ran(build):
    with pytest.raises(bmfkit.GateError):
        build(organizations().drop("ZIP"))
    assert '<div class="failed"><a href="bmf_2026_04_quality_report.html">' in read_page("index.html")
    report = read_page("bmf_2026_04_quality_report.html")
    assert "No table was written" in report
    assert "never ran: unusable_eins, unparsed_values" in report
    assert "data/quality/bmf_2026_04_exclusions.csv" in report


@pytest.mark.slow
def test_an_unreadable_source_gets_a_next_step_that_works(build):
    Path("empty.csv").touch()
    with pytest.raises(bmfkit.DataError):
        bmfkit.run("2026-04", source="empty.csv")
    report = text_of(read_page("bmf_2026_04_quality_report.html"))
    assert "Then run bmfkit run --year 2026 --month 4 --source FILE." in report
    assert card().startswith("Failed checks Business Master File Newest: 2026-04 failed. No vintage has been built.")
    assert build().status == "built"


@pytest.mark.slow
def test_a_failed_download_stays_on_the_index_when_another_dataset_succeeds(build):
    with pytest.raises(bmfkit.TransferError):
        bmfkit.run(dataset="pub78")
    build()
    assert card("pub78").startswith("Last run failed Publication 78")
    assert "could not get its source" in card("pub78")
    assert card("bmf").endswith("Last failure: none.")
    assert "127.0.0.1" not in read_page("index.html")


@pytest.mark.slow
def test_a_failure_is_no_longer_red_after_its_dataset_succeeds(build):
    with pytest.raises(bmfkit.TransferError):
        bmfkit.run()
    assert card().startswith("Last run failed")
    build()
    assert card().endswith("Later runs did not fail.")
    assert 'failed"' not in read_page("index.html").partition("<body>")[2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("today", "label", "age"),
    [
        (
            dt.date(2026, 6, 28),
            "Up to date",
            "75 days, released 2026-04-14. The data will be out of date after 2026-06-28.",
        ),
        (dt.date(2026, 6, 29), "Out of date", "76 days, released 2026-04-14. Data over 75 days old is out of date."),
    ],
)
def test_the_index_gives_an_age_and_the_day_on_which_it_was_computed(build, monkeypatch, today, label, age):
    build()
    index_page = site.pages.index_page
    monkeypatch.setattr(site.pages, "index_page", lambda datasets, entries, _: index_page(datasets, entries, today))
    site.refresh(Workspace.at())
    assert f"Status as of {today}." in text_of(read_page("index.html"))
    assert card().startswith(f"{label} Business Master File Newest: 2026-04 passed. Age: {age}")


@pytest.mark.slow
def test_the_change_in_rows_includes_states_that_were_lost_or_gained(build):
    whole = several_states(["KS", "MT", "WY"], 100)
    build(whole, "2026-03")
    without_kansas = several_states(["KS", "MT", "WY"], 101).tail(202)
    with pytest.raises(bmfkit.GateError):
        build(without_kansas)
    report = text_of(read_page("bmf_2026_04_quality_report.html"))
    assert "-98 rows since 2026-03 No longer covers KS" in report
    assert "KS 100 0 -100.0%" in report
    assert "Newest: 2026-04 failed. Queries use: 2026-03" in card()

    accepted = build(without_kansas, accept="lost_states")
    assert "202 rows (-98, or -32.7%, since 2026-03) No longer covers KS" in text_of(read_page("index.html"))
    assert "+2 rows since 2026-03 Only in the states that both months cover" in text_of(accepted.report.to_html())

    build(whole, "2026-05")
    assert "+98 rows since 2026-04 Now also covers KS" in text_of(read_page("bmf_2026_05_quality_report.html"))


@pytest.mark.slow
def test_a_foreign_address_does_not_count_as_a_filled_state(build):
    build(edit(organizations(250), [0], STATE=None, ZIP="00000-0000"), "2026-03")
    build(edit(organizations(250), [1], STATE=None, ZIP="00000-0000"))
    assert " STATE 99.6% " in text_of(read_page("bmf_2026_04_quality_report.html"))


@pytest.mark.slow
def test_a_report_has_its_dates_its_neighbors_and_last_months_completeness(result, build):
    assert "Warning: 1 row has negative assets." in text_of(read_page("index.html"))
    build(organizations(41), "2026-05")
    report = read_page("bmf_2026_04_quality_report.html")
    assert re.findall(r'<a href="([^#]*?)">', report) == [
        "bmf_2026_03_quality_report.html",
        "index.html",
        "bmf_2026_05_quality_report.html",
    ]
    assert "Released 2026-04-14. Built 20" in report
    assert " ein 100% 0.0 " in text_of(report)
    assert "1 row has negative assets" in report


@pytest.mark.slow
def test_completeness_gives_the_change_in_points(build):
    coded = edit(organizations(40), range(40), NTEE_CD="B40")
    build(edit(coded, range(4), NTEE_CD=None), "2026-03")
    build(edit(coded, range(6), NTEE_CD=None))
    assert " NTEE_CD 85.0% -5.0 " in text_of(read_page("bmf_2026_04_quality_report.html"))


@pytest.mark.slow
def test_examples_are_not_shown_as_python_lists():
    report = bmfkit.validate(edit(organizations(), [0, 1], SUBSECTION="x"))
    assert "<td>x</td>" in report.to_html()
    assert "[&#39;" not in report.to_html()


@pytest.mark.slow
def test_the_chart_has_a_scale_gaps_and_no_line_across_scopes(build):
    for month, rows in (("2025-11", 30), ("2025-12", 40), ("2026-02", 50)):
        build(organizations(rows), month)
    build(organizations(900, "MT", first=500), "2026-03")
    (chart,) = re.findall('<div class="chart">.*?</svg>', read_page("index.html"), re.S)
    assert re.findall("<span>([0-9]+)</span>", chart) == ["50", "45", "40", "35", "30"]
    assert re.findall('<line x1="(.*?)%".*?x2="(.*?)%"', chart) == [("0.0", "33.33")]
    assert chart.count("<circle") == 3
