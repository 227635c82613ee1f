import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from factory import organizations, write

import bmfkit

pytestmark = pytest.mark.slow

OLD, NEW = organizations(30), organizations(35, first=3)
COMMAND = [sys.executable, "-m", "bmfkit", "run", "--year", "2026", "--month", "4", "--source", "eo.csv"]


def is_whole(root, *allowed):
    """The workspace has one of these tables, and every file is the one that its manifest describes."""
    table = bmfkit.load(root=root)
    assert set(bmfkit.verify(root=root)["status"]) == {"ok"}
    assert pl.read_csv(root / "data/processed/bmf_2026_04_processed.csv", infer_schema=False)["ein"].equals(
        table["ein"]
    )
    return any(table["ein_raw"].to_list() == frame["EIN"].to_list() for frame in allowed)


def litter(root):
    return [path for path in root.rglob(".*") if path.name != ".locks"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.posix
def test_a_rebuild_survives_kill_9_before_each_rename(root):
    bmfkit.run(2026, 4, write(OLD, root / "eo.csv"), "template")
    write(NEW, root / "eo.csv")
    subprocess.run(
        [sys.executable, Path(__file__).with_name("crashing.py"), "template", "eo.csv"], check=True, timeout=600
    )
    *killed, finished = sorted(root.glob("trial-*"), key=lambda path: int(path.name[6:]))
    expected = bmfkit.load(root=finished)
    assert len(killed) >= 25
    assert {bmfkit.load(root=trial).height for trial in killed} == {OLD.height, NEW.height}
    for trial in killed:
        assert is_whole(trial, OLD, NEW), trial
        bmfkit.run(2026, 4, "eo.csv", trial)
        assert bmfkit.load(root=trial).equals(expected)
        assert litter(trial) == []
    # The last two renames are of the report's page and the index, which are written after the run is logged.
    assert bmfkit.runs(killed[-3])["status"].to_list()[:2] == ["built", "killed"]


@pytest.mark.parametrize("largest_file", [2_000, 9_000, 25_000, 33_000])
@pytest.mark.posix
def test_a_full_disk_leaves_the_old_vintage(root, cli, largest_file):
    bmfkit.run(2026, 4, write(OLD, root / "eo.csv"))
    import resource  # Windows has no such module

    write(NEW, root / "eo.csv")
    failed = cli(
        *COMMAND[3:], code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file,) * 2)
    )
    assert "File too large" in failed.stderr
    assert is_whole(root, OLD)
    assert litter(root) == []
    assert bmfkit.overdue(10_000)
    bmfkit.run(2026, 4, "eo.csv")
    assert is_whole(root, NEW)


def test_two_runs_on_one_vintage_take_turns(root):
    write(NEW, root / "eo.csv")
    processes = [subprocess.Popen(COMMAND, stderr=subprocess.DEVNULL) for _ in range(3)]
    assert [process.wait(120) for process in processes] == [0, 0, 0]
    assert sorted(bmfkit.runs()["status"]) == ["built", "unchanged", "unchanged"]
    assert is_whole(root, NEW)
