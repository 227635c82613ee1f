"""The yearly accounts of entries and exits."""

import json

import polars as pl
import pytest
from factory import edit, organizations, several_states
from timeline_data import BASE, build_three_years, only

import bmfkit

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Not every vintage covers the nation")]


def test_each_year_compares_two_named_vintages(build):
    build_three_years(build)
    years = bmfkit.births_and_exits()
    assert years.select("year", "start_vintage", "end_vintage", "months").rows() == [
        (2023, "2023-05", "2023-05", 0),
        (2024, "2023-05", "2024-11", 18),
        (2025, "2024-11", "2025-03", 4),
    ]
    assert years.select("start", "births", "returns", "exits", "net", "end").rows() == [
        (3, 0, 0, 0, 0, 3),
        (3, 1, 0, 1, 0, 3),
        (3, 0, 1, 1, 0, 3),
    ]


def test_filters_and_groups_use_the_record_of_the_time(build):
    build_three_years(build)
    flows = ["start", "births", "moved_in", "exits", "moved_out", "end"]
    by_city = bmfkit.births_and_exits("city").filter(pl.col("year") < 2025)
    assert by_city.select("year", "city", *flows).rows() == [
        (2023, "CASPER", 3, 0, 0, 0, 0, 3),
        (2024, "CASPER", 3, 1, 0, 1, 1, 2),
        (2024, "LARAMIE", 0, 0, 1, 0, 0, 1),
    ]
    assert bmfkit.births_and_exits(city="Laramie").select(flows).rows()[:2] == [(0, 0, 0, 0, 0, 0), (0, 0, 1, 0, 0, 1)]


def test_a_change_of_coverage_is_neither_births_nor_exits(build):
    build(organizations(4), "2023-05")
    build(several_states(["WY", "MT"], 5), "2024-05")
    build(organizations(3), "2025-05")
    years = bmfkit.births_and_exits()
    assert years.select("births", "exits", "coverage_change", "end").rows() == [
        (0, 0, 0, 4),
        (1, 0, 5, 10),
        (0, 2, -5, 3),
    ]
    assert bmfkit.births_and_exits(state="MT").select("year", "start", "net").rows() == [(2024, 5, 0)]


def test_age_and_size_are_those_of_each_vintage(build):
    young = edit(only(1, 2), [0], RULING="202001", INCOME_AMT="10")
    build(young, "2024-06")
    build(edit(young, [0], INCOME_AMT="90000000"), "2025-06")
    then, now = (bmfkit.load(month, ein=70000001, columns="age,size") for month in ("2024-06", "2025-06"))
    for name in ("age", "size"):
        old, new = then[name].item(), now[name].item()
        year = bmfkit.births_and_exits(name, ein=70000001).filter(year=2025)
        assert year.select(name, "moved_out", "moved_in").rows() == [(old, 1, 0), (new, 0, 1)]
        assert bmfkit.births_and_exits(ein=70000001, **{name: new})["end"].to_list() == [0, 1]
        assert bmfkit.spells(ein=70000001, columns=name)[name].to_list() == [old]
        assert bmfkit.panel(ein=70000001, columns=name)[name].to_list() == [old, new]
        assert bmfkit.unified(ein=70000001, columns=name)[name].to_list() == [new]
        counts = bmfkit.diff(ein=70000001, by=name, columns=name).counts
        assert counts.select(name, "changed", "net").rows() == [(old, 0, -1), (new, 1, 1)]


def test_a_repeated_ein_counts_once(build):
    build(only(1, 2), "2025-05")
    build(pl.concat([only(1, 2, 3), edit(only(3), [0], NAME="AGAIN")]), strict=False, accept="duplicate_eins")
    assert bmfkit.births_and_exits().select("births", "end").row(-1) == (1, 3)


def test_the_commands_take_as_of(build, cli):
    build_three_years(build)
    for command in ("births-and-exits", "unify"):
        printed = json.loads(cli(command, "--as-of", "2024-06", "--format", "json").stdout)
        assert [row["end_vintage"] for row in printed] == ["2023-05", "2024-02"]


def test_the_command_applies_verbatim_to_the_counts_that_it_prints(build, cli):
    build(edit(BASE, range(8), NAME="=SUM(A1)"))
    command = ["unify", "--by", "org_name_raw", "--format", "csv"]
    assert "2026,'=SUM(A1)," in cli(*command).stdout
    assert "2026,=SUM(A1)," in cli(*command, "--verbatim").stdout


def test_a_year_whose_ends_cover_different_states_is_warned_of(build):
    build(organizations(20), "2025-12")
    build(several_states(["WY", "MT"], 20), "2026-04")
    with pytest.warns(bmfkit.BmfWarning) as caught:
        bmfkit.births_and_exits("state")
        bmfkit.births_and_exits(state="WY")
    assert sum("In 2026, the start and the end cover different states" in str(each.message) for each in caught) == 1
    with pytest.raises(bmfkit.UsageError, match="already by year"):
        bmfkit.births_and_exits("vintage")


def test_a_city_without_its_state_skips_the_years_that_do_not_cover_it(build):
    helena = edit(organizations(20, "MT", 1000), range(20), CITY="HELENA")
    build(pl.concat([organizations(20), helena.head(18)]), "2024-03")
    build(organizations(20), "2025-12")
    build(pl.concat([organizations(20), helena]), "2026-04")
    years = bmfkit.births_and_exits(city="Helena")
    assert years.equals(bmfkit.births_and_exits(city="Helena, MT"))
    assert years["year", "births", "end"].rows() == [(2024, 0, 18), (2026, 2, 20)]
    assert bmfkit.panel(city="Helena")["is_entry"].sum() == 2
