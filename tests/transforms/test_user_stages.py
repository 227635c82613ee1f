"""A user's own transforms, named in bmfkit.toml."""

import runpy
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import polars as pl
import pytest
from factory import organizations, write
from polars.testing import assert_frame_equal

import bmfkit
from bmfkit.core.threads import Cancelled
from bmfkit.lookups import BUNDLED, bundled
from bmfkit.transforms.user_stages import UserStage, reporting_exits

HEAD = """import polars as pl
import sys
from bmfkit.transforms import Column, Rule, between, code_transform, transform
"""
REGIONS = """
@code_transform
def transform_region(recipe):
    return [Column("region", pl.String, recipe.look_up(pl.col("org_addr_state"), "regions", "region"), "Our region.")]

@code_transform
def transform_desk(recipe):
    desk = pl.col("region") + "/" + pl.col("status_code_definition").str.head(3) + "/" + pl.col("STATUS")
    return [Column("desk", pl.String, desk, "Who handles it.")]
"""


def column(declaration):
    return f"\n@transform\ndef transform_mine(recipe):\n    return [Column({declaration})]\n"


def install(**files):
    for name, body in files.items():
        Path(f"{name}.py").write_text(HEAD + body)
    Path("regions.csv").write_text("state,region\nWY,Mountain\n")
    Path("bmfkit.toml").write_text(f"transforms = {[f'{name}.py' for name in files]}")


def stages_run(result):
    return [phase.name for phase in result.phases[1:-3] if phase.status == "done"]


@pytest.mark.slow
def test_a_column_goes_from_its_file_to_every_output(build):
    install(ours=REGIONS)
    result = build()
    assert bmfkit.load().row(0)[-2:] == ("Mountain", "Mountain/Unc/01")
    assert pl.read_csv(result.paths["processed_csv"]).columns[-2:] == ["region", "desk"]
    assert_frame_equal(pl.read_parquet(result.paths["intermediate_parquet"]), bmfkit.load_checkpoint("ours"))
    entry = ("region", "String", "Our region.", "org_addr_state", "ours", "transform_region", "regions")
    assert bmfkit.dictionary("our region").rows() == [entry]
    assert pl.read_csv(result.paths["data_dictionary_csv"]).row(-2) == (*entry, 0, 0, 1, "Mountain")
    assert bmfkit.explain(70000001).row(-2)[:4] == ("region", "Mountain", "org_addr_state", "WY")
    assert bmfkit.count("region").row(0)[:2] == ("Mountain", 40)


@pytest.mark.slow
def test_an_edit_reruns_only_the_stages_that_depend_on_it(build):
    size = column('"size", pl.Int64, pl.col("asset_amount") // 1000, "Thousands."')
    install(ours=REGIONS, sizes=size)
    build()
    assert stages_run(build()) == []
    install(ours=REGIONS, sizes=size.replace("1000", "10"))
    assert stages_run(build()) == ["sizes"]
    Path("regions.csv").write_text("state,region\nWY,West\n")
    assert bmfkit.status().filter(status="stale")["reason"].to_list() == ["the lookup table regions.csv changed"]
    assert stages_run(build()) == ["ours"]
    relabeled = {"status_code": bundled("status_code").with_columns(label=pl.lit("New"))}
    assert stages_run(build(lookups=relabeled)) == ["classification", "ours"]
    assert bmfkit.load()["desk"][0] == "West/New/01"


@pytest.mark.slow
def test_a_comment_outdates_no_month_and_other_edits_do(build):
    install(ours=REGIONS)
    build()
    install(ours=REGIONS + "# a comment")
    assert bmfkit.backfill(source="workspace")["status"][0] == "fresh"
    install(ours=REGIONS.replace('"/"', '"-"'))
    assert bmfkit.preview().select("column", "change", "rows_changed").rows() == [("desk", "changed", 40)]
    assert bmfkit.backfill(source="workspace")["reason"][0] == "the rules of ours changed"
    Path("bmfkit.toml").unlink()
    assert bmfkit.preview()["change"].to_list() == ["removed"] * 2


