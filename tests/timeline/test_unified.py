"""The unified table."""

import shutil
import tempfile
from pathlib import Path

import polars as pl
import pytest
from factory import as_mirror, edit, write
from hypothesis import given, settings, strategies as st
from polars.testing import assert_frame_equal
from timeline_data import BASE, build_three_years, only

import bmfkit
from bmfkit.lookups import bundled

pytestmark = pytest.mark.slow
MONTHS = ["2025-02", "2025-03", "2025-04", "2025-05"]
#: The organizations that each version of a month lists.
VERSIONS = [(1, 2, 3), (2, 4), (1, 4, 5)]


def test_the_unified_table_takes_filters_and_is_a_sql_view(build):
    build_three_years(build)
    keys = bmfkit.unified(city="Laramie").select("ein_prefixed", "EIN2")
    assert keys.rows() == [("ein-07-0000002", "EIN-07-0000002")]
    assert bmfkit.sql("select count(*) from unified where not is_active").item() == 2


def test_as_of_gives_the_table_of_that_time_and_keeps_the_current_one(build):
    build_three_years(build)
    current = bmfkit.unify().read_bytes()
    for as_of, active in (("2024-06", [1, 2, 5]), ("2023-05", [1, 2, 3]), ("2024-12", [1, 2, 4])):
        table = bmfkit.unified(as_of=as_of)
        assert sorted(int(ein[-1]) for ein in table.filter("is_active")["ein"]) == active
    assert bmfkit.unified(as_of="2024-06", ein=70000001)["revenue_amount"].item() == 2000
    assert bmfkit.unify().read_bytes() == current
    assert set(bmfkit.verify()["status"]) == {"ok"}


def test_two_vintages_of_one_release_count_once(build):
    build(BASE, "2025-09")
    build(as_mirror(BASE), "2025-10")
    build(as_mirror(BASE), "2025-11")  # The IRS skipped October.
    assert set(bmfkit.unified()["bmf_vintages_observed"]) == {1}


def test_mixing_older_and_newer_rules_warns(build):
    build(BASE, "2026-03", lookups={"status_code": bundled("status_code").with_columns(label=pl.lit("Old"))})
    build(BASE[1:], lookups="bundled")
    with pytest.warns(bmfkit.BmfWarning, match="different rules"):
        assert bmfkit.unified().height == BASE.height
    assert bmfkit.backfill(source="workspace")["status"].to_list() == ["built", "fresh"]
    assert "Old" not in bmfkit.unified()["status_code_definition"]


@pytest.fixture(scope="module")
def prebuilt(tmp_path_factory):
    """Build every version of every month, so that a test can add a month by copying its files."""
    home = tmp_path_factory.mktemp("prebuilt")
    for version, members in enumerate(VERSIONS):
        for month in MONTHS:
            source = write(edit(only(*members), [0], NAME=f"{month} {version}"), home / f"{version}-in/{month}.csv")
            bmfkit.run(source=source, root=home / str(version))
    return home


@settings(max_examples=15)
@given(arrivals=st.lists(st.tuples(st.sampled_from(MONTHS), st.integers(0, 2)), min_size=2, max_size=7))
def test_unifying_month_by_month_equals_a_rebuild(prebuilt, root, arrivals):
    workspace = Path(tempfile.mkdtemp(dir=root))
    (workspace / "data/processed").mkdir(parents=True)
    for month, version in arrivals:
        for path in (prebuilt / f"{version}/data/processed").glob(f"bmf_{month.replace('-', '_')}_*"):
            shutil.copy(path, workspace / "data/processed")
        incremental = bmfkit.unified(root=workspace)
    assert_frame_equal(incremental, pl.read_parquet(bmfkit.unify(root=workspace, force=True)))

    members_by_month = [VERSIONS[version] for _, version in sorted(dict(arrivals).items())]
    assert incremental.height == len(set().union(*members_by_month))
    for row in incremental.iter_rows(named=True):
        # One character per month: "x" if the organization is listed, and a space if it is not.
        presence = "".join("x" if int(row["ein"][-1]) in members else " " for members in members_by_month)
        assert row["bmf_vintages_observed"] == presence.count("x")
        assert row["is_active"] == presence.endswith("x")
        assert row["gap_count"] == len(presence.split()) - 1
