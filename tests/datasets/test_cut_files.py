"""A file that is cut between two lines fails, with or without an earlier month to compare it with."""

import gzip
from dataclasses import replace

import polars as pl
import pytest
from factory import organizations, write

import bmfkit
from bmfkit.datasets.registry import DATASETS
from bmfkit.quality.content_gates import truncated_files
from bmfkit.quality.gate import gate_input_of
from bmfkit.workspace import catalog
from bmfkit.workspace.paths import Workspace

pytestmark = pytest.mark.slow


def spread_eins(count):
    """Return EINs that run from the prefix 01 to 99, as in the IRS's files."""
    return [f"{10_000_001 + number * (985_000_000 // count):09}" for number in range(count)]


def state(count=2000, code="WY"):
    return organizations(count, code).with_columns(EIN=pl.Series(spread_eins(count)))


def build_list(root, dataset, eins, month="2026-04", **options):
    rest = {
        "pub78": "Made-Up Fund|Casper|WY|United States|PC",
        "revocations": "GONE FUND||1 ELM ST|CASPER|WY|82601|US|03|15-NOV-2025|09-MAR-2026|",
    }
    source = write("".join(f"{ein}|{rest[dataset]}\r\n" for ein in eins).encode(), root / dataset / f"{month}.txt")
    return bmfkit.run(source=source, dataset=dataset, accept="row_floor", **options)


def test_one_cut_file_among_whole_ones_fails(root):
    write(state(), root / "2026-04/eo_wy.csv")
    write(state(code="MT").head(1700), root / "2026-04/eo_mt.csv")
    with pytest.raises(bmfkit.GateError, match=r"truncated_files failed: eo_mt\.csv stops at EIN 84-6757501; expected"):
        bmfkit.run(source=root / "2026-04")


@pytest.mark.parametrize("dataset", ["pub78", "revocations"])
def test_a_cut_list_fails_in_an_empty_workspace(root, dataset):
    with pytest.raises(bmfkit.GateError, match="truncated_files failed"):
        build_list(root, dataset, spread_eins(5000)[:4750])
    assert build_list(root, dataset, spread_eins(5000)).report.passed


@pytest.mark.parametrize(
    "files",
    [
        [state().head(900)],
        [organizations(2000)],
        [state().head(1500).reverse()],
        [state().head(1200), state().tail(800)],
        [state().tail(300), state()],
    ],
    ids=["small", "made up", "in another order", "split in two", "overlapping"],
)
def test_files_that_are_not_cut_pass(root, files):
    assert bmfkit.validate([write(frame, root / f"{number}.csv") for number, frame in enumerate(files)]).passed


def test_a_stored_month_fails_when_its_rebuild_meets_a_gate_that_is_new(build, monkeypatch):
    with monkeypatch.context() as older_release:
        gates = [gate for gate in DATASETS["bmf"].gates if gate is not truncated_files]
        older_release.setitem(DATASETS, "bmf", replace(DATASETS["bmf"], gates=gates))
        build(state().head(1500))
    with pytest.raises(bmfkit.GateError, match="stays in the workspace, but queries skip it"):
        build(state().head(1500), force=True)
    assert bmfkit.vintages()["verdict", "rows"].rows() == [("failed", 1500)]
    build(state().head(1500), force=True, accept="truncated_files")
    assert bmfkit.vintages()["verdict"].item() == "passed"


def test_a_report_without_the_measurement_is_not_judged(build):
    report = build(state().head(1500), accept="truncated_files").report
    stored = gate_input_of(catalog.manifests(Workspace.at(None))[0], report)
    reading = {key: value for key, value in stored.reading.items() if key != "sorted_files"}
    assert truncated_files.test(replace(stored, reading=reading), 0) is None


@pytest.mark.parametrize("first", [1, -100], ids=["fewer rows", "more rows"])
def test_a_cut_fails_however_old_the_previous_month_is(build, first):
    build(organizations(1200, first=201), "2024-03")
    with pytest.raises(bmfkit.GateError, match=r"state_shrinks failed: WY lost .*all its highest EINs"):
        build(organizations(1151 - first, first=200 + first))


@pytest.mark.parametrize("month", ["2026-03", "2026-12"], ids=["a reissue", "nine months later"])
def test_the_revocation_list_keeps_its_highest_eins(root, month):
    eins = [f"07{number:07}" for number in range(101, 2101)]
    build_list(root, "revocations", eins, "2026-03")
    newly_revoked = [f"07{number:07}" for number in range(1, 51)]
    with pytest.raises(bmfkit.GateError, match="lost_revocations failed: The list stops at EIN 070002088"):
        build_list(root, "revocations", newly_revoked + eins[:-12], month)
    with pytest.raises(bmfkit.GateError, match="lost_revocations failed: The list has 1,988 rows"):
        build_list(root, "revocations", eins[12:], month)
    assert build_list(root, "revocations", eins[1:], month).report.passed


def test_a_revoked_charity_is_not_good_by_a_cut_list(build, root):
    eins = spread_eins(2000)
    build(state().with_columns(SUBSECTION=pl.lit("03"), DEDUCTIBILITY=pl.lit("1")))
    build_list(root, "pub78", eins)
    build_list(root, "revocations", eins[:1700], strict=False)
    with pytest.warns(bmfkit.BmfWarning, match="failed its checks"):
        assert "good" not in bmfkit.check(eins[1700:], as_of="2026-04-30")["bmf_standing"]


@pytest.mark.parametrize("month", ["2014-09", "2026-04"])
def test_a_real_file_passes_only_if_it_is_whole(real, root, month):
    whole = real / f"irs/{month}/eo_wy.csv.gz"
    lines = gzip.decompress(whole.read_bytes()).splitlines(keepends=True)
    cut = write(b"".join(lines[: len(lines) * 95 // 100]), root / "cut.csv")
    assert bmfkit.validate(whole).passed
    assert [check.name for check in bmfkit.validate(cut).with_status("failed")] == ["truncated_files"]
