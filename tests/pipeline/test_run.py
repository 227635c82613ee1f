import dataclasses
import inspect
import json
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest
import xxhash
from factory import as_bytes, as_mirror, edit, organizations, several_states, write
from polars.testing import assert_frame_equal

import bmfkit
from bmfkit.core.files import sha256
from bmfkit.core.layout import IRS_COLUMNS
from bmfkit.lookups import bundled
from bmfkit.pipeline.options import BuildOptions, RunContext, RunOptions
from bmfkit.pipeline.plan import Action, locate, make_plan

STAGES = ["identity", "classification", "activity", "temporal", "financial", "filing"]
CHECKPOINTS = [f"{number:02}_{name}" for number, name in enumerate(["raw", *STAGES], 1)]


def recomputed(result):
    return [
        phase.name for phase in result.phases if phase.status == "done" and phase.name in ("pre-validation", *STAGES)
    ]


def stale(**options):
    return dict(bmfkit.status(**options).filter(status="stale").select("checkpoint", "reason").rows())


def edited_ntee(root):
    table = bundled("ntee_code").with_columns(pl.col("label").str.to_uppercase())
    return write(table, root / "mine/ntee_code.csv").parent


@pytest.mark.slow
def test_a_run_writes_every_output_and_they_agree(build, root):
    result = build()
    expected = bmfkit.transform(organizations())
    assert len(result.phases) == 11
    assert_frame_equal(pl.read_parquet(result.paths["intermediate_parquet"]), expected)
    assert_frame_equal(bmfkit.load(), expected.drop(IRS_COLUMNS))
    assert result.paths["processed_csv"].read_text() == expected.drop(IRS_COLUMNS).write_csv()
    assert pq.read_table(result.paths["processed_parquet"])["org_kind"].to_pylist() == expected["org_kind"].to_list()
    assert (root / "data/raw/bmf_2026_04/eo.csv").read_bytes() == as_bytes(organizations())

    manifest = json.loads(result.paths["manifest_json"].read_text())
    assert manifest["rows"] == 40
    assert manifest["scope"]["areas"] == ["WY"]
    assert manifest["release_date"] == "2026-04-14"
    assert all(sha256(root / output["path"]) == output["sha256"] for output in manifest["outputs"].values())
    assert str(root) not in json.dumps(manifest)
    for name, nulls, distinct in (
        pl.read_csv(result.paths["data_dictionary_csv"]).select("name", "null_count", "distinct_count").rows()
    ):
        assert nulls == expected[name].null_count()
        assert distinct == expected[name].drop_nulls().n_unique()


@pytest.mark.slow
def test_a_second_run_reuses_everything_and_a_changed_input_nothing(build):
    built_at = build().paths["manifest_json"].stat().st_mtime_ns
    again = build()
    assert again.status == "unchanged"
    assert recomputed(again) == []
    assert again.paths["manifest_json"].stat().st_mtime_ns == built_at
    write(organizations(41), Path("in/2026-04/eo.csv"))
    assert stale() == dict.fromkeys(CHECKPOINTS, "the input changed")
    assert recomputed(build(organizations(41))) == ["pre-validation", *STAGES]
    assert bmfkit.load().height == 41
    assert sorted(path.as_posix() for path in Path("data/raw/bmf_2026_04").rglob("*.csv")) == [
        "data/raw/bmf_2026_04/copy-2/eo.csv",
        "data/raw/bmf_2026_04/eo.csv",
    ]


@pytest.mark.slow
def test_editing_one_lookup_table_reruns_only_its_stage(build, root):
    build()
    assert stale(lookups=edited_ntee(root)) == {"04_activity": "the lookup table ntee_code changed"}
    assert recomputed(build(lookups="mine")) == ["activity"]
    assert bmfkit.load()["ntee_code_definition"].drop_nulls()[0].isupper()


@pytest.mark.slow
def test_from_checkpoint_needs_no_source_and_says_what_is_stale(build, root):
    build()
    shutil.rmtree("in")
    assert recomputed(bmfkit.run(from_checkpoint="03_classification")) == STAGES[2:]
    with pytest.warns(bmfkit.BmfWarning, match="04_activity as requested, but it is stale: the lookup table ntee_code"):
        assert recomputed(bmfkit.run(from_checkpoint="temporal", lookups=edited_ntee(root))) == STAGES[4:]
    assert recomputed(bmfkit.run(2026, 4, lookups="mine")) == ["activity"]


