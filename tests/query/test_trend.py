"""Counts by vintage: a change in coverage never looks like a change in the count."""

import polars as pl
import pytest
from factory import edit, organizations, write

import bmfkit

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("trend"),
    pytest.mark.filterwarnings("error::bmfkit.BmfWarning"),
]
#: The organizations of each state in each month. December lacks a large state, and February a small one.
MONTHS = {
    "2025-12": {"WY": 100},
    "2026-02": {"WY": 101, "MT": 200},
    "2026-03": {"WY": 102, "MT": 201, "VT": 10},
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("trend")
    for month, states in MONTHS.items():
        parts = [organizations(rows, state, 1 + 1000 * number) for number, (state, rows) in enumerate(states.items())]
        rows = edit(pl.concat(parts), pl.col("EIN") == "070000001", RULING="202102")
        bmfkit.run(source=write(rows, root / month / "eo.csv"), root=root)
    return root


@pytest.fixture(autouse=True)
def workspace(built, monkeypatch):
    monkeypatch.setenv("BMFKIT_ROOT", str(built))


def test_a_state_that_every_month_covers_has_every_count():
    trend = bmfkit.count("vintage", state="WY")
    assert trend.select("vintage", "count").rows() == [("2025-12", 100), ("2026-02", 101), ("2026-03", 102)]
    assert str(trend["release_date"][0]) == "2025-12-09"


@pytest.mark.parametrize("last", [{"vintage": "2026-02"}, {"as_of": "2026-03-01"}])
def test_a_trend_ends_at_the_vintage_or_the_date(last):
    assert bmfkit.count("vintage", state="WY", **last)["count"].to_list() == [100, 101]


@pytest.mark.parametrize(("states", "expected"), [("MT", [None, 200, 201]), ("WY,VT", [None, None, 112])])
def test_a_month_that_lacks_the_place_is_null(states, expected):
    with pytest.warns(bmfkit.BmfWarning, match="Some counts are null.*2025-12"):
        trend = bmfkit.count("vintage", state=states)
    assert trend["count"].to_list() == expected
    assert trend["is_covered"].to_list() == [count is not None for count in expected]


def test_with_no_place_every_month_is_counted_in_the_same_states():
    with pytest.warns(bmfkit.BmfWarning, match="2025-12"), pytest.warns(bmfkit.BmfWarning, match="leaves out VT"):
        assert bmfkit.count("vintage")["count"].to_list() == [None, 301, 303]


def test_each_state_is_compared_only_with_itself():
    with pytest.warns(bmfkit.BmfWarning, match="Some counts are null"):
        trend = bmfkit.count(["state", "vintage"])
    assert trend.select("state", "vintage", "count").rows() == [
        (state, month, MONTHS[month].get(state)) for state in ("MT", "WY", "VT") for month in MONTHS
    ]


def test_age_is_as_of_each_release_and_an_empty_group_is_zero():
    trend = bmfkit.count(["age", "vintage"], state="WY", ein="07-0000001")
    assert trend["age"].to_list() == ["Under 5 years"] * 3 + ["5 to 9 years"] * 3
    assert trend["count"].to_list() == [1, 0, 0, 0, 1, 1]
    in_sql = bmfkit.sql("select age from bmf_all where ein = '07-0000001' order by vintage")
    assert in_sql["age"].to_list() == ["Under 5 years", "5 to 9 years", "5 to 9 years"]