@pytest.mark.slow
def test_a_columns_rule_is_enforced(build):
    install(ours=column('"month", pl.Int32, pl.col("accounting_period") + 1, "The next month.", between(1, 12)'))
    with pytest.raises(bmfkit.GateError, match=r"(?s)processed_schema failed.*'month'.*'13'"):
        build()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (column('"ein", pl.String, pl.col("EIN"), ""'), "line 5, in transform_mine: The name ein is taken"),
        (column('"city", pl.String, pl.col("CITY"), ""'), "The name city is taken"),
        (column('"is_active", pl.Boolean, pl.lit(True), ""'), "The name is_active is taken"),
        (column('"My Column", pl.String, pl.col("CITY"), ""'), "lower case"),
        (column('"mine", pl.List(pl.String), pl.col("CITY").str.split(" "), ""'), "a CSV cannot hold"),
        (column('"mine", pl.String, pl.col("org_knd"), ""'), "in transform_mine: .*Did you mean org_kind"),
        (column('"mine", pl.Int64, pl.col("NAME"), ""'), "line 5, in transform_mine: InvalidOperationError"),
        (column('"mine", pl.String, undefined, ""'), "line 7, in transform_mine: NameError"),
        (column('"mine", pl.String, recipe.look_up(pl.col("STATE"), "nowhere"), ""'), "line 7, .*nowhere.csv"),
        (column('"kind", pl.String, pl.col("CITY"), ""'), "The name kind is taken"),
        (column('"mine", pl.String, "CITY", ""'), "needs an expression"),
        (column('"mine", pl.Int32, pl.col("asset_amount") / 3, ""'), "computed with fractions"),
        (column('"mine", pl.String, pl.col("CITY"), "", between(0, 9)'), "line 5, in transform_mine: .*Error"),
        (REGIONS + "def transform_forgotten(recipe): pass", "transform_forgotten needs @transform"),
        ("\ndef (", "line 5: SyntaxError"),
        ("\n1 / 0", "line 5: ZeroDivisionError"),
        ("\nsys.exit()", r"line 5: The code called sys\.exit\(\)"),
        ("\nsys.exit('no config')", r"line 5: The code called sys\.exit\(no config\)"),
        ("\nraise BaseException('stop')", "line 5: BaseException: stop"),
        ("\nraise GeneratorExit", "line 5: GeneratorExit"),
        (column('"mine", pl.String, sys.exit(0), ""'), r"line 7, in transform_mine: The code called sys\.exit\(0\)"),
        (column('"mine", pl.String, pl.col("CITY"), "", Rule("", lambda _: sys.exit())'), r"line 7, .*sys\.exit"),
        ("\nimport helpers", "line 5: The file imports helpers"),
        ("\nfrom bmfkit.transforms import transform_ein", "has no transform"),
    ],
)
def test_an_error_names_the_file_and_the_line(build, body, message):
    install(ours=body)
    Path("helpers.py").touch()
    with pytest.raises(bmfkit.UsageError, match=rf"ours\.py.*{message}"):
        build()
    assert Path("data/raw/bmf_2026_04/eo.csv").exists()


EXITING_CALLBACK = 'pl.col("STATE").map_elements(lambda _: sys.exit(), return_dtype=pl.Boolean)'


@pytest.mark.slow
@pytest.mark.parametrize(
    "declaration",
    [
        f'"mine", pl.Boolean, {EXITING_CALLBACK}, ""',
        '"mine", pl.String, pl.col("STATE"), "", Rule("", lambda v: v.map_elements(lambda _: sys.exit(), pl.Boolean))',
    ],
    ids=["column", "rule"],
)
def test_an_exit_in_a_callback_is_an_error(build, declaration):
    install(ours=column(declaration))
    with pytest.raises(bmfkit.UsageError, match=r"ours\.py, line 7.*sys\.exit"):
        build()


def test_only_an_exit_from_a_users_file_is_reported_as_theirs(root):
    install(ours=column(f'"mine", pl.Boolean, {EXITING_CALLBACK}, ""'))
    stage = UserStage.read(root / "ours.py")
    [recipe] = stage.recipes(BUNDLED)
    with pytest.raises(bmfkit.UsageError, match=r"ours\.py, line 7: .*sys\.exit\(\)"), reporting_exits([stage]):
        recipe.transform(organizations())
    with pytest.raises(SystemExit), reporting_exits([stage]):
        raise SystemExit


@pytest.mark.slow
def test_the_command_fails_when_the_file_exits(root, cli):
    install(ours="sys.exit(0)")
    source = write(organizations(), root / "2026-04.csv")
    assert "ours.py, line 4" in cli("run", "--source", source, code=2).stderr


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, Cancelled])
def test_an_interruption_is_not_reported_as_an_error_in_the_file(root, interruption):
    install(ours=f"from bmfkit.core.threads import Cancelled\nraise {interruption.__name__}")
    stage = UserStage.read(root / "ours.py")
    with pytest.raises(interruption), reporting_exits([stage]):
        stage.recipes(BUNDLED)


