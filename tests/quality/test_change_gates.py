"""Gates that compare a vintage with other builds."""

import polars as pl
import pytest
from factory import as_legacy, edit, organizations, several_states, write

import bmfkit
from bmfkit.workspace.scope import states

STATE = organizations(1200)
EVERY_ROW = pl.lit(True)


def gates_with(report, status):
    return {check.name for check in report.with_status(status)}


@pytest.mark.slow
def test_many_states_shrinking_fails_however_long_the_gap(build):
    twelve = states()[:12]
    build(several_states(twelve, 100), "2025-09")
    with pytest.raises(bmfkit.GateError, match=r"nation_shrinks.*1,128 rows, compared with 1,200 in 2025-09"):
        build(several_states(twelve, 94), "2026-03")
    with pytest.raises(bmfkit.GateError, match="nation_shrinks"):
        build(several_states(twelve, 94), "2026-04")


@pytest.mark.slow
def test_one_state_may_shrink_across_a_long_gap(build):
    build(STATE, "2025-09")
    assert "state_shrinks" in gates_with(build(STATE[400:], "2026-04").report, "warned")


@pytest.mark.slow
def test_a_state_is_compared_with_the_last_vintage_that_covers_it(build):
    build(STATE, "2026-02")
    build(organizations(10, "MT"), "2026-03")
    assert build(STATE[140:], "2026-04").report.passed  # one state can really lose 11%
    with pytest.raises(bmfkit.GateError, match="WY lost 25% of its rows since 2026-04"):
        build(STATE[400:], "2026-05")
    assert "state_shrinks" in gates_with(build(as_legacy(STATE[:800]), "2026-06").report, "warned")


@pytest.mark.slow
def test_a_file_cut_between_lines_fails_even_if_it_loses_few_rows(build):
    build(STATE, "2026-03")
    with pytest.raises(bmfkit.GateError, match="WY lost 2% of its rows since 2026-03, including all its highest EINs"):
        build(STATE[:-24])
    assert build(STATE[:-3]).report.passed


@pytest.mark.slow
def test_losing_half_the_states_warns_but_fails_if_a_file_is_empty(build, root):
    build(several_states(["VT", "WY"], 50), "2026-03")
    write(organizations(50, "WY", 10_001), root / "2026-04/eo_wy.csv")
    empty = write(STATE.clear(), root / "2026-04/eo_vt.csv")
    with pytest.raises(bmfkit.GateError, match="lost_states failed: States in 2026-03 that are now missing: VT"):
        bmfkit.run(source=root / "2026-04")
    empty.unlink()
    assert "lost_states" in gates_with(bmfkit.run(source=root / "2026-04").report, "warned")


@pytest.mark.slow
def test_a_repeated_release_and_unusual_values_only_warn(build):
    build(STATE, "2026-02")
    assert "repeated_release" in gates_with(build(STATE, "2026-03").report, "warned")
    odd = edit(STATE, [0], FOUNDATION="77", ASSET_CD="9", ASSET_AMT="-5", ZIP="02138-0000")
    report = build(edit(odd, range(500), TAX_PERIOD=None)).report
    assert gates_with(report, "warned") == {
        "new_codes",
        "band_mismatch",
        "zip_state_mismatch",
        "negative_assets",
        "completeness_shift",
    }


@pytest.mark.slow
@pytest.mark.parametrize("emptied", [EVERY_ROW, pl.col("STATE") == "MT"])
def test_losing_most_of_a_columns_values_fails(build, emptied):
    whole = several_states(["WY", "MT", "ID"], 1000)
    build(whole, "2026-03")
    with pytest.raises(bmfkit.GateError, match="column_shrinks failed: ASSET_AMT went from"):
        build(edit(whole, emptied & (pl.row_index() % 5 > 0), ASSET_AMT=None))
