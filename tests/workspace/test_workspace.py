"""The workspace never loses a month, or answers from the wrong one."""

import json
import shutil
import threading
import warnings
from pathlib import Path

import polars as pl
import pytest
from factory import as_bytes, as_legacy, as_mirror, edit, organizations, several_states, write

import bmfkit
from bmfkit.workspace.scope import states

pytestmark = pytest.mark.slow

THREE = ["WY", "MT", "ID"]
STATE = organizations(1200)
BAD_EIN = edit(organizations(41), [0], EIN="x")


def default():
    return bmfkit.vintages().filter("is_default")["vintage"].item()


def verdicts():
    return dict(bmfkit.vintages().select("vintage", "verdict").rows())


def index():
    return Path("docs/quality-reports/index.html").read_text()


class TestWhichMonthAnswers:
    @pytest.mark.parametrize(("wider", "expected"), [("2025-10", "2025-10"), ("2025-09", "2026-04")])
    @pytest.mark.filterwarnings("ignore:Using 2025")
    def test_a_wider_month_outranks_a_newer_for_six_months(self, build, wider, expected):
        build(several_states(THREE, 5), wider)
        build(organizations(7, "AK", first=500))
        assert default() == expected
        assert bmfkit.load(state="AK").height == 7
        assert bmfkit.load(state="MT").height == 5

    def test_an_answer_says_what_it_passes_over_every_time(self, build):
        build(several_states(THREE, 5), "2026-03")
        build(organizations(6))
        with warnings.catch_warnings(record=True, action="default") as said:
            bmfkit.count()
            bmfkit.search("fund")
            assert bmfkit.count(state="WY")["count"][0] == 6
        assert [str(each.message) for each in said].count(
            "Using 2026-03 (ID, MT, WY), not the newer 2026-04 (covers only WY)."
        ) == 2

    @pytest.mark.filterwarnings("ignore:2026-03 covers")
    @pytest.mark.filterwarnings("ignore:Using 2026-03")
    def test_a_newer_narrower_month_can_still_be_compared_and_found(self, build):
        build(several_states(THREE, 5), "2026-03")
        build(organizations(6))
        assert bmfkit.diff().added["ein"].to_list() == bmfkit.diff("2026-03").added["ein"].to_list() == ["07-0000006"]
        with pytest.raises(bmfkit.NotFoundError, match="It is in 2026-04"):
            bmfkit.show(70000006)

    def test_an_old_wider_month_hides_no_exit(self, build):
        build(several_states(["WY", "MT"], 4), "2026-01")
        build(organizations(4), "2026-02")
        build(organizations(3), "2026-03")
        gone = bmfkit.unified().filter(~pl.col("is_active"))
        assert gone.select("ein", "exit_vintage_ym", "exit_reason").rows() == [
            ("07-0000004", "2026-03", "closed or moved")
        ]
        assert bmfkit.history(70000004).row(-1) == ("2026-03", "left", None, None, None, "closed or moved", None)
        assert "have closed or moved" in str(bmfkit.diff(state="WY"))
        assert "it has closed or moved" in str(bmfkit.show(70000004, "2026-03", last_known=True))
        assert "may still be listed" in str(bmfkit.show(70010001, "2026-03", last_known=True))

    def test_one_that_moved_out_of_sight_has_no_gap(self, build):
        both = several_states(["WY", "MT"], 4)
        build(both, "2026-02")
        build(organizations(2), "2026-03")
        build(edit(both, [3], STATE="MT"))
        assert dict(bmfkit.unified().filter(pl.col("gap_count") > 0).select("ein", "gap_count").rows()) == {
            "07-0000003": 1
        }
        assert "gap" in bmfkit.history(70000003)["event"]
        assert "gap" not in bmfkit.history(70000004)["event"]

    def test_a_failed_month_is_no_default_and_no_baseline(self, build):
        build(STATE, "2026-01")
        build(STATE[1:], "2026-02")
        build(STATE[:600], "2026-03", strict=False)
        with pytest.warns(bmfkit.BmfWarning, match=r"not the newer 2026-03 \(failed its checks\)"):
            assert bmfkit.count()["count"][0] == 1199
            assert bmfkit.diff().new == "2026-02"
        with pytest.warns(bmfkit.BmfWarning, match="excludes 2026-03"):
            assert bmfkit.unified()["is_active"].sum() == 1199
        with pytest.warns(bmfkit.BmfWarning, match="from 2026-03, which failed"):
            bmfkit.load("2026-03")
        with pytest.raises(bmfkit.GateError, match="WY lost 50% of its rows since 2026-02"):
            build(STATE[:601])

    def test_a_failed_month_answers_if_there_is_no_other(self, build):
        build(BAD_EIN, strict=False)
        with pytest.warns(bmfkit.BmfWarning, match="which failed its checks"):
            assert bmfkit.load().height == 41

    def test_a_month_that_lacks_a_state_fails_unless_it_is_a_slice(self, build):
        build(several_states(THREE, 5), "2026-02")
        assert build(organizations(5), "2026-03").report.passed
        with pytest.raises(bmfkit.GateError, match="lost_states failed: States in 2026-02 that are now missing: ID"):
            build(several_states(THREE[:2], 5))
        bmfkit.run(2026, 4, accept="lost_states")
        assert build(several_states(THREE[:2], 6), "2026-05").report.passed

    def test_a_month_cannot_be_in_the_future_or_before_its_own_rulings(self, build, root):
        with pytest.raises(bmfkit.UsageError, match="future"):
            bmfkit.run(2062, 4, write(organizations(), root / "eo.csv"))
        with pytest.raises(bmfkit.DataError, match="future"):
            build(vintage="2062-04")
        with pytest.raises(bmfkit.GateError, match="1 ruling is dated after 2025-04"):
            build(edit(organizations(), [0], RULING="202603"), "2025-04")
        assert bmfkit.vintages().is_empty()

    @pytest.mark.filterwarnings("ignore:.*was rechecked")
    def test_a_month_that_comes_late_has_the_next_judged_again(self, build, root):
        build(STATE[:600])
        build(STATE[:601], "2026-05")
        write(STATE, root / "late/2026-03.csv")
        outcomes = bmfkit.backfill(source="late").select("vintage", "status").rows()
        assert outcomes == [("2026-03", "built"), ("2026-04", "failed"), ("2026-05", "failed")]
        assert (
            "WY lost 50% of its rows since 2026-03"
            in Path("docs/quality-reports/bmf_2026_04_quality_report.html").read_text()
        )
        assert default() == "2026-03"
        assert bmfkit.backfill(source="workspace", dry_run=True)["status"].to_list() == ["fresh", *["would fail"] * 2]
        assert bmfkit.backfill(source="workspace")["status"].to_list() == ["fresh", "failed", "failed"]
        bmfkit.run(2026, 4, accept="state_shrinks")
        assert set(verdicts().values()) == {"passed"}
        assert set(bmfkit.verify()["status"]) == {"ok"}

    def test_workspaces_that_share_a_checkpoint_folder_keep_to_their_own_rows(self, build):
        build(organizations(10), root="a", checkpoint_dir="shared")
        build(organizations(20), root="b", checkpoint_dir="shared")
        with pytest.raises(bmfkit.BmfError, match="belongs to another workspace"):
            bmfkit.load_checkpoint("raw", "2026-04", root="a", checkpoint_dir="shared")
        with pytest.raises(bmfkit.BmfError, match="no checkpoints"):
            bmfkit.run(root="a", from_checkpoint="identity", checkpoint_dir="shared")
        assert bmfkit.prune(root="a", checkpoint_dir="shared").height == 1
        assert bmfkit.run(2026, 4, root="a", checkpoint_dir="shared").rows == 10

    @pytest.mark.filterwarnings("ignore:Not every vintage")
    @pytest.mark.filterwarnings("ignore:1989-06 covers")
    def test_1989_lists_only_charities_so_others_are_not_born_in_1995(self, build):
        everyone = edit(edit(organizations(6), range(6), SUBSECTION="03"), [4, 5], SUBSECTION="04")
        build(as_legacy(everyone[:3]), "1989-06")
        build(as_legacy(everyone), "1995-08")
        assert bmfkit.births_and_exits().select("coverage_change", "births").rows() == [(0, 0), (2, 1)]
        assert bmfkit.diff().added["ein"].to_list() == ["07-0000004"]


