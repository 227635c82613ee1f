"""bmfkit under Windows's rules for open files, which `windows_rules.py` imitates."""

import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import polars as pl
import pytest
from factory import organizations
from windows_rules import WindowsRules

import bmfkit
from bmfkit import lookups
from bmfkit.core import files, parquet
from bmfkit.formats.write import write_table

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the imitation reads /proc")


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(files, "SECONDS_TO_WAIT_FOR_FILE", 0.1)
    monkeypatch.setattr(parquet, "IS_WINDOWS", True)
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


def without_locks(paths):
    """Leave out lock files. filelock and the run log expect that Windows may refuse to delete those."""
    return [path for path in paths if path.suffix != ".lock"]


@pytest.mark.slow
def test_the_main_jobs_never_rename_or_delete_an_open_file(root, windows, build):
    sample = bmfkit.run(sample=True).root
    bmfkit.search("food", root=sample)
    (index,) = sample.glob("data/index/*")
    written_at = index.stat().st_mtime_ns
    write_table(bmfkit.load(root=sample, limit=5).select(name="org_name_display"), root / "grants.xlsx")
    for _ in range(2):
        bmfkit.check("grants.xlsx", output="checked.xlsx", root=sample)
    assert list(sample.glob("data/index/*")) == [index]
    assert index.stat().st_mtime_ns == written_at

    build(vintage="2026-03")
    for rows in (40, 41):  # a reissue replaces every file that the questions have read
        build(organizations(rows))
        assert bmfkit.unified().height == rows
        bmfkit.diff()
        bmfkit.sql("select count(*) from bmf")
        bmfkit.search("food")
    bmfkit.prune(yes=True)
    assert without_locks(windows.refused) == []
    assert list(root.rglob("*.tmp")) == []


@pytest.mark.slow
def test_a_run_outlasts_an_antivirus_program(root, windows, build, monkeypatch):
    monkeypatch.setattr(files, "SECONDS_TO_WAIT_FOR_FILE", 2)
    windows.hold_each_once()
    build()
    build(organizations(41))
    assert bmfkit.load().height == 41
    assert len(without_locks(windows.refused)) > 20


@pytest.mark.slow
def test_a_run_does_not_wait_for_its_own_lock(windows, build, monkeypatch):
    waits = []
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=waits.append))
    build()
    assert waits == []


def test_a_scan_reads_from_the_path_and_holds_the_file_as_long_as_any_frame_needs_it(root, windows):
    path = root / "table.parquet"
    pl.DataFrame({"a": [1, 2, 3], "b": [4, 5, 6]}).write_parquet(path)
    table = parquet.scan_pinned(path)
    table.collect_schema()
    held = table.filter(b=5).select("a")
    del table
    assert held.explain() == parquet.scan_file(path).filter(b=5).select("a").explain()
    for _ in range(2):
        assert held.collect()["a"].to_list() == [2]
        with pytest.raises(PermissionError):
            path.unlink()
    del held
    path.unlink()


@pytest.mark.slow
def test_a_held_scan_keeps_its_rows_and_delays_the_swap(windows, build):
    build()
    held = bmfkit.scan()
    with pytest.raises(bmfkit.BmfError, match=r"bmf_2026_04_processed\.parquet"):
        build(organizations(900))
    assert held.collect().height == 40
    del held
    assert bmfkit.load().height == 900


@pytest.mark.slow
def test_the_command_reads_and_prints_utf8_whatever_the_code_page(sample, cli):
    windows_like = {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}, "encoding": "utf-8"}
    assert cli("sql", "-", "--format", "csv", input="\ufeffselect 'Łódź' as a", **windows_like).stdout == "a\nŁódź\n"
    assert "łódź" in cli("count", "--by", "łódź", code=2, **windows_like).stderr


@pytest.mark.slow
def test_the_command_expands_no_variables_in_sql(sample):
    script = "import os, types, typer.core, bmfkit.cli\n"
    script += "typer.core.os = types.SimpleNamespace(**vars(os) | {'name': 'nt'})\nbmfkit.cli.main()"
    arguments = ["sql", "select $state as a", "--param", "state=WY", "--format", "csv"]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], env=os.environ | {"state": "1"}, capture_output=True, text=True
    )
    assert done.stdout == "a\nWY\n"


@pytest.mark.slow
def test_the_command_expands_the_home_folder(sample, root, cli):
    cli("count", "--output", "~\\counts.csv", env=os.environ | {"HOME": str(root / "home")})
    assert (root / "home/counts.csv").exists()


@pytest.mark.slow
def test_crlf_line_endings_and_finder_files_change_nothing(sample, root):
    shutil.copytree(files.PACKAGE, root / "code/bmfkit", ignore=shutil.ignore_patterns("__pycache__", "_lookups"))
    shutil.copytree(lookups.FOLDER, root / "code/lookups")
    for path in list(root.glob("code/**/*")):
        if path.is_dir():
            for name in (".DS_Store", "._check.html", "._state.csv", "._main.py"):
                (path / name).write_bytes(b"\0\0\0\1Bud1\xff")
        elif path.suffix in (".py", ".html", ".csv"):
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    script = """
import bmfkit
from bmfkit import lookups
from bmfkit.matching import index
bmfkit.check("07-0000002", html="check.html")
print(index._cache_key([]), [lookups.BUNDLED.digest(name) for name in lookups.NAMES])
"""
    converted, original = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(folder)})
        for folder in (root / "code", files.PACKAGE.parent)
    )
    assert converted == original
