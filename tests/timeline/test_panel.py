"""The panel, by year and by tax return."""

import pytest
from factory import edit, several_states
from timeline_data import BASE, build_three_years, numbered_rows

import bmfkit


@pytest.mark.slow
def test_a_panel_has_each_years_last_release(build):
    build_three_years(build)
    assert numbered_rows(bmfkit.panel(), "year", "is_entry", "is_exit", "tax_year") == [
        (1, 2023, None, False, 2021),
        (1, 2024, False, False, 2023),
        (1, 2025, False, None, 2023),
        (2, 2023, None, False, 2021),
        (2, 2024, False, False, 2021),
        (2, 2025, False, None, 2021),
        (3, 2023, None, True, 2021),
        (3, 2025, True, None, 2021),
        (4, 2024, True, True, 2021),
    ]
    moved = bmfkit.panel(city="Laramie", columns="county_name")
    assert numbered_rows(moved, "vintage", "is_entry") == [(2, "2024-11", False), (2, "2025-03", False)]


@pytest.mark.slow
def test_by_tax_year_each_return_appears_once_with_its_latest_amounts(build, cli):
    build_three_years(build)
    returns = bmfkit.panel("tax_year", ein=[70000001, 70000002])
    assert numbered_rows(returns, "tax_year", "revenue_amount") == [
        (1, 2021, 1000),
        (1, 2022, 2000),
        (1, 2023, 3000),
        (2, 2021, 1001),
    ]
    assert len(cli("panel", "--by", "tax_year").stdout.splitlines()) == 1 + 7


@pytest.mark.slow
def test_a_return_keeps_amounts_that_later_vanish(build):
    build(BASE, "2023-05")
    build(edit(BASE, [0], REVENUE_AMT=None), "2024-06")
    returns = bmfkit.panel("tax_year")
    assert numbered_rows(returns, "vintage", "revenue_amount")[:2] == [(1, "2023-05", 1000), (2, "2024-06", 1000)]


@pytest.mark.slow
def test_a_tax_year_is_complete_only_if_the_vintages_of_its_state_span_its_returns(build):
    rows = several_states(["WY", "MT"], 5)
    for number, year in enumerate(range(2019, 2024)):
        rows = edit(rows, [number, number + 5], TAX_PERIOD=f"{year}12")
    build(rows[:5], "2021-06")
    build(rows[:5], "2022-03")
    build(rows[:5], "2023-05")  # 14 months later
    build(rows, "2024-04")
    build(rows, "2025-03")

    def complete_years(**arguments):
        return bmfkit.panel("tax_year", **arguments).filter(is_tax_year_incomplete=False)["tax_year"].to_list()

    assert complete_years(state="WY") == [2020, 2022, 2023]
    assert complete_years(state="MT") == [2023]
    assert complete_years(as_of="2024-12", state="WY") == [2020, 2022]
    assert complete_years() == [2023, 2023]  # a total of the earlier years would lack Montana


@pytest.mark.slow
def test_as_of_ends_the_panel_at_that_date(build, cli):
    build_three_years(build)
    assert set(bmfkit.panel(as_of="2024-06")["vintage"]) == {"2023-05", "2024-02"}
    assert "2024-11" not in cli("panel", "--as-of", "2024-06").stdout


def test_an_unknown_kind_of_panel_names_the_argument():
    with pytest.raises(bmfkit.UsageError, match=r"by= 'month'.* year, tax_year"):
        bmfkit.panel("month")


@pytest.mark.slow
def test_the_command_reports_that_output_overrides_format(sample, cli):
    assert "--format has no effect" in cli("panel", "--format", "json", "--output", "panel.csv").stderr