@pytest.mark.slow
def test_checkpoints_of_different_inputs_are_never_put_side_by_side(build):
    build()
    build(organizations(first=100), stop_after="raw")
    for use in (lambda: bmfkit.load_checkpoint("identity"), lambda: bmfkit.run(from_checkpoint="identity")):
        with pytest.raises(bmfkit.DataError, match="a different input"):
            use()


@pytest.mark.slow
def test_a_checkpoint_can_be_piped_into_the_next_stage(build):
    result = build(stop_after="03_classification")
    assert result.status == "stopped"
    assert list(result.paths) == list(CHECKPOINTS[:3])
    assert bmfkit.vintages().height == 0
    by_hand = bmfkit.load_checkpoint("03_classification").pipe(bmfkit.transforms.transform_activity)
    assert recomputed(build()) == STAGES[2:]
    assert_frame_equal(by_hand, bmfkit.load_checkpoint("04_activity", "2026-04"))
    assert list(pl.read_parquet_schema("checkpoints/bmf_2026_04_05_temporal.parquet"))[:2] == [
        "EIN",
        "tax_period_ym_str",
    ]


@pytest.mark.slow
def test_force_and_dry_run(build, root):
    assert {phase.status for phase in build(dry_run=True).phases} == {"would run"}
    assert [path.name for path in root.iterdir()] == ["in"]
    build()
    assert {phase.status for phase in build(dry_run=True).phases} == {"would reuse"}
    assert recomputed(build(force_stage="financial")) == ["financial"]
    assert recomputed(build(force=True)) == ["pre-validation", *STAGES]


@pytest.mark.slow
def test_checkpoints_can_go_elsewhere_or_nowhere(build, root):
    build(checkpoints=False)
    assert [path.name for path in root.rglob("*_0?_*.parquet") if "_01_" in path.name] == []
    build(checkpoint_dir="fast [disk]")
    assert len(list((root / "fast [disk]").glob("*.parquet"))) == 7
    assert not (root / "checkpoints").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:99] + bytes([b[99] ^ 1]) + b[100:], lambda b: b""]
)
def test_a_damaged_checkpoint_is_recomputed(build, damage):
    path = build().paths["02_identity"]
    before = bmfkit.load()
    path.write_bytes(damage(path.read_bytes()))
    assert stale() == {"02_identity": "it is damaged"}
    with pytest.raises(bmfkit.DataError, match="damaged"):
        bmfkit.load_checkpoint("identity")
    assert recomputed(build(force_stage="filing")) == ["identity", "filing"]
    assert_frame_equal(bmfkit.load(), before)


@pytest.mark.slow
def test_every_line_is_kept_or_excluded(root):
    frame = organizations(12_000)
    differing = edit(frame[:1], [0], NAME="ANOTHER NAME")
    write(as_bytes(frame) + b"=1+1,x\r\n", root / "in/eo4.csv")
    write(pl.concat([frame[5:7], differing]), root / "in/eo_pr.csv")
    result = bmfkit.run(2026, 4, "in")
    assert result.report.reading["lines_read"] == 12_004
    assert result.rows == 12_001
    assert pl.read_csv(result.paths["exclusions_csv"]).drop("detail").rows() == [
        ("eo4.csv", 12_002, "malformed", "'=1+1,x"),
        ("eo_pr.csv", 2, "exact repeat", None),
        ("eo_pr.csv", 3, "exact repeat", None),
    ]
    assert {"malformed_lines", "repeated_rows", "duplicate_eins"} <= {
        check.name for check in result.report.with_status("warned")
    }


@pytest.mark.slow
def test_another_source_or_scope_takes_replace(build, root):
    build(several_states(["WY", "MT"], 20))
    other = write(several_states(["MT", "WY"], 20), root / "other.csv")
    with pytest.raises(bmfkit.UsageError, match=r"another source.*replace=True"):
        bmfkit.run(2026, 4, other, force=True)
    with pytest.raises(bmfkit.UsageError, match="covers MT, WY, but this source covers WY"):
        build(organizations())
    assert bmfkit.run(2026, 4).rows == bmfkit.load(state=["WY", "MT"]).height == 40
    assert bmfkit.run(2026, 4, other, replace=True).status == "built"


@pytest.mark.slow
@pytest.mark.parametrize(("vintage", "release"), [("2025-05", "2025-04"), ("2025-02", "2024-12")])
def test_the_mirror_holds_the_release_before_its_name(build, vintage, release):
    result = build(as_mirror(organizations()), vintage)
    assert bmfkit.vintages()["release"].to_list() == [release]
    assert "REGION" in pl.read_parquet_schema(result.paths["intermediate_parquet"])
    assert "REGION" not in bmfkit.load().columns


