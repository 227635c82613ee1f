"""What each call says about an organization that leaves, returns under a new name, and leaves again."""

import polars as pl
import pytest
from factory import edit, write
from timeline_data import only

import bmfkit

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("history")]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    root = tmp_path_factory.mktemp("history")
    vintages = {
        "2024-11": only(1, 2, 3),
        "2024-12": only(2, 3),
        "2025-02": edit(only(1, 2, 4), [0], NAME="RENAMED", NTEE_CD=None, RULING="202501"),
        "2025-03": only(2, 4),
    }
    for vintage, rows in vintages.items():
        bmfkit.run(source=write(rows, root / f"{vintage}.csv"), root=root)
    return root


def test_history_lists_the_gap_the_changes_and_the_exit(workspace):
    assert bmfkit.history(70000001, root=workspace).select("vintage", "event", "field").rows() == [
        ("2024-11", "first_seen", "NAME"),
        ("2024-12", "gap", None),
        ("2025-02", "returned", None),
        ("2025-02", "changed", "RULING"),
        ("2025-02", "changed", "NAME"),
        ("2025-02", "changed", "NTEE_CD"),
        ("2025-02", "last_seen", None),
        ("2025-03", "left", None),
    ]


def test_history_of_an_unknown_ein_is_an_error(workspace):
    with pytest.raises(bmfkit.NotFoundError, match=r"not in the workspace's 4 vintages\. Not all of them cover"):
        bmfkit.history(70000009, root=workspace)


def test_as_of_loads_the_vintage_that_was_current(workspace):
    assert bmfkit.load(as_of="2025-01-15", root=workspace).equals(bmfkit.load("2024-12", root=workspace))


def test_last_known_finds_an_organization_that_has_left(workspace):
    eins = pl.DataFrame({"ein": [70000003, 70000002, 70000009]})
    with pytest.warns(bmfkit.BmfWarning, match="2025-03"):
        enriched = bmfkit.enrich(eins, last_known=True, root=workspace)
    assert enriched.select("bmf_match", "bmf_vintage").rows() == [
        ("last_known", "2024-12"),
        ("matched", "2025-03"),
        ("not_found", None),
    ]
    assert "last known record, from vintage 2025-02" in str(bmfkit.show(70000001, last_known=True, root=workspace))


def test_the_unified_table_summarizes_the_same_history(workspace):
    row = bmfkit.unified(root=workspace).filter(ein="07-0000001").cast(pl.String).row(0, named=True)
    expected = {
        "org_name_raw": "RENAMED",
        "first_vintage_ym": "2024-11",
        "last_vintage_ym": "2025-02",
        "first_year_in_bmf": "2024",
        "last_year_in_bmf": "2025",
        "bmf_vintages_observed": "2",
        "bmf_source": "current",
        "is_active": "false",
        "gap_count": "1",
        "earliest_ruling_date": "1990-01-01",
        "last_known_ntee_code": "B94",
        "last_known_ntee_vintage_ym": "2024-11",
    }
    assert {name: row[name] for name in expected} == expected


def test_births_and_exits_counts_the_exit_and_warns_of_moves(workspace):
    with pytest.warns(bmfkit.BmfWarning, match="Not every vintage covers the nation"):
        years = bmfkit.births_and_exits(root=workspace)
    assert years.select("year", "start", "births", "exits", "end").rows() == [(2024, 3, 0, 1, 2), (2025, 2, 1, 1, 2)]
