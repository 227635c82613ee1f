"""What a release stored must open in every later one. format_1 is a workspace as 0.1.0 wrote it: never rewrite it."""

import shutil
from pathlib import Path

from factory import organizations

import bmfkit


def test_a_format_1_workspace_opens_whole(root, build):
    shutil.copytree(Path(__file__).with_name("format_1"), root, dirs_exist_ok=True)
    assert set(bmfkit.verify()["status"]) == {"ok"}
    assert bmfkit.load()["ein"].to_list() == [f"07-000000{number}" for number in range(1, 6)]
    assert bmfkit.runs()["status"].to_list() == ["built"]
    assert build(organizations(6)).report.change["before"] == 5
    assert bmfkit.diff().added.height == 1
    assert bmfkit.run(2026, 3).rows == 5
