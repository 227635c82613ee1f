import shutil

import pytest
from factory import edit, organizations
from playwright.sync_api import sync_playwright

HOSTILE = "<img src=x onerror=alert(1)>{{ 7 * 7 }}"
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.fixture
def result(build):
    build(organizations(30), "2026-03")
    return build(edit(organizations(), [0], NAME=HOSTILE, ASSET_AMT="-5"))


def test_text_from_the_data_stays_text(result):
    page = result.paths["quality_report_html"].read_text()
    assert "&lt;img src=x" in page
    assert "<img" not in page + result._repr_html_() + result.report._repr_html_()


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_the_pages_work_offline_at_desktop_and_phone_widths(result, root):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        for width in (1200, 360):
            page, fetched = browser.new_page(viewport={"width": width, "height": 800}), []
            page.on("request", lambda request, fetched=fetched: fetched.append(request.url))
            page.goto((root / "docs/quality-reports/index.html").as_uri())
            page.get_by_role("link", name="2026-04").click()
            page.get_by_text("negative_assets").click()
            assert page.get_by_role("heading", level=1).inner_text() == "2026-04 passed"
            assert page.get_by_role("cell", name=HOSTILE).first.text_content() == HOSTILE
            assert page.evaluate("document.documentElement.scrollWidth") == width
            assert [url.partition(":")[0] for url in fetched] == ["file", "file"]
