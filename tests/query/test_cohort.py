"""Building a study list from a spec."""

import polars as pl
import pytest
from factory import edit, organizations
from polars.testing import assert_frame_equal

import bmfkit


@pytest.mark.filterwarnings("ignore:Excluded:bmfkit.BmfWarning")
def test_a_cohort_accounts_for_every_row(sample):
    spec = {
        "require": ["revenue"],
        "one_per": "parent",
        "area": {"state": "WA"},
        "filters": {"subsector": ["ART", "EDU"]},
        "exclude": {"names": ["Youth Orchestra, Inc."], "eins": [70000002]},
    }
    rows = bmfkit.cohort(spec, output="arts.csv")
    steps = pl.read_csv("arts_steps.csv")
    assert_frame_equal(steps, bmfkit.cohort_steps(spec))
    assert steps["removed"].sum() == 900 - rows.height
    assert steps["left"][-1] == pl.read_csv("arts.csv").height
    assert not rows["org_name_join"].str.contains("ORCHESTRA").any()
    assert bmfkit.cohort({"one_per": "parent", "filters": {"group": 928}})["ein"].to_list() == ["07-0000001"]
    with pytest.raises(bmfkit.DataError, match="fewer than its min_rows"):
        bmfkit.cohort(spec | {"min_rows": 900})
    with pytest.raises(bmfkit.UsageError, match="Did you mean state"):
        bmfkit.cohort({"area": {"stat": "WA"}})


@pytest.mark.slow
def test_one_per_address_keeps_the_largest_and_every_row_without_an_address(build):
    frame = edit(organizations(5), range(3), STREET="1 ELM STREET", CITY="X", REVENUE_AMT="5")
    frame = edit(frame, [3, 4], STREET="LOCAL", CITY="X")
    build(edit(frame, [1], STREET="1 ELM ST", REVENUE_AMT="9"))
    assert bmfkit.cohort({"one_per": "address"})["ein"].str.tail(1).to_list() == ["2", "4", "5"]
