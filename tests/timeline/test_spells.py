"""The unbroken periods in which each organization was listed."""

import polars as pl
import pytest
from factory import as_mirror, edit, organizations, several_states
from timeline_data import BASE, build_three_years, numbered_rows, only

import bmfkit

pytestmark = pytest.mark.slow
PERIOD = ["first_vintage", "last_vintage", "exit_vintage"]


def test_an_absence_ends_a_spell_and_a_missing_month_does_not(build):
    build_three_years(build)
    assert numbered_rows(bmfkit.spells(), *PERIOD, "months", "is_start_observed", "prior_vintage", "entry") == [
        (1, "2023-05", "2025-03", None, 22, False, None, None),
        (2, "2023-05", "2025-03", None, 22, False, None, None),
        (3, "2023-05", "2023-05", "2024-02", 9, False, None, None),
        (3, "2025-03", "2025-03", None, 0, True, "2024-11", "returned"),
        (4, "2024-11", "2024-11", "2025-03", 4, True, "2024-02", "returned_or_moved_in"),
        (5, "2024-02", "2024-02", "2024-11", 9, True, "2023-05", "returned_or_moved_in"),
    ]


def test_turning_up_in_another_state_does_not_erase_a_past_exit(build):
    wyoming = organizations(40)
    build(wyoming, "2025-06")
    build(wyoming.slice(1), "2025-12")
    before = bmfkit.spells(ein=70000001)
    build(pl.concat([edit(wyoming, [0], STATE="MT"), organizations(40, "MT", 1000)]), "2026-04")
    after = bmfkit.spells(ein=70000001)
    assert after.head(1).equals(before)
    assert after.select(*PERIOD, "is_start_observed").rows() == [
        ("2025-06", "2025-06", "2025-12", False),
        ("2026-04", "2026-04", None, False),
    ]
    assert bmfkit.unified(ein=70000001)["gap_count"].item() == 0


def test_a_vintage_of_other_states_neither_starts_nor_ends_a_spell(build):
    build(organizations(2), "2026-01")
    build(several_states(["WY", "MT"], 2), "2026-02")
    build(organizations(2), "2026-03")
    build(several_states(["WY", "MT"], 3), "2026-04")
    assert bmfkit.spells(state="MT").select(*PERIOD, "prior_vintage").rows() == [
        ("2026-02", "2026-04", None, None),
        ("2026-02", "2026-04", None, None),
        ("2026-04", "2026-04", None, "2026-02"),
    ]


def test_two_vintages_of_one_release_are_one_observation(build):
    build(only(1, 2, 3), "2025-08")
    build(only(1, 2), "2025-09")
    build(as_mirror(only(1, 3)), "2025-10")  # NCCS's copy of the September release
    assert bmfkit.spells().select(PERIOD).rows() == [
        ("2025-08", "2025-10", None),
        ("2025-08", "2025-09", None),
        ("2025-08", "2025-10", None),
    ]


def test_filters_and_columns_use_the_first_record(build):
    build_three_years(build)
    assert numbered_rows(bmfkit.spells(ein=[70000001, 70000003], columns="revenue"), "first_vintage", "revenue") == [
        (1, "2023-05", 1000),
        (3, "2023-05", 1000),
        (3, "2025-03", 1000),
    ]
    assert bmfkit.spells(city="Casper").height == 6


def test_as_of_leaves_out_later_vintages(build, cli):
    build_three_years(build)
    assert bmfkit.spells(as_of="2024-06")["last_vintage"].max() == "2024-02"
    printed = pl.read_csv(cli("spells", "--as-of", "2024-06").stdout.encode())
    assert printed.equals(bmfkit.spells(as_of="2024-06"))
    with pytest.raises(bmfkit.NotFoundError, match="The earliest, 2023-05"):
        bmfkit.spells(as_of="2020-01")


def test_a_new_chapter_is_new_despite_its_groups_old_ruling(build):
    build(only(1), "2026-03")
    build(edit(only(1, 2, 3, of=BASE), [1], AFFILIATION="9", GROUP="0928", RULING="194012"))
    expected = [(2, "newly_recognized"), (3, "returned_or_moved_in")]
    assert numbered_rows(bmfkit.spells().filter("is_start_observed"), "entry") == expected
    assert numbered_rows(bmfkit.diff().added, "entry") == expected
    assert bmfkit.history(70000002).select("event", "kind").row(0) == ("first_seen", "newly_recognized")
