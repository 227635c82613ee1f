"""This changed, so that reruns. Checkpoints go by the code's text, and stored months by its rule versions."""

import shutil

import polars as pl
import pytest
from factory import organizations, write

import bmfkit
from bmfkit.core.files import STAGE_NAMES
from bmfkit.transforms.stages import STAGES

pytestmark = pytest.mark.slow

EVERY_STAGE = [stage.name for stage in STAGES]
OUTPUTS = ["post-validation", "intermediate", "processed"]
WHAT_RUNS = """
print(bmfkit.vintages()["is_outdated"][0], bmfkit.backfill(source="workspace", dry_run=True)["status"][0])
print(*(phase.name for phase in bmfkit.run(2026, 4).phases if phase.status == "done"))
"""


def comment_in(file):
    return file, "\n\n", "\n\n# a comment\n"


@pytest.mark.parametrize(
    ("file", "reruns"),
    [
        ("transforms/temporal.py", ["temporal", *OUTPUTS]),
        ("transforms/identity/names.py", ["identity", *OUTPUTS]),
        ("transforms/text.py", ["pre-validation", *EVERY_STAGE, *OUTPUTS]),
        ("lookups.py", ["pre-validation", *EVERY_STAGE, *OUTPUTS]),
    ],
)
def test_an_edit_reruns_what_rests_on_it_but_outdates_no_month(build, edited_bmfkit, file, reruns):
    build()
    assert edited_bmfkit(WHAT_RUNS, comment_in(file)).split() == ["False", "fresh", *reruns]


def test_changed_code_is_never_served_from_an_old_checkpoint(build, edited_bmfkit):
    build()
    edit = ("transforms/financial.py", ".then(filed(field))", ".then(filed(field) * 0)")
    edited_bmfkit("bmfkit.run(2026, 4)", edit)
    assert bmfkit.load()["revenue_amount"].max() == 0


def test_a_new_rule_version_outdates_a_month_that_stays_readable(build, edited_bmfkit):
    build()
    script = """
print(bmfkit.vintages()["is_outdated"][0], bmfkit.unified().height)
print(bmfkit.backfill(source="workspace").row(0), bmfkit.vintages()["is_outdated"][0])
"""
    printed = edited_bmfkit(
        script, ("transforms/stages.py", '"filing",\n    version=', '"filing",\n    version=100 + ')
    )
    assert printed == "True 40\n('2026-04', 'built', 40, None, 'the rules of filing changed', 'bmf') False"


def test_another_polars_makes_every_checkpoint_stale(build, monkeypatch):
    build()
    monkeypatch.setattr(pl, "__version__", "9.9")
    assert bmfkit.status()["reason"].str.ends_with("to 9.9").to_list() == [True] * 7
    assert {phase.status for phase in build().phases[1:]} == {"done"}


def test_backfill_rebuilds_a_month_whose_source_changed(root):
    write(organizations(), root / "months/2026-04.csv")
    assert [bmfkit.backfill(source="months")["status"][0] for _ in range(2)] == ["built", "fresh"]
    write(organizations(41), root / "months/2026-04.csv")
    before = shutil.copytree(root / "data", root / "before")
    assert bmfkit.backfill(source="months", dry_run=True).row(0)[1:] == (
        "would build",
        None,
        None,
        "the input changed",
        "bmf",
    )
    assert (before / "runs.jsonl").read_text() == (root / "data/runs.jsonl").read_text()
    assert bmfkit.backfill(source="months")["status"][0] == "built"
    assert bmfkit.load().height == 41


def test_every_bundled_stage_is_keyed_by_its_own_files():
    assert tuple(EVERY_STAGE) == STAGE_NAMES


def test_checkpoints_say_when_they_are_not_of_the_table_that_answers(build):
    build(organizations(40), "2026-03")
    build(organizations(40))
    with pytest.raises(bmfkit.GateError):
        build(organizations(30))
    with pytest.warns(bmfkit.BmfWarning, match="a different source than the built 2026-04 vintage"):
        assert bmfkit.load_checkpoint("raw").height == 30
    build(organizations(40))
    bmfkit.prune("2026-04", yes=True)
    with pytest.warns(bmfkit.BmfWarning, match="2026-04 has no checkpoints, so those of 2026-03 are used"):
        bmfkit.load_checkpoint("raw")