@pytest.mark.slow
def test_the_sample_never_mixes_with_real_vintages(cli, root):
    assert "made up" in cli("run", "--sample").stderr
    assert [path.name for path in root.iterdir()] == ["sample"]
    assert "--root" in cli("count", code=1).stderr


@pytest.mark.slow
def test_verify_and_prune(build, root):
    result = build()
    assert bmfkit.prune().height == 8
    assert result.paths["01_raw"].exists()
    bmfkit.prune(yes=True)
    assert dict(bmfkit.verify()["status"].value_counts().rows()) == {"ok": 6, "pruned": 1}
    result.paths["processed_csv"].write_text(result.paths["processed_csv"].read_text().replace("WY", "MT"))
    assert bmfkit.verify().filter(status="changed")["path"].to_list() == ["data/processed/bmf_2026_04_processed.csv"]
    bmfkit.run(2026, 4)
    assert set(bmfkit.verify()["status"]) == {"ok"}


@pytest.mark.slow
def test_a_pruned_csv_is_no_fault_and_comes_back_the_same(build, root):
    csv = build().paths["processed_csv"]
    content = csv.read_bytes()
    bmfkit.search("hospital")
    bmfkit.prune(yes=True, csv=True)
    assert not csv.exists() and not list(root.glob("data/index/*"))
    assert dict(bmfkit.verify()["status"].value_counts().rows()) == {"ok": 5, "pruned": 2}
    assert bmfkit.backfill(source="workspace")["status"].to_list() == ["fresh"]
    bmfkit.backfill(source="workspace", outputs="csv")
    assert csv.read_bytes() == content
    csv.write_bytes(content + b"mine")
    assert bmfkit.prune(yes=True, csv=True).is_empty()


@pytest.mark.slow
def test_prune_spares_what_cannot_be_rebuilt(build, root):
    build()
    shutil.rmtree("data/raw/bmf_2026_04")
    assert bmfkit.prune(yes=True).is_empty()


@pytest.mark.slow
def test_every_run_is_logged_and_a_monitor_is_told(build, cli):
    build(force=True)
    assert bmfkit.overdue(10_000) == []
    assert "days old" in bmfkit.overdue(1)[0]
    cli("run", "--year", 2026, "--month", 5, "--source", "absent.csv", code=2)
    good, bad = bmfkit.runs().to_dicts()
    assert good["status"] == "built"
    assert json.loads(good["options"])["force"] is True
    assert good["phases"][2]["rows_written"] == 40
    assert bad["status"] == "failed"
    assert bad["vintage"] == "2026-05"
    assert bad["error"] == "No such file or folder: absent.csv"
    assert "last run" in cli("status", "--max-age", 10_000, code=1).stderr


@pytest.mark.slow
def test_a_manifest_from_a_newer_release_is_refused(build):
    path = build().paths["manifest_json"]
    path.write_text(json.dumps({"format_version": 99}))
    with pytest.raises(bmfkit.DataError, match="newer bmfkit"):
        bmfkit.load()


@pytest.mark.slow
def test_an_unknown_key_is_no_damage(build):
    result = build()
    for path in (result.paths["manifest_json"], Path("data/raw/bmf_2026_04.json")):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"added_later": [1]}))
    assert bmfkit.load().height == 40
    assert build().status == "unchanged"
    result.paths["manifest_json"].write_text(json.dumps({"format_version": 2, "rows": "many"}))
    with pytest.raises(bmfkit.DataError, match="is damaged"):
        bmfkit.load()


@pytest.mark.slow
def test_a_checkpoint_is_plain_parquet_with_its_checksum_beside_it(build):
    path = build().paths["05_temporal"]
    assert json.loads(path.with_suffix(".json").read_text())["checksum"] == xxhash.xxh3_128_hexdigest(path.read_bytes())
    path.with_suffix(".json").unlink()
    assert stale() == {"05_temporal": "it is damaged"}


def test_every_output_gets_every_row_of_a_table_that_is_read_in_slices(build, monkeypatch):
    monkeypatch.setattr("bmfkit.workspace.swap.ROWS_PER_SLICE", 7)
    rows = organizations(41)
    result = build(rows)
    intermediate = pl.read_parquet(result.paths["intermediate_parquet"])
    processed = pl.read_parquet(result.paths["processed_parquet"])
    assert intermediate["EIN"].to_list() == rows["EIN"].to_list()
    assert intermediate.drop(rows.columns).equals(processed)
    assert pl.read_csv(result.paths["processed_csv"])["ein"].equals(processed["ein"])
    last_phases = result.phases[-2:]
    assert [(phase.name, phase.rows_written) for phase in last_phases] == [("intermediate", 41), ("processed", 41)]
    assert last_phases[0].bytes == result.paths["intermediate_parquet"].stat().st_size


