from dataclasses import replace

import openpyxl
import polars as pl
import pytest
import yaml
from factory import TESTS, as_mirror, organizations

import bmfkit
from bmfkit.formats.excel_writer import ABOUT_SHEET
from bmfkit.query.citation import describe_sources
from bmfkit.workspace import catalog
from bmfkit.workspace.paths import Workspace

IRS = "Internal Revenue Service, Exempt Organizations Business Master File Extract"


def like_real():
    """Rows whose EINs do not have the made-up sample's prefix."""
    return organizations().with_columns(EIN="83" + pl.col("EIN").str.slice(2))


def about(path):
    sheet = openpyxl.load_workbook(path).worksheets[-1]
    assert sheet.title == ABOUT_SHEET
    assert all(cell.data_type == "s" for row in sheet for cell in row)
    return list(sheet.values)


def test_a_citation_has_the_release_the_version_and_the_credits(build):
    build(like_real())
    source, _, *credits = bmfkit.citation().splitlines()
    assert source == f"{IRS}, release of April 2026. Processed with bmfkit {bmfkit.__version__}."
    for name in ("NCCS", "Nonprofit Open Data Collective", "GeoNames", "CC BY 4.0", "Census Bureau", "us-atlas-2023"):
        assert name in "".join(credits)


def test_a_month_from_nccs_is_cited_as_the_release_that_it_holds(build):
    build(as_mirror(like_real()))
    assert f"{IRS}, release of March 2026, as archived by the National Center" in bmfkit.citation()


@pytest.mark.parametrize(
    ("release_date", "cited"),
    [("2026-04-13", "April 13, 2026"), ("2026-03-10", "March 2026"), ("2026-05-02", "April 2026")],
)
def test_a_download_from_the_irs_is_cited_with_its_day_if_that_is_in_its_month(build, root, release_date, cited):
    build(like_real())
    workspace = Workspace.at(root)
    manifest = catalog.select_vintage(workspace)
    downloaded = replace(manifest, release_date=release_date, source=replace(manifest.source, kind="irs"))
    assert describe_sources(workspace, [downloaded]) == [f"{IRS}, release of {cited}."]


def test_the_other_lists_are_cited_by_their_own_titles(sample):
    workspace = Workspace.at(sample)
    for dataset, title in {"pub78": "Publication 78 Data", "revocations": "Automatic Revocation"}.items():
        assert bmfkit.citation(dataset=dataset).startswith("Made-up sample data")
        manifest = catalog.select_vintage(workspace, dataset=dataset)
        downloaded = replace(manifest, source=replace(manifest.source, kind="irs"))
        assert title in describe_sources(workspace, [downloaded])[0]


def test_the_sample_is_not_cited_as_irs_data(sample):
    assert bmfkit.citation().startswith("Made-up sample data")
    assert "Internal Revenue Service" not in bmfkit.citation()


def test_a_file_of_made_up_rows_is_not_cited_as_irs_data(build):
    build(organizations())
    assert bmfkit.citation().startswith("Made-up sample data")


def test_a_citation_displays_as_text(sample):
    text = bmfkit.citation()
    assert repr(text).split() == text.split()
    assert text._repr_html_().count("<li>") == 4


def test_the_citation_file_has_the_required_keys_and_the_packages_version():
    fields = yaml.safe_load((TESTS.parent / "CITATION.cff").read_text(encoding="utf-8"))
    assert {"cff-version", "message", "title", "authors"} <= set(fields)
    assert fields["version"] == bmfkit.__version__


def test_an_exported_workbook_names_its_filters_but_no_folder(sample, root):
    bmfkit.export(root / "orgs.xlsx", root=sample, state=["WY", "NH"], sort="revenue", limit=3)
    rows = about("orgs.xlsx")
    assert {("Request", "export"), ("state", "WY, NH"), ("sort", "revenue"), ("limit", "3")} <= set(rows)
    assert sample.parent.name not in str(rows)
    assert root.name not in str(rows)


def test_one_workbook_does_not_name_the_filters_of_another(sample):
    bmfkit.export("first.xlsx", state="WY", limit=1)
    bmfkit.export("second.xlsx", limit=1)
    assert "state" not in dict(about("second.xlsx"))


def test_a_cohort_workbook_names_its_spec_as_text(sample):
    bmfkit.cohort({"area": {"state": "WY"}, "exclude": {"names": ["=1+1"]}}, output="cohort.xlsx")
    assert {("area.state", "WY"), ("exclude.names", "=1+1")} <= set(about("cohort.xlsx"))


@pytest.mark.filterwarnings("error::bmfkit.BmfWarning")
def test_an_exported_workbook_is_read_back_without_its_last_sheet(sample):
    bmfkit.export("orgs.xlsx", ein=["07-0000002", "07-0000003"], columns=["ein", "org_name_display"])
    result = bmfkit.check("orgs.xlsx", as_of="2026-04-30", output="checked.xlsx")
    assert result["ein"].to_list() == ["07-0000002", "07-0000003"]
    assert "bmf_sheet" not in result.columns


def sources(path):
    return [value for item, value in about(path) if item == "Source"]


def test_every_call_that_writes_a_workbook_names_the_release(build):
    build(like_real())
    mine = bmfkit.load(columns=["ein", "org_name_display"]).head(2).rename({"org_name_display": "name"})
    bmfkit.export("export.xlsx", limit=1)
    bmfkit.cohort({}, output="cohort.xlsx")
    bmfkit.match(mine.select("name"), output="match.xlsx")
    bmfkit.enrich(mine, output="enrich.xlsx")
    for call in ("export", "cohort", "match", "enrich"):
        assert sources(f"{call}.xlsx") == [f"{IRS}, release of April 2026."]
        assert ("Request", call) in about(f"{call}.xlsx")
    assert mine["name"][0] not in str(about("match.xlsx"))


def test_a_check_names_all_three_lists(sample):
    bmfkit.check(pl.DataFrame({"ein": ["07-0000002"]}), as_of="2026-04-30", output="checked.xlsx")
    datasets = {value.split()[0] for item, value in about("checked.xlsx") if item == "Vintage"}
    assert datasets == {"bmf", "pub78", "revocations"}


@pytest.mark.filterwarnings("ignore:Renamed your existing 2026-04")
def test_the_workbook_of_a_diff_names_both_releases_and_the_filters(build):
    build(as_mirror(like_real()))
    build(like_real())
    bmfkit.diff(state="WY").export("diff.xlsx")
    assert [("March 2026" in source, "NCCS" in source) for source in sources("diff.xlsx")] == [
        (True, True),
        (False, False),
    ]
    assert {("Request", "diff"), ("state", "WY")} <= set(about("diff.xlsx"))


def test_pandas_reads_the_rows_of_a_workbook(sample):
    import pandas as pd

    bmfkit.export("orgs.xlsx", ein=["07-0000002", "07-0000003"], columns=["ein"])
    assert pd.read_excel("orgs.xlsx", engine="openpyxl").to_dict("list") == {"ein": ["07-0000002", "07-0000003"]}


@pytest.mark.slow
def test_the_commands_cite_and_name_their_options(sample, cli):
    assert cli("citation").stdout == bmfkit.citation() + "\n"
    cli("count", "--by", "kind", "--state", "WY", "--output", "count.xlsx")
    assert {("Request", "count"), ("by", "kind"), ("state", "WY")} <= set(about("count.xlsx"))
    cli("sql", "-", "--output", "sql.xlsx", input="select count(*) from bmf")
    assert ("query", "select count(*) from bmf") in about("sql.xlsx")
