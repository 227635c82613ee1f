"""What a release stored must open in every later one.

format_1* are workspaces from 0.1.0, and format_2* are from 0.2.0. tools/freeze_format.py wrote format_3. Never rewrite
the workspace of a format that has been released.
"""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from factory import TESTS, organizations

import bmfkit
from bmfkit.lookups import BUNDLED, bundled
from bmfkit.workspace import catalog, documents, migrations
from bmfkit.workspace.paths import Workspace


@pytest.mark.slow
def test_a_format_1_workspace_opens_whole(root, build):
    shutil.copytree(TESTS / "format_1", root, dirs_exist_ok=True)
    assert set(bmfkit.verify()["status"]) == {"ok"}
    assert bmfkit.load()["ein"].to_list() == [f"07-000000{number}" for number in range(1, 6)]
    assert bmfkit.runs()["status"].to_list() == ["built"]
    assert build(organizations(6)).report.change["before"] == 5
    assert bmfkit.diff().added.height == 1
    assert bmfkit.run(2026, 3).rows == 5


@pytest.fixture
def released(root):
    """February was built with `--lookups` and a tolerance, and March with neither. March has its checkpoints."""
    shutil.copytree(TESTS / "format_1_with_options", root, dirs_exist_ok=True)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bmfkit.BmfWarning")
def test_format_1_is_read_and_extended_without_a_rebuild(released, root, build):
    stored = {path: path.read_bytes() for path in root.glob("data/*/bmf_*") if path.is_file()}
    assert bmfkit.load_checkpoint("filing").select(bmfkit.load().columns[:5]).equals(bmfkit.load()[:, :5])
    assert bmfkit.explain(70000001)["value"][1] == "07-0000001"
    assert build(organizations(7)).report.change["previous"] == "2026-03"
    assert bmfkit.unified()["bmf_vintages_observed"].max() == 3
    assert stored == {path: path.read_bytes() for path in stored}
    assert set(bmfkit.verify()["status"]) == {"ok", "pruned"}


def test_format_1_rules_are_known_by_their_hash(released):
    february, march = catalog.manifests(Workspace.at())
    assert february.rules.lookups is None
    assert march.rules.versions["identity"] == "1"
    assert march.rules.lookups["status_code"] == BUNDLED.digest("status_code")


@pytest.mark.slow
def test_a_rebuild_of_format_1_drops_neither_lookups_nor_tolerances(released):
    bmfkit.run(2026, 3, lookups={"name_word": pl.DataFrame({"word": ["XY"], "spelling": ["Xy"]})})
    assert "your own lookup tables (/srv/bmf/mine)" in bmfkit.backfill(end="2026-02", source="workspace")["error"][0]
    mine = {"status_code": bundled("status_code").with_columns(label=pl.lit("Mine"))}
    assert bmfkit.backfill(source="workspace", lookups=mine)["status"].to_list() == ["built", "built"]
    assert set(pl.read_csv("data/processed/bmf_2026_02_processed.csv")["status_code_definition"]) == {"Mine"}


def test_a_damaged_format_1_checkpoint_is_noticed(released, root):
    path = root / "checkpoints/bmf_2026_03_02_identity.parquet"
    path.write_bytes(path.read_bytes().replace(b"07-0000001", b"07-0000009"))
    with pytest.raises(bmfkit.DataError, match="damaged"):
        bmfkit.load_checkpoint("identity")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bmfkit.BmfWarning")
@pytest.mark.parametrize("frozen", ["format_2", "format_3"])
def test_a_later_workspace_opens_whole(root, build, frozen):
    """It has lookups of its own, all three lists, and a March that was reissued and has its checkpoints."""
    shutil.copytree(TESTS / frozen, root, dirs_exist_ok=True)
    assert set(bmfkit.verify()["status"]) == {"ok"}
    assert bmfkit.vintages(dataset="all")["rows"].to_list() == [6, 5, 5, 1]
    assert bmfkit.runs()["status"].to_list() == ["built"] * 5
    march = bmfkit.load()
    assert march.select("org_name_raw", "status_code_definition").row(0) == ("REISSUED FUND", "Mine")
    assert bmfkit.load_checkpoint("filing").select(march.columns).equals(march)
    assert bmfkit.check([70000001, 70000006], as_of="2026-03-31")["bmf_standing"].to_list() == ["good", "revoked"]
    assert build(organizations(7)).report.change["previous"] == "2026-03"
    assert set(bmfkit.load()["status_code_definition"]) == {"Mine"}
    assert bmfkit.unified()["gap_count"].sum() == 1
    assert bmfkit.run(2026, 3, force=True).rows == 5


def test_todays_format_has_been_frozen():
    manifest = TESTS / f"format_{documents.FORMAT_VERSION}/data/processed/bmf_2026_03_manifest.json"
    assert json.loads(manifest.read_bytes())["format_version"] == documents.FORMAT_VERSION


def test_format_3_keeps_a_reported_zero_apart_from_an_unreported_amount(root):
    shutil.copytree(TESTS / "format_3", root, dirs_exist_ok=True)
    amounts = bmfkit.load(columns=["revenue_amount", "income_code_definition"])
    assert amounts.rows()[1:3] == [(None, "Not reported"), (0, "$0")]


def test_format_1_tolerances_are_recovered_from_the_report(released):
    february, march = catalog.manifests(Workspace.at())
    report = json.loads(Path("data/quality/bmf_2026_02_quality_report.json").read_text())
    assert february.tolerances
    assert february.tolerances.items() <= {check["name"]: check["tolerance"] for check in report["checks"]}.items()
    assert march.tolerances == {}


def test_a_format_1_table_gets_its_cities_written_out():
    stored = pl.LazyFrame({"org_addr_city": ["SALT LAKE CTY", None], "org_addr_state": ["UT", "UT"]})
    upgraded = migrations.upgrade_table(stored, {"identity": "1"}).collect()
    assert upgraded["org_addr_city"].to_list() == ["SALT LAKE CITY", None]
    assert migrations.upgrade_table(stored, {"identity": "3"}) is stored
