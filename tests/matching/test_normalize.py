"""Standardizing names and addresses."""

import polars as pl
import pytest

from bmfkit.matching.normalize import normalize_names, parse_addresses, parse_names


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("The St. Mary's Food Bank, Inc.", "SAINT MARYS FOOD BANK"),
        ("Y.M.C.A. of N.H.", "YOUNG MENS CHRISTIAN ASSN OF NEW HAMPSHIRE"),
        ("Niños & Niñas Post #012", "NINOS AND NINAS POST NO 12"),
        ("1st Church Phase II", "FIRST CHURCH PHASE 2"),
        ("Ｆｏｏｄ\u00a0 Bank\n", "FOOD BANKS"),
    ],
)
def test_two_spellings_of_a_name_normalize_the_same(one, other):
    assert normalize_names(pl.Series([one, other])).n_unique() == 1


@pytest.mark.parametrize(("typed", "meant"), [("729", "00729"), ("9195678", "00919"), ("43308160", "04330")])
def test_a_zip_code_gets_its_leading_zeros_back(typed, meant):
    assert parse_addresses(pl.DataFrame({"zip": [typed]}))["zip"].item() == meant


def test_a_name_has_a_variant_for_each_alias_and_without_its_aside():
    variants = parse_names(pl.Series(["N/A", "Elm Fund Inc. - Casper office dba Full Plates"]))
    assert set(variants.select("row", "typed", "is_alias").rows()) == {
        (1, "ELM FUND CASPER OFFICE", False),
        (1, "ELM FUND", False),
        (1, "FULL PLATE", True),
    }


@pytest.mark.parametrize(
    ("typed", "state"), [("wy", "WY"), ("N. H.", "NH"), ("Colo.", "CO"), ("Washington DC", "DC"), ("Miss", "MISS")]
)
def test_a_state_is_read_from_its_code_its_name_or_an_unambiguous_prefix(typed, state):
    assert parse_addresses(pl.DataFrame({"state": [typed]}))["state"].item() == state


@pytest.mark.parametrize(
    ("note", "is_removed"),
    [("3ie", True), ("2024 grant", True), ("501c3", True), ("Post 1999", False), ("2nd", False), ("Ward 3", False)],
)
def test_digits_in_parentheses_are_a_note_unless_they_number_a_sibling(note, is_removed):
    variants = parse_names(pl.Series([f"Elm Fund ({note})"]))
    assert ("ELM FUND" in variants["unabridged"]) == is_removed
