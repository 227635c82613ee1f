"""A workspace can be restored from exactly what docs/engineer/workspace.md says to back up."""

import re
import shutil

import pytest
from factory import TESTS, edit, organizations, write

import bmfkit

TRANSFORMS = """
import polars as pl
from bmfkit.transforms import Column, code_transform

@code_transform
def transform_region(recipe):
    return [Column("our_region", pl.String, recipe.look_up(pl.col("org_addr_state"), "regions.csv", "region"), "Ours.")]
"""
#: This workspace's files for each row of the page's table that is not itself a path.
OWN_FILES = {
    "The files that `transforms` names": "code/mine.py",
    "The tables that your transforms read": "code/regions.csv",
    "The workbook or folder that `lookups` names": "labels",
}


def documented_patterns():
    section = (TESTS.parent / "docs/engineer/workspace.md").read_text().partition("## Backups")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (.+?) \|", section, re.M)[1:]
    return [OWN_FILES.get(cell, cell.strip("`")) for cell in cells]


@pytest.mark.slow
def test_the_documented_backup_restores_every_value(root):
    old = root / "old"
    write(b'transforms = ["code/mine.py"]\nlookups = "labels"\n', old / "bmfkit.toml")
    write(TRANSFORMS.encode(), old / "code/mine.py")
    write(b"state,region\nWY,Mountain\n", old / "code/regions.csv")
    write(b"ein,name\n07-0000001,Our Own Name\n", old / "labels/name_override.csv")
    saved = bmfkit.lookup("status_code").with_columns(label="code").cast(str)
    bmfkit.run(source=write(organizations(), root / "in/2026-03.csv"), root=old, lookups={"status_code": saved})
    flawed = write(edit(organizations(), [5], EIN="x"), root / "in/2026-04.csv")
    bmfkit.run(source=flawed, root=old, accept="unusable_eins")
    expected = {month: bmfkit.load(month, root=old) for month in ("2026-03", "2026-04")}

    new = root / "new"
    for pattern in documented_patterns():
        for path in old.glob(pattern):
            target = new / path.relative_to(old)
            target.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if path.is_dir() else shutil.copyfile)(path, target)
    shutil.rmtree(old)
    shutil.rmtree(root / "in")

    assert bmfkit.backfill(source="workspace", root=new)["status"].to_list() == ["built", "built"]
    assert set(bmfkit.verify(root=new)["status"]) <= {"ok", "pruned"}
    for month, table in expected.items():
        assert bmfkit.load(month, root=new).equals(table)
    assert expected["2026-04"].select("our_region", "org_name_display").row(0) == ("Mountain", "Our Own Name")