class TestReissues:
    def test_accepting_a_failed_reissue_builds_the_reissue(self, build):
        build()
        with pytest.raises(bmfkit.GateError):
            build(BAD_EIN)
        assert bmfkit.backfill(source="workspace", force=True).row(0)[:3] == ("2026-04", "built", 40)
        assert "failed its checks" in bmfkit.overdue(10_000)[0]
        with pytest.raises(bmfkit.GateError):
            bmfkit.run(2026, 4)
        assert bmfkit.run(2026, 4, accept="unusable_eins").rows == 41
        assert bmfkit.overdue(10_000) == []
        assert "_failed" not in index()

    def test_giving_the_good_content_again_withdraws_a_failed_reissue(self, build):
        build()
        with pytest.raises(bmfkit.GateError):
            build(BAD_EIN)
        build()
        assert bmfkit.run(2026, 4).status == "unchanged"
        assert bmfkit.overdue(10_000) == []

    @pytest.mark.parametrize("strict", [True, False])
    def test_a_cut_reissue_never_takes_a_good_months_place(self, build, strict):
        build()
        with pytest.raises(bmfkit.GateError, match=r"reissue_shrinks failed.*WY has 10 rows instead of 40"):
            build(organizations(10), strict=strict)
        assert bmfkit.load().height == 40

    def test_a_rerun_does_not_clear_a_cut_reissue_that_was_forced_in(self, build):
        build()
        build(organizations(10), strict=False, replace=True)
        with pytest.raises(bmfkit.GateError, match="reissue_shrinks"):
            bmfkit.run(2026, 4, force=True)
        assert verdicts() == {"2026-04": "failed"}

    def test_a_damaged_raw_copy_is_never_built_and_is_mended_from_its_source(self, build, root):
        build()
        copy = write(organizations(10), root / "data/raw/bmf_2026_04/eo.csv")
        shutil.move("in", "away")
        with pytest.raises(bmfkit.DataError, match="has changed since it was stored"):
            bmfkit.run(2026, 4, force=True)
        assert bmfkit.backfill(source="workspace", force=True)["status"][0] == "failed"
        shutil.move("away", "in")
        assert bmfkit.run(2026, 4, force=True).rows == 40
        assert set(bmfkit.verify()["status"]) == {"ok"}
        assert next(copy.parent.glob("eo.csv.changed-*")).read_bytes() == as_bytes(organizations(10))

    @pytest.mark.filterwarnings("ignore:Reusing the checkpoints")
    def test_a_superseded_copy_never_stands_in(self, build):
        build()
        build(organizations(41), checkpoints=False)
        shutil.rmtree("data/raw/bmf_2026_04/copy-2")
        shutil.rmtree("in")
        with pytest.raises(bmfkit.DataError, match=r"copy-2/eo\.csv is missing"):
            bmfkit.run(2026, 4)
        with pytest.raises(bmfkit.UsageError, match="newer copy"):
            bmfkit.run(from_checkpoint="raw")
        assert bmfkit.load().height == 41

    @pytest.mark.parametrize("loss", ["removed", "restored"])
    @pytest.mark.filterwarnings("ignore:Renamed your existing 2026-04 to 2026-04-nccs")
    def test_without_its_manifest_a_month_is_built_from_the_copy_that_passed(self, build, root, loss):
        bmfkit.run(2026, 4, write(as_mirror(organizations(30)), root / "nccs.csv"))
        build()
        with pytest.raises(bmfkit.GateError, match=r"To go back to the previous source, run: .*copy-2/eo\.csv"):
            build(organizations(10))
        if loss == "removed":
            bmfkit.remove("2026-04", yes=True)
            assert bmfkit.run(2026, 4).rows == 40
        else:
            shutil.copytree("data/raw", "elsewhere/data/raw")
            bmfkit.backfill(source="workspace", root="elsewhere")
            assert bmfkit.vintages("elsewhere").select("vintage", "rows").rows() == [
                ("2026-04-nccs", 30),
                ("2026-04", 40),
            ]

    def test_small_losses_do_not_add_up(self, build):
        build(STATE)
        build(STATE.tail(1185))
        with pytest.raises(bmfkit.GateError, match="1,170 rows instead of 1,200"):
            build(STATE.tail(1170))

    def test_a_file_of_another_month_is_known_by_its_rulings(self, build):
        def release(month):
            return edit(STATE, [0], RULING=f"20260{month - 1}")

        build(release(3), "2026-03")
        with pytest.raises(bmfkit.GateError, match="rulings_in_order failed: The newest ruling is from 2026-01"):
            build(release(2), "2026-04")
        with pytest.raises(bmfkit.GateError, match="rulings_in_order failed: The newest ruling is from 2026-03"):
            build(release(4), "2026-03")
        assert build(release(4), "2026-04").report.passed

    def test_a_lost_file_alerts_the_monitor_and_the_advice_mends_it(self, build, cli):
        build(vintage="2026-03").paths["processed_parquet"].unlink()
        with pytest.raises(bmfkit.GateError):
            build(organizations(10), "2026-03")
        manifest = build().paths["manifest_json"]
        assert bmfkit.overdue(10_000) == ["A file of 2026-03 is missing. See `bmfkit verify`."]
        cli(*cli("diff", code=1).stderr.split("`")[1].split()[1:])
        assert bmfkit.load("2026-03").height == 40
        manifest.unlink()
        assert bmfkit.verify().row(-1) == ("2026-04", "data/processed/bmf_2026_04_manifest.json", "missing")

    def test_a_wider_source_takes_a_narrower_ones_place(self, build, root):
        build()
        write(several_states(THREE, 40), root / "months/2026-04.csv")
        assert bmfkit.backfill(source="months").row(0)[:3] == ("2026-04", "built", 120)
        with pytest.raises(bmfkit.UsageError, match="replace=True"):
            build()
        assert bmfkit.run(2026, 4).rows == 120

    def test_a_workspace_restored_without_its_big_files_verifies_after_a_reissue(self, build, root):
        build()
        build(organizations(41))
        for path in [*root.glob("data/**/*.parquet"), *root.glob("data/**/*.csv"), *root.glob("checkpoints/*")]:
            path.unlink()
        build(organizations(41))
        assert bmfkit.verify().filter(pl.col("status") != "ok").drop("vintage").rows() == [
            ("data/raw/bmf_2026_04/eo.csv", "absent")
        ]


