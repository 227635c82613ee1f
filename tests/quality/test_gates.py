import json

import polars as pl
import pytest
from factory import as_bytes, as_legacy, edit, organizations, several_states, write

import bmfkit
from bmfkit.workspace.scope import states

STATE = organizations(1200)
NATION = several_states(states(), 5)
everywhere = pl.lit(True)


def names(report, status):
    return {check.name for check in report.with_status(status)}


FAULTS = {
    "has_rows": STATE.clear(),
    "required_fields": STATE.drop("RULING"),
    "malformed_lines": as_bytes(STATE) + b"1,2,3\r\n",
    "readable_source": as_bytes(STATE)[:-50],
    "unusable_eins": edit(STATE, [7], EIN="5.3E+08"),
    "unparsed_values": edit(STATE, range(13), RULING="Mar-95"),
    "blank_fields": edit(STATE, everywhere, NTEE_CD=None),
}


@pytest.mark.parametrize("gate", FAULTS)
def test_a_fault_stops_the_run_and_leaves_a_report(build, root, gate):
    with pytest.raises((bmfkit.GateError, bmfkit.DataError)):
        build(FAULTS[gate])
    report = json.loads((root / "data/quality/bmf_2026_04_quality_report.json").read_text())
    assert [check["name"] for check in report["checks"] if check["status"] == "failed"] == [gate]
    assert not list(root.glob("data/processed/*"))
    assert names(bmfkit.validate("in/2026-04"), "failed") >= {gate}


@pytest.mark.parametrize("gate", ["has_rows", "readable_source"])
def test_no_strict_cannot_pass_an_empty_or_cut_file(build, gate):
    with pytest.raises(bmfkit.BmfError, match=r"no rows|cut short"):
        build(FAULTS[gate], strict=False)


def test_known_quirks_trip_nothing():
    quirks = edit(
        STATE, range(600), NTEE_CD="B71Z", RULING="000000", ACCT_PD="00", STREET="LOCAL", ICO="% NONE", AFFILIATION="0"
    )
    report = bmfkit.validate(quirks)
    assert report.passed
    assert "new_codes" not in names(report, "warned")
    assert {"table": "affiliation_code", "code": "0", "rows": 600, "known_undefined": True} in report.post_validation[
        "unknown_codes"
    ]


def test_a_column_that_is_lost_in_one_state_fails():
    frame = edit(several_states(["WY", "MT"], 1000), pl.col("STATE") == "MT", RULING="x")
    (check,) = bmfkit.validate(frame, tolerances={"unparsed_values": 0.9}).with_status("failed")
    assert "all in MT" in check.seen


def test_a_blank_state_column_fails():
    assert "blank_fields" in names(bmfkit.validate(edit(STATE, everywhere, STATE=None)), "failed")


def test_legacy_files_may_lack_columns_and_have_their_known_junk(build):
    junk = as_legacy(STATE).with_columns(TAXPER=pl.lit("2 01"))
    assert build(junk, "2017-09").report.passed
    with pytest.raises(bmfkit.GateError, match="TAX_PERIOD"):
        build(junk, "2016-08")


def test_the_irs_four_files_must_be_the_whole_nation(root):
    without_pr = NATION.filter(pl.col("STATE") != "PR")
    for number, part in enumerate(without_pr.iter_slices(65), 1):
        write(part, root / f"in/eo{number}.csv")
    with pytest.raises(bmfkit.GateError, match=r"(?s)nearly: PR.*255 rows; expected at least 1,700,000"):
        bmfkit.run(2023, 8, "in")


def test_nearly_every_state_in_bulk_is_held_to_the_row_floor():
    assert names(bmfkit.validate(several_states(states(), 1000)), "failed") == {"national_row_floor"}


def test_shrinking_fails_unless_the_gap_is_long(build):
    twelve = states()[:12]
    build(several_states(twelve, 100), "2025-09")
    with pytest.raises(bmfkit.GateError, match=r"nation_shrinks.*1,128 rows against 1,200 in 2025-09"):
        build(several_states(twelve, 94), "2026-03")
    assert "nation_shrinks" in names(build(several_states(twelve, 94), "2026-04").report, "warned")


def test_a_state_is_compared_with_the_last_vintage_that_covers_it(build):
    build(STATE, "2026-02")
    build(organizations(10, "MT"), "2026-03")
    assert build(STATE[140:], "2026-04").report.passed  # one state can honestly lose 11%
    with pytest.raises(bmfkit.GateError, match="WY lost 25% since 2026-04"):
        build(STATE[400:], "2026-05")
    assert "state_shrinks" in names(build(as_legacy(STATE[:800]), "2026-06").report, "warned")


def test_a_file_cut_at_a_lines_end_fails_though_it_loses_little(build):
    build(STATE, "2026-03")
    with pytest.raises(bmfkit.GateError, match="WY lost 2% since 2026-03, with all its highest EINs"):
        build(STATE[:-24])
    assert build(STATE[:-3]).report.passed


