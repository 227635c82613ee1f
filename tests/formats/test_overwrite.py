"""Keeping the file that an output replaces, and finding where an output goes."""

import datetime as dt
import logging
import os
from pathlib import Path

import polars as pl
import pytest
from factory import organizations
from user_files import A, workbook

import bmfkit
from bmfkit.formats.overwrite import keeping_earlier
from bmfkit.lists.destination import write_page

MINE = pl.DataFrame({"ein": [A]})


def save_edit(name, text):
    Path(name).write_text(text)
    saved = dt.datetime(2026, 4, 30, 12).timestamp()
    os.utime(name, (saved, saved))


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "dta"])
def test_each_earlier_output_is_kept_under_its_own_dated_name(sample, caplog, suffix):
    caplog.set_level(logging.INFO, "bmfkit.notes")
    for text in ("first edit", "second edit"):
        save_edit(f"out.{suffix}", text)
        bmfkit.enrich(MINE, output=f"out.{suffix}", columns="org_kind")
    assert Path(f"out_2026-04-30.{suffix}").read_text() == "first edit"
    assert Path(f"out_2026-04-30_2.{suffix}").read_text() == "second edit"
    assert f"Kept the earlier out.{suffix} as out_2026-04-30_2.{suffix}." in caplog.messages


def test_a_record_and_a_copied_workbook_are_kept(sample):
    save_edit("record.html", "filed")
    write_page("record.html", "new")
    assert Path("record_2026-04-30.html").read_text() == "filed"
    workbook("g.xlsx", One=MINE)
    save_edit("out.xlsx", "edited")
    bmfkit.enrich("g.xlsx", output="out.xlsx")
    assert Path("out_2026-04-30.xlsx").read_text() == "edited"


def test_an_export_keeps_a_workbook_and_replaces_a_csv(sample, root):
    for name in ("orgs.xlsx", "orgs.csv"):
        save_edit(name, "earlier")
        bmfkit.export(name, limit=1)
    assert {path.name for path in root.iterdir()} == {"orgs.xlsx", "orgs_2026-04-30.xlsx", "orgs.csv"}


def test_nothing_is_renamed_if_the_new_file_fails(root):
    save_edit("out.csv", "edited")
    with pytest.raises(OSError, match="full"), keeping_earlier(root / "out.csv"):
        raise OSError("full")
    assert [path.read_text() for path in root.iterdir()] == ["edited"]


@pytest.mark.slow
def test_a_tilde_is_the_home_folder(build, root, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(root / "home"))
    build(organizations(3), "2026-03")
    build(organizations(3))
    bmfkit.export("~/orgs.csv")
    bmfkit.cohort({}, output="~/cohort.csv")
    bmfkit.diff().export("~/diff.xlsx")
    bmfkit.export_lookups("~/lookups.xlsx")
    bmfkit.enrich(MINE, output="~/enriched.csv")
    write_page("~/record.html", "")
    assert len(list((root / "home").iterdir())) == 7
    assert not (root / "~").exists()
    with pytest.raises(bmfkit.UsageError, match="would overwrite your file"):
        bmfkit.enrich("~/enriched.csv", output="~/enriched.csv")
    bmfkit.export("~orgs.csv")
    assert (root / "~orgs.csv").exists()
