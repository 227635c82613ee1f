"""Gates that any dataset can use on one vintage alone."""

import polars as pl
import pytest
from factory import as_legacy, edit, organizations, several_states

import bmfkit
from bmfkit.pipeline import stages

pytestmark = pytest.mark.slow

STATE = organizations(1200)


def gates_with(report, status):
    return {check.name for check in report.with_status(status)}


def test_known_quirks_of_the_irs_data_fail_no_gate():
    quirks = edit(
        STATE, range(600), NTEE_CD="B71Z", RULING="000000", ACCT_PD="00", STREET="LOCAL", ICO="% NONE", AFFILIATION="0"
    )
    report = bmfkit.validate(quirks)
    assert report.passed
    assert "new_codes" not in gates_with(report, "warned")
    assert {"table": "affiliation_code", "code": "0", "rows": 600, "known_undefined": True} in report.post_validation[
        "unknown_codes"
    ]


def test_a_column_that_is_lost_in_one_state_fails():
    frame = edit(several_states(["WY", "MT"], 1000), pl.col("STATE") == "MT", RULING="x")
    (check,) = bmfkit.validate(frame, tolerances={"unparsed_values": 0.9}).with_status("failed")
    assert "every value in MT" in check.seen


def test_legacy_files_may_lack_columns_and_have_their_known_junk(build):
    junk = as_legacy(STATE).with_columns(TAXPER=pl.lit("2 01"))
    assert build(junk, "2017-09").report.passed
    with pytest.raises(bmfkit.GateError, match="TAX_PERIOD"):
        build(junk, "2016-08")


def test_a_stage_that_loses_a_row_is_caught(build, monkeypatch):
    add_columns = stages.add_columns
    monkeypatch.setattr(stages, "add_columns", lambda *given, **options: add_columns(*given, **options).head(39))
    with pytest.raises(bmfkit.GateError, match="rows_preserved failed: 39 rows in 02_identity"):
        build(strict=False)


def test_a_code_is_new_only_in_its_first_month(build):
    odd = edit(organizations(), [0], FOUNDATION="77")
    assert "new_codes" in gates_with(build(odd, "2026-03").report, "warned")
    assert "new_codes" not in gates_with(build(odd).report, "warned")