def test_losing_half_the_states_warns_and_with_an_empty_file_fails(build, root):
    build(several_states(["VT", "WY"], 50), "2026-03")
    write(organizations(50, "WY", 10_001), root / "2026-04/eo_wy.csv")
    empty = write(STATE.clear(), root / "2026-04/eo_vt.csv")
    with pytest.raises(bmfkit.GateError, match="lost_states failed: 2026-03 has VT"):
        bmfkit.run(source=root / "2026-04")
    empty.unlink()
    assert "lost_states" in names(bmfkit.run(source=root / "2026-04").report, "warned")


def test_what_only_warns(build):
    build(STATE, "2026-02")
    assert "repeated_release" in names(build(STATE, "2026-03").report, "warned")
    odd = edit(STATE, [0], FOUNDATION="77", ASSET_CD="9", ASSET_AMT="-5", ZIP="02138-0000")
    report = build(edit(odd, range(500), TAX_PERIOD=None)).report
    assert names(report, "warned") == {
        "new_codes",
        "band_mismatch",
        "zip_state_mismatch",
        "negative_assets",
        "completeness_shift",
    }


def test_accepting_passes_one_gate_and_is_recorded(build):
    two_faults = edit(FAULTS["unusable_eins"], range(13), RULING="Mar-95")
    with pytest.raises(bmfkit.GateError, match="unparsed_values failed"):
        build(two_faults, accept="unusable_eins")
    result = build(two_faults, accept="unusable_eins", tolerances={"unparsed_values": 0.02})
    assert json.loads(result.paths["manifest_json"].read_text())["accepted"] == ["unusable_eins"]
    assert build(two_faults, tolerances={"unparsed_values": 0.02}).status == "unchanged"
    with pytest.raises(bmfkit.UsageError, match="Did you mean unusable_eins"):
        build(accept="unusable_ein")


def test_gates_run_on_reused_checkpoints(build):
    assert build(FAULTS["unparsed_values"], strict=False).report.verdict == "failed"
    with pytest.raises(bmfkit.GateError):
        build(FAULTS["unparsed_values"])


def test_a_failed_reissue_leaves_the_good_month_and_its_report(build, root):
    good = build(STATE)
    before = {
        path: path.read_bytes() for name, path in good.paths.items() if not name[0].isdigit() and "html" not in name
    }
    with pytest.raises(bmfkit.GateError, match="untouched"):
        build(FAULTS["blank_fields"])
    assert before == {path: path.read_bytes() for path in before}
    assert "bmf_2026_04_quality_report_failed.html" in good.paths["quality_report_html"].read_text()
    assert (root / "docs/quality-reports/bmf_2026_04_quality_report_failed.html").exists()


def test_a_stage_that_loses_a_row_is_caught(build, monkeypatch):
    from bmfkit.pipeline import stages

    add_columns = stages.add_columns
    monkeypatch.setattr(stages, "add_columns", lambda *given, **options: add_columns(*given, **options).head(39))
    with pytest.raises(bmfkit.GateError, match="rows_preserved failed: 39 rows in 02_identity"):
        build(strict=False)


@pytest.mark.parametrize(
    "name",
    [
        "processed/bmf_2026_04_processed.csv",
        "processed/bmf_2026_04_processed.parquet",
        "intermediate/bmf_2026_04_intermediate.parquet",
    ],
)
def test_validate_takes_any_output(sample, name):
    report = bmfkit.validate(sample / "data" / name)
    assert (report.passed, report.rows, report.post_validation["columns"]["ein"]["distinct"]) == (True, 900, 900)


def test_validate_names_a_missing_derived_column(sample):
    assert "org_kind" in bmfkit.validate(bmfkit.load().drop("org_kind")).with_status("failed")[0].seen


def test_a_loss_is_banded_by_its_size():
    loss = edit(edit(organizations(2), [0, 1], INCOME_AMT="-30000", INCOME_CD="3"), [1], INCOME_CD="1")
    (check,) = (check for check in bmfkit.validate(loss).checks if check.name == "band_mismatch")
    assert [row["EIN"] for row in check.examples] == ["070000002"]


def test_a_code_is_new_only_in_its_first_month(build):
    odd = edit(organizations(), [0], FOUNDATION="77")
    assert "new_codes" in names(build(odd, "2026-03").report, "warned")
    assert "new_codes" not in names(build(odd).report, "warned")


@pytest.mark.parametrize("emptied", [everywhere, pl.col("STATE") == "MT"])
def test_losing_most_of_a_columns_values_fails(build, emptied):
    whole = several_states(["WY", "MT", "ID"], 1000)
    build(whole, "2026-03")
    with pytest.raises(bmfkit.GateError, match="column_shrinks failed: ASSET_AMT went from"):
        build(edit(whole, emptied & (pl.row_index() % 5 > 0), ASSET_AMT=None))


@pytest.mark.parametrize("vintage", ["1995-08", "1996-06"])
def test_the_two_digit_years_of_old_rulings_are_read(build, vintage):
    build(as_legacy(edit(edit(organizations(3), range(3), RULING="9412"), [1], RULING="312")), vintage)
    assert bmfkit.load()["ruling_date"].cast(pl.String).to_list() == ["1994-12-01", "1903-12-01", "1994-12-01"]
