import re
import shutil
from pathlib import Path

import pytest
from factory import edit, organizations
from playwright.sync_api import sync_playwright

import bmfkit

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
            page.get_by_role("link", name="2026-04").click()
            page.get_by_text("negative_assets").click()
            assert page.get_by_role("heading", level=1).inner_text() == "2026-04 passed"
            assert page.get_by_role("cell", name=HOSTILE).first.text_content() == HOSTILE
            assert page.evaluate("document.documentElement.scrollWidth") == width
            assert [url.partition(":")[0] for url in fetched] == ["file", "file"]


def read_page(name):
    return Path("docs/quality-reports", name).read_text()


def test_a_failed_first_run_is_on_the_index_and_lists_the_checks_that_never_ran(build):
    with pytest.raises(bmfkit.GateError):
        build(organizations().drop("ZIP"))
    assert '<div class="failed"><a href="bmf_2026_04_quality_report.html">' in read_page("index.html")
    report = read_page("bmf_2026_04_quality_report.html")
    assert "No table was written" in report
    assert "never ran: unusable_eins, unparsed_values" in report
    assert "data/quality/bmf_2026_04_exclusions.csv" in report


def test_a_run_that_fails_before_any_check_is_on_the_index_until_the_next_run(build):
    with pytest.raises(bmfkit.TransferError):
        bmfkit.run()
    assert "The last run failed" in read_page("index.html")
    build()
    assert "failed" not in read_page("index.html").partition("<body>")[2]


@pytest.mark.slow
def test_a_report_has_its_dates_its_neighbors_and_last_months_completeness(result, build):
    assert "Warnings: band_mismatch, negative_assets." in read_page("index.html")
    build(organizations(41), "2026-05")
    report = read_page("bmf_2026_04_quality_report.html")
    assert re.findall(r'<a href="(.*?)">', report) == [
        "bmf_2026_03_quality_report.html",
        "index.html",
        "bmf_2026_05_quality_report.html",
    ]
    assert "Released 2026-04-14. Built 20" in report
    assert re.search(r"<td>ein</td>\s*<td class=.n.>100%</td>\s*<td class=.n.>100%</td>", report)
    assert "1 row has negative assets" in report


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
