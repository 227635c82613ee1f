"""The BMF's own gates."""

import polars as pl
import pytest
from factory import edit, organizations, several_states, write

import bmfkit
from bmfkit.workspace.scope import states

STATE = organizations(1200)
NATION = several_states(states(), 5)
EVERY_ROW = pl.lit(True)


def gates_with(report, status):
    return {check.name for check in report.with_status(status)}


def test_a_blank_state_column_fails():
    assert "blank_fields" in gates_with(bmfkit.validate(edit(STATE, EVERY_ROW, STATE=None)), "failed")


def test_the_four_national_files_must_cover_every_state(root):
    without_pr = NATION.filter(pl.col("STATE") != "PR")
    for number, part in enumerate(without_pr.iter_slices(65), 1):
        write(part, root / f"in/eo{number}.csv")
    with pytest.raises(bmfkit.GateError, match=r"(?s)few or no rows: PR.*255 rows; expected at least 1,700,000"):
        bmfkit.run(2023, 8, "in")


@pytest.mark.slow
def test_a_source_with_nearly_every_state_must_reach_the_row_floor():
    assert gates_with(bmfkit.validate(several_states(states(), 1000)), "failed") == {"national_row_floor"}


def test_a_negative_income_is_banded_by_its_absolute_value():
    loss = edit(edit(organizations(2), [0, 1], INCOME_AMT="-30000", INCOME_CD="3"), [1], INCOME_CD="1")
    (check,) = (check for check in bmfkit.validate(loss).checks if check.name == "band_mismatch")
    assert [row["EIN"] for row in check.examples] == ["070000002"]