@pytest.mark.slow
def test_a_column_may_have_a_name_that_is_common_for_temporary_columns(build):
    names = ["rank", "net", "row", "index", "entry"]
    install(
        ours=f'@transform\ndef transform_mine(_): return [Column(n, pl.Int32, pl.col("ACCT_PD"), "") for n in {names}]'
    )
    build(pl.concat([organizations(), organizations(1)]))  # The repeated row makes the run number its rows.
    table = bmfkit.load()
    assert table.height == 40
    for name in names:
        assert table[name].to_list() == table["accounting_period"].to_list()


@pytest.mark.slow
def test_a_code_transform_counts_rows_and_not_distinct_values(build):
    install(ours=column('"peers", pl.Int64, pl.len().over("STATE"), ""').replace("@transform", "@code_transform"))
    build()
    assert set(bmfkit.load()["peers"]) == {40}


@pytest.mark.slow
def test_a_code_is_looked_up_with_or_without_its_zeros(build):
    install(ours=column('"mine", pl.String, recipe.look_up(pl.col("status_code"), "status_code"), ""'))
    build()
    assert bmfkit.load()["mine"].to_list() == bmfkit.load()["status_code_definition"].to_list()


@pytest.mark.slow
def test_an_empty_or_dropped_column_gives_a_warning(build):
    install(ours=REGIONS)
    build(organizations(), "2026-03")
    with pytest.warns(bmfkit.BmfWarning, match="region, desk is null in every row"):
        build(organizations(5, "MT", first=100), "2026-02")
    build(organizations(first=2))
    Path("bmfkit.toml").unlink()
    with pytest.warns(bmfkit.BmfWarning, match="2026-04 no longer has region, desk"):
        bmfkit.run(2026, 4)
    assert bmfkit.explain(70000001, last_known=True).row(-2)[:2] == ("region", "Mountain")


def test_a_file_cannot_take_a_stages_name(build):
    install(filing=REGIONS)
    with pytest.raises(bmfkit.UsageError, match=r"Rename .*filing\.py"):
        build()


@pytest.mark.slow
def test_reading_a_workspace_never_runs_its_code(build):
    install(ours=REGIONS)
    build()
    install(ours=REGIONS + '\nopen("ran", "w").close()')
    assert bmfkit.vintages()["is_outdated"][0]
    assert bmfkit.status()["status"][-1] == "stale"
    for table in (bmfkit.load(), bmfkit.unified(), bmfkit.sql("from bmf, vintages"), bmfkit.load_checkpoint("08")):
        assert table["region"][0] == "Mountain"
    assert "region" in bmfkit.explain(70000001)["column"]
    assert not Path("ran").exists()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*different rules:bmfkit.BmfWarning")
def test_months_with_different_columns_are_read_together(build):
    build(organizations(3), "2026-02")
    install(ours=REGIONS)
    build(organizations(3, first=2), "2026-03")
    assert bmfkit.show(70000001, last_known=True).record["region"] is None
    assert "region" not in bmfkit.explain(70000001, last_known=True)["column"]
    with pytest.warns(bmfkit.BmfWarning, match="before 2026-03"):
        found = bmfkit.enrich(pl.DataFrame({"ein": [70000001, 70000002]}), columns="region", last_known=True)
    assert found["region"].to_list() == [None, "Mountain"]
    assert bmfkit.diff(columns="region").removed.rows() == [("07-0000001", None)]
    assert bmfkit.sql("select count(region), count(*) from bmf_all").row(0) == (3, 6)
    assert bmfkit.unified()["region"].null_count() == 1

    install(ours=column('"region", pl.Int32, pl.lit(7), "Now a number."'))
    build(organizations(3, first=3), "2026-04")
    assert bmfkit.unified().sort("ein")["region"].to_list() == [None, "Mountain", "7", "7", "7"]
    assert_frame_equal(bmfkit.unified(), pl.read_parquet(bmfkit.unify(force=True)))


def test_a_transform_that_reads_a_derived_column_works_eagerly_and_lazily():
    install(ours=REGIONS)
    region = runpy.run_path("ours.py")["transform_region"]
    derived = bmfkit.transform(organizations())
    assert_frame_equal(region(derived), region(derived.lazy()).collect())
    assert region(derived)["region"][0] == "Mountain"
    with pytest.raises(bmfkit.UsageError, match=r"lacks the column org_addr_state\. Try bmfkit\.transform"):
        region(organizations())


@pytest.mark.slow
def test_other_processes_can_run_the_stage(root):
    install(ours=REGIONS)
    write(organizations(), root / "months/2026-04.csv")
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert bmfkit.backfill(source="months", executor=pool)["status"].to_list() == ["built"]
    assert bmfkit.load()["region"][0] == "Mountain"
