"""What the workspace remembers: its settings, its lookups, and what each month was allowed."""

import json
from pathlib import Path

import polars as pl
import pytest
from factory import edit, organizations, write

import bmfkit
from bmfkit.lookups import bundled
from bmfkit.pipeline.options import RunContext, RunOptions

pytestmark = pytest.mark.slow


def labelled(label, table="status_code"):
    return {table: bundled(table).with_columns(label=pl.lit(label))}


def labels(vintage=None):
    return set(bmfkit.load(vintage)["status_code_definition"])


def settings(text):
    Path("bmfkit.toml").write_text(text)


def test_lookups_are_kept_until_bundled_is_asked_for(build, cli):
    build(vintage="2026-03", lookups=labelled("Mine"))
    assert bmfkit.run(2026, 3).status == "unchanged"
    assert set(bmfkit.status()["status"]) == {"fresh"}
    build(lookups=labelled("Also mine", "organization_code"))
    assert labels() == {"Mine"}
    assert bmfkit.sql("select distinct label from status_code").rows() == [("Mine",)]
    assert bmfkit.validate(bmfkit.load()).passed
    assert bmfkit.backfill(source="workspace")["status"].to_list() == ["built", "fresh"]
    assert labels("2026-03") == {"Mine"}

    cli("run", "--year", 2026, "--month", 4, "--lookups", "bundled")
    assert "Mine" not in labels() | set(bmfkit.lookup("status_code")["label"])
    assert bmfkit.vintages()["is_outdated"].to_list() == [True, False]


def test_only_what_differs_from_the_bundled_tables_is_kept(build):
    word = pl.DataFrame({"word": ["ELKCO"], "spelling": ["ElkCo"]})
    build(lookups={"status_code": bundled("status_code"), "name_word": pl.concat([bundled("name_word"), word])})
    assert json.loads(Path("data/lookups.json").read_text())["tables"] == {"name_word": word.to_dicts()}
    assert build().status == "unchanged"


def test_trying_lookups_keeps_nothing(build):
    build()
    bmfkit.status(lookups=labelled("Mine"))
    bmfkit.preview(lookups=labelled("Mine"))
    build(lookups=labelled("Mine"), dry_run=True)
    with pytest.raises(bmfkit.GateError):
        build(edit(organizations(), [0], EIN="x"), "2026-05", lookups=labelled("Mine"))
    assert build().status == "unchanged"


def test_lookups_in_the_settings_are_read_on_every_run(build, root):
    settings('lookups = "mine"')
    for label in ("First", "Second"):
        write(labelled(label)["status_code"], root / "mine/status_code.csv")
        build()
        assert labels() == {label}
    build(lookups=labelled("Given"))
    with pytest.warns(bmfkit.BmfWarning, match="status_code lookups saved by an earlier run"):
        assert build().status == "unchanged"


def test_a_rebuild_keeps_the_files_the_lookups_and_what_was_allowed(build):
    faulty = edit(edit(organizations(), [0], EIN="x"), [1], RULING="Mar-95")
    result = build(faulty, lookups=labelled("Mine"), accept="unusable_eins", tolerances={"unparsed_values": 0.5})
    outcome = bmfkit.backfill(source="workspace", lookups=labelled("Newer", "organization_code"))
    assert outcome.row(0) == ("2026-04", "built", 40, None, "the lookup table organization_code changed", "bmf")
    assert set(pl.read_csv(result.paths["processed_csv"])["organization_code_definition"]) == {"Newer"}
    assert result.paths["intermediate_parquet"].exists()
    assert labels() == {"Mine"}
    assert bmfkit.vintages()["verdict"][0] == "passed"
    with pytest.raises(bmfkit.GateError, match="unusable_eins"):  # new content starts afresh
        build(edit(faulty, [2], NAME="OTHER"))


def test_outputs_and_tolerances_come_from_the_settings_unless_given(build):
    settings('outputs = ["parquet"]\n[tolerances]\nunparsed_values = 0.5')
    faulty = edit(organizations(), [1], RULING="Mar-95")
    assert "processed_csv" not in build(faulty, "2026-03").paths
    assert "processed_csv" in build(faulty, outputs="csv").paths
    with pytest.raises(bmfkit.GateError, match="unparsed_values"):
        build(faulty, "2026-05", tolerances={"unparsed_values": 0})


def test_an_option_beats_the_environment_which_beats_the_file(monkeypatch):
    def bucket(**options):
        return RunContext.of(RunOptions(endpoints=bmfkit.Endpoints(**options))).endpoints.bucket

    assert bucket() == "nccsdata"
    settings('[endpoints]\nbucket = "file"')
    assert bucket() == "file"
    assert bucket(bucket="nccsdata") == "nccsdata"
    monkeypatch.setenv("BMFKIT_BUCKET", "environment")
    assert bucket() == "environment"
    assert bucket(bucket="option") == "option"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('lookup = "x"', "bmfkit.toml.*Did you mean lookups"),
        ('[endpoints]\nbuckt = "x"', "Did you mean bucket"),
        ("[tolerances]\nstate_shrink = 1", "Did you mean state_shrinks"),
        ('[tolerances]\nstate_shrinks = "much"', "bmfkit.toml.*tolerances"),
        ("outputs = [", "bmfkit.toml"),
        ('transforms = ["absent.py"]', "absent.py, which cannot be read"),
    ],
)
def test_bad_settings_stop_a_run_and_alert_the_monitor_but_not_a_reader(build, text, message):
    build()
    settings(text)
    with pytest.raises(bmfkit.UsageError, match=message):
        build()
    assert "last run" in bmfkit.overdue(10_000)[0]
    with pytest.warns(bmfkit.BmfWarning, match="Cannot tell which vintages are outdated"):
        assert bmfkit.vintages()["rows"][0] == bmfkit.load().height


def test_preview_shows_each_column_that_would_change_and_changes_nothing(build, root, cli):
    build(edit(edit(organizations(), range(40), STATUS="01"), [3, 4], STATUS="25"))
    assert bmfkit.preview().is_empty()
    bmfkit.prune(yes=True)
    files = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    table = bundled("status_code")
    old = table.filter(code="25")["label"].item()
    mine = table.with_columns(pl.col("label").replace(old, "Ending"))
    changes = bmfkit.preview("2026-04", lookups={"status_code": mine})
    assert changes.rows() == [("status_code_definition", "changed", 2, [old], ["Ending"], ["07-0000004"])]
    assert files == {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    assert "->  Ending" in cli("preview", "--lookups", write(mine, root / "mine/status_code.csv")).stdout
