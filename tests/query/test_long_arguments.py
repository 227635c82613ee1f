"""Arguments that hold many values."""

import pytest
from user_files import A

import bmfkit


def test_a_filter_on_several_eins_names_those_that_are_absent(sample):
    with pytest.warns(bmfkit.BmfWarning, match="1 EIN is not in 2026-04: 99-9999999"):
        assert bmfkit.load(ein=[A, "99-9999999"]).height == 1


@pytest.mark.slow
def test_long_lists_and_large_limits(sample):
    names = [
        "youth orchestra",
        *(f"fund number {number} of the many that we leave out" for number in range(10_000)),
    ]
    assert bmfkit.cohort({"exclude": {"names": names}}).equals(bmfkit.cohort({"exclude": {"names": names[:1]}}))
    assert bmfkit.search("food bank", limit=10**12).equals(bmfkit.search("food bank", limit=900))