class TestTwoReleasesOfOneName:
    @pytest.mark.parametrize("order", [1, -1])
    @pytest.mark.filterwarnings("ignore:Renamed your existing 2026-04 to 2026-04-nccs")
    def test_both_are_kept_and_the_irs_has_the_name(self, root, order):
        march, april = write(as_mirror(organizations(30)), root / "nccs.csv"), write(organizations(31), root / "eo.csv")
        for source in [march, april][::order]:
            bmfkit.run(2026, 4, source)
        expected = [("2026-04-nccs", "2026-03", 30), ("2026-04", "2026-04", 31)]
        assert bmfkit.vintages().select("vintage", "release", "rows").rows() == expected
        assert bmfkit.load("2026-04-nccs").height == 30
        assert bmfkit.diff().added.height == 1
        again = bmfkit.run(2026, 4)
        assert again.rows == 31
        assert again.report.change["previous"] == "2026-04-nccs"
        assert bmfkit.run(2026, 4, march).vintage == "2026-04-nccs"
        assert bmfkit.backfill(source="workspace", force=True, workers=2)["rows"].to_list() == [30, 31]
        assert set(bmfkit.verify()["status"]) == {"ok"}

    @pytest.mark.filterwarnings("ignore:Renamed your existing 2026-04 to 2026-04-nccs")
    def test_a_failed_release_leaves_the_mirror_its_name(self, build, root):
        bmfkit.run(2026, 4, write(as_mirror(organizations()), root / "nccs.csv"))
        with pytest.raises(bmfkit.GateError):
            build(BAD_EIN)
        assert list(verdicts()) == ["2026-04"]
        assert bmfkit.run(2026, 4, accept="unusable_eins").rows == 41
        assert list(verdicts()) == ["2026-04-nccs", "2026-04"]


