"""A profile's page, workbook, charts and command."""

import re
import subprocess
import sys
import warnings

import matplotlib
import openpyxl
import polars as pl
import pytest
from factory import edit, organizations

import bmfkit
from bmfkit.factsheet import charts, county_map
from bmfkit.query.geography import populations

pytestmark = pytest.mark.slow

CHARITY = {"SUBSECTION": "03", "FOUNDATION": "15", "INCOME_AMT": "900000000", "REVENUE_AMT": "900000000"}


def test_the_page_is_one_file_whose_rules_reach_nothing_else(sample):
    sheet = bmfkit.profile(state="PA")
    page = sheet.save("pa.html").read_text(encoding="utf-8")
    assert page.startswith("<!doctype html>")
    assert page.count("<svg") == len(sheet.charts) == 5
    assert re.findall(r'<script|<link|<img|src=|@import|href="[^#]|url\([^#]', page) == []
    ids = re.findall(' id="([^"]*)"', page)
    assert len(ids) == len(set(ids))

    (style,) = re.findall("<style.*?>(.*?)</style>", sheet._repr_html_(), re.DOTALL)
    selectors = [each.strip() for each in re.findall("([^{}]+){", style)]
    assert [each for each in selectors if not each.startswith((".bmfkit-profile", "@media"))] == []


def test_names_stay_text(build):
    rows = edit(organizations(), [0], NAME="<B>$5 & $10</B> FUND", CITY="<I>CASPER", **CHARITY)
    build(edit(rows, [1], NAME="=1+2", **CHARITY), strict=False)
    sheet = bmfkit.profile()
    page = sheet._repr_html_().upper()
    assert "&LT;B&GT;$5 &AMP; $10&LT;/B&GT;" in page
    assert "<B>$5" not in page
    assert "<I>" not in page
    names = openpyxl.load_workbook(sheet.save("out.xlsx"))["largest_charities"]["B"]
    assert [cell.data_type for cell in names if cell.value == "=1+2"] == ["s"]


def test_a_title_stays_text_in_the_page_and_in_its_style_sheet(sample):
    page = bmfkit.profile(state="WY", title='"}</style><b>Ours').save("wy.html").read_text(encoding="utf-8")
    assert "<b>Ours" not in page
    assert '"}' not in page


def test_distant_states_get_a_panel_each_and_neighbors_share_one():
    def panels(*states):
        counties = populations().filter(pl.col("state").is_in(states)).rename({"county_name": "county"})
        with charts.styled():
            return len(county_map.draw(counties.with_columns(count=10)).axes) - 1  # the last one is the legend

    assert (panels("ME", "NM"), panels("UT", "WY"), panels("ME", "NH", "VT"), panels("MD", "DE")) == (2, 1, 1, 1)


def test_a_chart_writes_dollar_signs_and_markup_as_text():
    with charts.styled():
        figure = charts.bars(["$50,000 to $99,999", "<b>&"], {"Organizations": [1, 2]}, total=3)
    svg = charts.as_svg(figure, salt="test")
    assert ">$50,000 to $99,999</text>" in svg
    assert ">&lt;b&gt;&amp;</text>" in svg


def test_the_map_saves_without_a_warning_under_the_users_layout_setting(sample):
    with matplotlib.rc_context({"figure.constrained_layout.use": True}), warnings.catch_warnings(record=True) as caught:
        chart = bmfkit.profile(state="WY").charts["county"]
        for name in ("first.png", "second.png"):
            chart.savefig(name)
    assert caught == []


def test_a_restyled_chart_is_saved_and_the_users_settings_are_kept(sample):
    with matplotlib.rc_context({"font.size": 30, "text.color": "#abcdef"}):
        before = matplotlib.rcParams.copy()
        sheet = bmfkit.profile(state="WY")
        sheet.charts["size"].axes[0].patches[0].set_facecolor("#123456")
        page = sheet.save("wy.html").read_text(encoding="utf-8")
        assert matplotlib.rcParams.copy() == before
    assert "#123456" in page
    assert "#abcdef" not in page


def test_matplotlib_is_imported_only_for_a_chart_and_pyplot_never(sample):
    script = """import sys, bmfkit
sheet = bmfkit.profile(state="WY")
str(sheet), sheet.save("wy.xlsx")
assert "matplotlib" not in sys.modules
sheet.save("wy.html")
assert "matplotlib" in sys.modules and "matplotlib.pyplot" not in sys.modules"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_workbook_has_formatted_numbers_the_caveats_and_the_source(sample):
    sheet = bmfkit.profile(state="WY")
    workbook = openpyxl.load_workbook(sheet.save("wy.xlsx"))
    assert workbook.sheetnames == [*sheet.tables, "notes", "About (bmfkit)"]
    summary = {heading.value: cell for heading, cell in workbook["summary"].columns}
    assert summary["Total assets"].value == bmfkit.count(state="WY")["total_assets"].item()
    assert (summary["Organizations"].number_format, summary["Total assets"].number_format) == ("#,##0", "$#,##0")
    assert workbook["kind"]["A2"].value == "Public charities"
    assert ("state", "WY") in workbook["About (bmfkit)"].values
    assert any("mailing ZIP" in note for _, note in workbook["notes"].values)


@pytest.mark.parametrize("suffix", [".html", ".xlsx"])
def test_an_existing_file_is_kept(sample, root, suffix):
    (root / f"wy{suffix}").write_text("mine")
    bmfkit.profile(state="WY").save(f"wy{suffix}")
    (kept,) = root.glob(f"wy_*{suffix}")
    assert kept.read_text() == "mine"


@pytest.mark.parametrize(("name", "message"), [("wy.csv", "html or .xlsx"), ("docs/quality-reports/index.html", "own")])
def test_other_formats_and_a_workspaces_files_are_refused(sample, name, message):
    with pytest.raises(bmfkit.UsageError, match=message):
        bmfkit.profile(state="WY").save(name)


def test_the_command_prints_text_or_writes_a_page(sample, root, cli):
    assert cli("profile", "--state", "WY").stdout == f"{bmfkit.profile(state='WY')}\n"
    cli("profile", "--state", "WY", "--output", "wy.html")
    assert "<h1>Nonprofits in Wyoming</h1>" in (root / "wy.html").read_text(encoding="utf-8")


def test_every_county_with_a_population_has_a_shape():
    assert set(populations()["county_fips"]) - set(county_map.shapes()["county_fips"]) == set()


def test_a_tiny_county_does_not_set_the_color_scale():
    counties = pl.DataFrame({"per_10000": [30.0, 40.0, 50.0, 60.0, 70.0, 80.0], "population": 50_000})
    tiny = pl.DataFrame({"per_10000": [9000.0, 5000.0, 0.0], "population": 80})
    assert county_map.class_breaks(pl.concat([counties, tiny], how="vertical_relaxed")) == [40, 50, 60, 70]


def test_empty_counties_do_not_flatten_the_color_scale():
    counties = pl.DataFrame({"per_10000": [0.0] * 50 + [1.0, 3.0], "population": 50_000})
    assert county_map.class_breaks(counties) == [2]


def test_the_trend_has_a_true_time_axis():
    days = pl.Series(["2020-06-09", "2026-03-10", "2026-04-14"]).str.to_date().to_list()
    with charts.styled():
        first, second, third = charts.trend(days, [1, 2, 3]).axes[0].lines[-1].get_xdata()
    assert (second - first, third - second) == ((days[1] - days[0]).days, 35)
