"""Which views a query creates, and what the views contain."""

import json
import shutil

import polars as pl
import pytest
from factory import TESTS
from timeline_data import BASE

import bmfkit
from bmfkit.timeline.sql import names_in


@pytest.mark.parametrize(
    "query",
    [
        "select * from bmf where org_name_raw like '%UNIFIED%'",
        "select * from bmf where org_name_raw = 'unified'",
        "from bmf select 'unified'",
        "from query_table('bmf') where org_name_raw in ('unified')",
        "from query('from bmf where org_name_raw = ''unified''')",
        "from bmf a join bmf b on a.org_name_raw = 'unified'",
        "from bmf, read_csv('unified.csv')",
        "from bmf -- not the unified table",
        "from bmf /* unified */",
        "select $$unified$$ from bmf",
        "select count(*) as unified from bmf",
        'select "not unified" from bmf',
        "from bmf where ein = $unified",
        "select 'é€😀 unified', é from bmf",
    ],
)
def test_a_word_that_is_not_a_table_names_no_view(query):
    assert names_in(query) & {"bmf", "unified"} == {"bmf"}


@pytest.mark.parametrize(
    "query",
    [
        "from BMF;",
        'from "Bmf"',
        'from main."bmf"',
        "from\tbmf\n",
        "from bmf-- a comment",
        "from (select 'é€😀' as é), bmf",
        "from 'bmf'",
        "from (select 1) as one, 'bmf'",
        "from query_table('bmf')",
        "from query_table(['main.bmf'])",
        "from query_table($$bmf$$)",
        "from query('select ein from bmf')",
        "set variable name = 'bmf'; from query_table(getvariable('name'))",
        "create macro rows_of(name) as table from query_table(name); from rows_of('bmf')",
    ],
)
def test_every_way_to_name_a_view_works(sample, query):
    assert bmfkit.sql(query).height == 900


@pytest.mark.parametrize("query", ["describe bmf", "describe 'bmf'", "pragma table_info('bmf')"])
def test_a_view_can_be_described(sample, query):
    assert bmfkit.sql(query).height == bmfkit.load().width


@pytest.mark.slow
def test_the_unified_table_is_built_only_when_a_query_uses_it(build, root):
    build(BASE)
    assert bmfkit.sql("select count(*) from bmf where org_name_raw like '%UNIFIED%' -- unified").item() == 0
    assert {"bmf", "bmf_all", "runs", "ntee_code"} <= set(bmfkit.sql("show tables")["name"])
    assert not (root / "data/unified").exists()
    assert bmfkit.sql('select count(*) from "Unified"').item() == 8


def test_a_view_name_in_a_string_needs_no_vintage():
    assert bmfkit.sql("select 'bmf bmf_all unified tables'").item() == "bmf bmf_all unified tables"


@pytest.mark.parametrize("query", ["select '\udcff'", "select 'unterminated", "select 1))"])
def test_malformed_text_is_a_usage_error(query):
    with pytest.raises(bmfkit.UsageError, match="The query failed"):
        bmfkit.sql(query)


def test_a_vintage_that_the_query_cannot_use_warns(sample):
    with pytest.warns(bmfkit.BmfWarning, match="vintage= has no effect"):
        bmfkit.sql("select count(*) from bmf_all", vintage="2026-04")


@pytest.fixture
def old_workspace(root):
    """Copy the 0.1.0 workspace, and give one organization a city as the IRS shortens it, which 0.1.0 kept."""
    shutil.copytree(TESTS / "format_1", root, dirs_exist_ok=True)
    path = root / "data/processed/bmf_2026_03_processed.parquet"
    city = pl.col("org_addr_city").replace("PHOENIX", "FT LARAMIE")
    pl.read_parquet(path).with_columns(city).write_parquet(path)
    manifest_path = root / "data/processed/bmf_2026_03_manifest.json"
    manifest = json.loads(manifest_path.read_text())
    manifest["outputs"]["processed.parquet"]["bytes"] = path.stat().st_size
    manifest_path.write_text(json.dumps(manifest))


@pytest.mark.slow
def test_views_of_an_old_vintage_give_the_converted_rows(old_workspace, build):
    assert bmfkit.sql("from bmf").equals(bmfkit.load())
    assert bmfkit.sql("select ein from bmf where org_addr_city = 'FORT LARAMIE'").item() == "07-0000005"
    build(BASE)
    query = """
        select vintage, bmf_all.org_addr_city from bmf_all join bmf using (ein)
        where ein = '07-0000005' order by vintage
    """
    cities = bmfkit.sql(query, vintage="2026-03")
    assert cities.rows() == [("2026-03", "FORT LARAMIE"), ("2026-04", "CASPER")]


def test_duckdb_reads_a_current_vintage_directly(sample):
    assert "read_parquet" in bmfkit.sql("select sql from duckdb_views() where view_name = 'bmf'").item()


@pytest.mark.parametrize(
    "condition", ["size >= '$1M to $5M'", "bmf.size not between 'Under $50K' and '$1M to $5M'", "'5 to 9 years'>age"]
)
def test_a_range_of_bands_is_refused_and_not_compared_as_text(sample, condition):
    with pytest.raises(bmfkit.UsageError, match="List the bands with IN"):
        bmfkit.sql(f"select count(*) from bmf where {condition}")


def test_a_list_of_bands_and_an_alias_named_size_are_allowed(sample):
    large = bmfkit.sql("select count(*) from bmf where size in ('$5M to $10M', '$10M or more')").item()
    assert large == bmfkit.sql("select count(*) from (select income as size from bmf) where size >= 5e6").item() > 0


def test_a_renamed_band_and_a_filters_short_form_are_refused_too(sample):
    with pytest.raises(bmfkit.UsageError, match="List the bands with IN"):
        bmfkit.sql("select count(*) from (select size as band from bmf) where band >= '$1M to $5M'")
    with pytest.raises(bmfkit.UsageError, match="write the band '0-4' as 'Under 5 years'"):
        bmfkit.sql("select count(*) from bmf where age in ('0-4')")