class TestRemove:
    @pytest.mark.filterwarnings("ignore:.*was rechecked")
    def test_it_asks_for_yes_spares_the_raw_copy_and_has_later_months_judged_again(self, build, root, cli):
        build(STATE[:600])
        build(STATE, "2026-03")
        assert "add --yes" in cli("remove", "2026-03").stderr
        assert verdicts() == {"2026-03": "passed", "2026-04": "failed"}
        bmfkit.remove("2026-03", yes=True)
        assert bmfkit.backfill(source="workspace")["status"].to_list() == ["fresh"]
        left = {path.relative_to(root).as_posix() for path in root.rglob("*2026_03*") if path.suffix != ".lock"}
        assert left == {"data/raw/bmf_2026_03", "data/raw/bmf_2026_03.json"}
        assert "2026-03" not in index()
        shutil.rmtree("in")
        assert bmfkit.run(2026, 3).rows == 1200

    def test_the_last_copy_of_a_month_takes_force(self, build):
        build()
        shutil.rmtree("data/raw/bmf_2026_04")
        with pytest.raises(bmfkit.DataError, match="could never be rebuilt"):
            bmfkit.remove("2026-04", yes=True)
        bmfkit.remove("2026-04", yes=True, force=True)
        assert bmfkit.vintages().is_empty()

    def test_it_takes_a_failed_month_off_the_index(self, build):
        with pytest.raises(bmfkit.GateError):
            build(BAD_EIN)
        bmfkit.remove("2026-04", yes=True)
        assert "2026-04" not in index()
        with pytest.raises(bmfkit.NotFoundError):
            bmfkit.remove("2026-04")

    def test_a_future_month_that_is_already_there_is_never_the_default(self, build):
        build(vintage="2026-03")
        path = build().paths["manifest_json"]
        future = json.loads(path.read_text()) | {"vintage": "2062-04", "release": "2062-04"}
        path.with_name("bmf_2062_04_manifest.json").write_text(json.dumps(future))
        assert default() == "2026-04"
        assert bmfkit.overdue(10_000) == ["2062-04 is in the future. Run `bmfkit remove 2062-04`."]


