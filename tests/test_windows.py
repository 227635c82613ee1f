"""bmfkit under Windows's rules for open files, which `windows_rules.py` imitates."""

import sys

import polars as pl
import pytest
from windows_rules import WindowsRules

from bmfkit.core import files
from bmfkit.formats.write import write_table

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the imitation reads /proc")


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(files, "SECONDS_TO_WAIT_FOR_FILE", 0.1)
    return WindowsRules(monkeypatch)


def test_the_imitation_refuses_to_replace_an_open_file(tmp_path, windows):
    target = tmp_path / "open.txt"
    with target.open("w"), pytest.raises(PermissionError, match="open in another program"):
        files.replace_file(target, tmp_path / "other.txt")


def test_a_file_or_folder_that_is_held_for_a_moment_is_renamed_or_deleted(tmp_path, windows, monkeypatch):
    monkeypatch.setattr(files, "SECONDS_TO_WAIT_FOR_FILE", 60)
    windows.hold("*.tmp", attempts=2)
    files.write_text(tmp_path / "incoming/file.txt", "new")
    windows.hold("incoming", attempts=2)
    folder = files.replace_file(tmp_path / "incoming", tmp_path / "stored")
    assert (folder / "file.txt").read_text() == "new"
    windows.hold("file.txt", attempts=2)
    files.delete_file(folder / "file.txt")
    assert list(folder.iterdir()) == []
    assert len(windows.refused) == 6


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_an_output_that_is_open_in_excel_is_saved_under_another_name(tmp_path, windows, suffix):
    folder = tmp_path / "outputs"
    target, earlier, kept = (folder / f"{stem}{suffix}" for stem in ("grants", "grants (2)", "grants (3)"))
    files.write_text(target, "open")
    files.write_text(earlier, "earlier")
    windows.hold(target.name)
    with pytest.raises(PermissionError) as caught:
        write_table(pl.DataFrame({"name": ["Food Bank"]}), target)
    assert f"Cannot replace {target}: it is open in another program" in str(caught.value)
    assert f"saved as {kept}" in str(caught.value)
    assert target.read_text() == "open"
    assert earlier.read_text() == "earlier"
    assert set(folder.iterdir()) == {target, earlier, kept}
    read = pl.read_csv if suffix == ".csv" else lambda path: pl.read_excel(path, engine="openpyxl")
    assert read(kept)["name"].to_list() == ["Food Bank"]
