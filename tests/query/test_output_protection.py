"""No command overwrites a user's file or a workspace's own files."""

import shutil

import polars as pl
import pytest
from factory import organizations, write
from user_files import A, workbook

import bmfkit


@pytest.fixture(scope="module")
def protected(tmp_path_factory):
    home = tmp_path_factory.mktemp("protected")
    for month in (3, 4):
        bmfkit.run(2026, month, write(organizations(month), home / "eo.csv"), home)
    for name in ("x.csv", "g_added.csv"):
        write(organizations(), home / name)
    workbook(home / "g.xlsx", Grants=[["EIN"], [A]])
    (home / "link.xlsx").symlink_to("g.xlsx")
    (home / "spec.toml").touch()
    bmfkit.export_lookups(home / "codes.xlsx", {"name_word": pl.DataFrame({"word": ["XY"], "spelling": ["Xy"]})})
    return home


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "diff --watch g.xlsx --output g.xlsx",
        "diff --watch g_added.csv --output g.csv",
        "enrich g.xlsx --output link.xlsx",
        "validate x.csv --html x.csv",
        "validate x.csv --html docs/quality-reports/index.html",
        "export data/raw/bmf_2026_04/eo.csv",
        "export data/processed/bmf_2026_04_processed.csv --state WY",
        "count --output checkpoints/bmf_2026_04_01_raw.parquet",
        "unify --output data/processed/bmf_2026_03_processed.parquet",
        "cohort spec.toml --output data/quality/bmf_2026_04_exclusions.csv",
        "sql from'x.csv' --output x.csv",
        "export codes.xlsx",
        "lookups --export codes.xlsx",
        "lookups --export g.xlsx",
    ],
)
@pytest.mark.posix
def test_a_command_refuses_to_overwrite(protected, root, cli, command):
    shutil.copytree(protected, root, dirs_exist_ok=True, symlinks=True)
    before = {path: path.read_bytes() for path in root.rglob("*.*") if path.is_file()}
    message = cli(*command.split(), code=2).stderr
    assert "name" in message
    assert before == {path: path.read_bytes() for path in before}


@pytest.mark.slow
def test_ordinary_outputs_can_be_written_again(build):
    build()
    for _ in range(2):
        bmfkit.export_lookups("codes.xlsx")
        bmfkit.export("out.xlsx")
        assert bmfkit.export("data/processed/grants_2026_04_processed.csv")["rows"][0] == 40