class TestReaders:
    @pytest.mark.posix
    def test_a_held_scan_keeps_its_answer(self, build):
        build()
        held = bmfkit.scan()
        build(organizations(900))
        assert held.collect().height == 40
        assert bmfkit.load().height == 900

    @pytest.mark.posix
    def test_answers_during_rebuilds_are_old_or_new_or_a_plain_message(self, build):
        build(vintage="2026-03")
        build()
        rebuilder = threading.Thread(target=lambda: [build(organizations(rows)) for rows in (300, 600, 900)])
        rebuilder.start()
        seen = set()
        while rebuilder.is_alive():
            try:
                bmfkit.search("food bank")
                seen.add(bmfkit.diff().added.height)
            except bmfkit.DataError as error:
                assert "Try again" in str(error)
        assert 0 in seen <= {0, 260, 560, 860}

    def test_a_file_that_cannot_be_replaced_holds_back_only_itself(self, build, monkeypatch):
        build(vintage="2026-03")
        csv, replace = build().paths["processed_csv"], Path.replace

        def as_windows_would(source, target):
            if target == csv:
                raise PermissionError(13, "Access is denied", str(source), None, str(target))
            return replace(source, target)

        with monkeypatch.context() as excel:
            excel.setattr(Path, "replace", as_windows_would)
            with pytest.raises(bmfkit.BmfError, match=r"2026_04_processed\.csv could not be replaced"):
                build(organizations(41))
            with pytest.warns(bmfkit.BmfWarning, match=r"2026_04_processed\.csv could not be replaced"):
                assert bmfkit.load().height == 41
            with warnings.catch_warnings(action="error"):
                assert bmfkit.load("2026-03").height == 40
                assert build(organizations(42), "2026-05").report.change["before"] == 41
        assert set(bmfkit.verify()["status"]) == {"ok"}
        assert pl.read_csv(csv).height == 41


def test_absence_from_the_nation_is_a_delisting(build, root):
    nation = several_states(states(), 2)
    for month, rows in ((3, nation), (4, nation[1:])):
        for number, part in enumerate(rows.iter_slices(26), 1):
            write(part, root / f"{month}/eo{number}.csv")
        bmfkit.run(2026, month, str(month), accept="national_row_floor")
    assert bmfkit.unified()["exit_reason"].drop_nulls().to_list() == ["delisted"]
    assert bmfkit.diff().note is None
