"""What a failed gate does to a run, and how a user passes it."""

import json

import polars as pl
import pytest
from factory import as_bytes, edit, organizations

import bmfkit

pytestmark = pytest.mark.slow

STATE = organizations(1200)
EVERY_ROW = pl.lit(True)
FAULTS = {
    "has_rows": STATE.clear(),
    "required_fields": STATE.drop("RULING"),
    "malformed_lines": as_bytes(STATE) + b"1,2,3\r\n",
    "readable_source": as_bytes(STATE)[:-50],
    "unusable_eins": edit(STATE, [7], EIN="5.3E+08"),
    "unparsed_values": edit(STATE, range(13), RULING="Mar-95"),
    "blank_fields": edit(STATE, EVERY_ROW, NTEE_CD=None),
}


def gates_with(report, status):
    return {check.name for check in report.with_status(status)}


@pytest.mark.parametrize("gate", FAULTS)
def test_a_fault_stops_the_run_and_leaves_a_report(build, root, gate):
    with pytest.raises((bmfkit.GateError, bmfkit.DataError)):
        build(FAULTS[gate])
    report = json.loads((root / "data/quality/bmf_2026_04_quality_report.json").read_text())
    assert [check["name"] for check in report["checks"] if check["status"] == "failed"] == [gate]
    assert not list(root.glob("data/processed/*"))
    assert gates_with(bmfkit.validate("in/2026-04"), "failed") >= {gate}


@pytest.mark.parametrize("gate", ["has_rows", "readable_source"])
def test_no_strict_cannot_pass_an_empty_or_cut_file(build, gate):
    with pytest.raises(bmfkit.BmfError, match=r"no rows|cut short"):
        build(FAULTS[gate], strict=False)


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