@pytest.mark.slow
def test_outputs_can_be_skipped_but_a_vintage_keeps_those_that_it_has(build):
    result = build(outputs="parquet")
    assert not {"processed_csv", "intermediate_parquet"} & set(result.paths)
    assert {phase.name: phase.status for phase in result.phases}["intermediate"] == "skipped"
    assert set(bmfkit.verify()["status"]) == {"ok"}
    assert recomputed(build(outputs="csv")) == []
    assert pl.read_csv(build(organizations(41), outputs="parquet").paths["processed_csv"]).height == 41
    with pytest.raises(bmfkit.UsageError, match="Did you mean csv"):
        build(outputs="cvs")


@pytest.mark.slow
def test_a_deleted_file_stays_gone_only_if_it_is_not_asked_for(build):
    build().paths["processed_csv"].unlink()
    assert bmfkit.backfill(source="workspace", dry_run=True)["reason"][0] == "to add its processed.csv"
    assert bmfkit.backfill(source="workspace", outputs="parquet")["status"][0] == "fresh"
    assert "processed_csv" not in build(outputs="parquet").paths
    assert set(bmfkit.verify()["status"]) == {"ok"}
    assert build().paths["processed_csv"].exists()


@pytest.mark.slow
@pytest.mark.posix
def test_a_closed_pipe_is_no_error_to_print(sample):
    done = subprocess.run(f"{sys.executable} -m bmfkit export | head -c 10", shell=True, capture_output=True, text=True)
    assert done.stdout == "ein_raw,ei"
    assert done.stderr == ""


@pytest.mark.slow
def test_a_month_can_be_given_as_text(root):
    source = write(organizations(), root / "eo.csv")
    assert bmfkit.run("2026-04", source=source).vintage == "2026-04"
    assert bmfkit.run("2026", "4").status == "unchanged"


@pytest.mark.parametrize("arguments", [{"year": 2026}, {"month": 4}, {"year": "2026-04", "month": "eo.csv"}])
def test_half_a_date_is_refused_by_keyword(arguments):
    with pytest.raises(bmfkit.UsageError, match="both year= and month="):
        bmfkit.run(**arguments)


@pytest.mark.slow
def test_the_command_names_options_and_not_keywords(cli):
    assert "both --year and --month" in cli("run", "--year", 2026, code=2).stderr


@pytest.mark.slow
def test_progress_true_shows_each_phase(build, capsys):
    build()
    assert capsys.readouterr().err == ""
    build(progress=True)
    assert "identity        reused" in capsys.readouterr().err


@pytest.mark.slow
def test_the_plan_states_its_action(build):
    def action():
        context = RunContext.of(RunOptions("2026-04", source="in/2026-04/eo.csv"))
        return make_plan(context, locate(context, bmfkit.Progress())).action

    write(organizations(), Path("in/2026-04/eo.csv"))
    assert action() is Action.BUILD
    result = build()
    assert action() is Action.UP_TO_DATE
    for name in ("processed_csv", "04_activity"):
        result.paths[name].unlink()
        assert action() is Action.ADD_FILES
        assert build().status == "built"


def test_run_and_backfill_offer_the_shared_options():
    shared = {field.name for field in dataclasses.fields(BuildOptions)}
    assert list(inspect.signature(bmfkit.run).parameters)[:4] == ["year", "month", "source", "root"]
    assert list(inspect.signature(bmfkit.backfill).parameters)[:3] == ["start", "end", "source"]
    for call in (bmfkit.run, bmfkit.backfill):
        assert shared < set(inspect.signature(call).parameters)


def test_a_run_takes_its_month_as_a_vintage(root):
    source = write(organizations(), root / "eo.csv")
    assert bmfkit.run(vintage="2026-03", source=source).vintage == "2026-03"
    with pytest.raises(bmfkit.UsageError, match="not both"):
        bmfkit.run(2026, 4, vintage="2026-03", source=source)


def test_status_lists_every_dataset(sample):
    statuses = bmfkit.status(dataset="all")
    assert statuses["dataset"].unique(maintain_order=True).to_list() == ["bmf", "pub78", "revocations"]
    assert statuses.filter(dataset="pub78").equals(bmfkit.status(dataset="pub78"))


def test_a_report_site_that_cannot_be_written_does_not_fail_the_run(build, root):
    (root / "docs/quality-reports/index.html").mkdir(parents=True)
    with pytest.warns(bmfkit.BmfWarning, match="report site could not be updated"):
        assert build().status == "built"
    assert bmfkit.load().height == 40
