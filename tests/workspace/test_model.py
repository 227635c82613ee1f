"""Runs, reissues, scopes, failures, backfills, prunes and removals in any order, against a model of the workspace.

For a longer search: MODEL_SEQUENCES=200 pytest tests/workspace/test_model.py -s --timeout 0
"""

import os
import shutil
import tempfile
import warnings
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import polars as pl
import pytest
from factory import as_bytes, as_mirror, edit, organizations, write
from hypothesis import Phase, settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

import bmfkit
from bmfkit.core.vintage import month_number, shift

SEQUENCES = int(os.environ.get("MODEL_SEQUENCES", 6))
STATES = ("ID", "MT", "WY")
MOST_ROWS = 1010
GATES = ["unusable_eins", "state_shrinks", "lost_states", "reissue_shrinks"]


@dataclass(frozen=True)
class Content:
    states: tuple
    rows: int  # in each state
    has_bad_ein: bool
    is_mirror: bool

    def release(self, month):
        return shift(month, -1) if self.is_mirror else month


@cache
def bytes_of(content, month):
    """Make a file that keeps each state's highest EINs and differs by month, so it is neither a cut nor a repeat."""
    states = [organizations(MOST_ROWS, each, 1 + 10_000 * STATES.index(each)) for each in content.states]
    frame = edit(pl.concat(rows.tail(content.rows) for rows in states), [1], NAME=f"FUND OF {month}")
    frame = edit(frame, [0], EIN="x") if content.has_bad_ein else frame
    return as_mirror(frame) if content.is_mirror else as_bytes(frame)


@dataclass
class Vintage:
    name: str
    release: str
    content: Content
    has_csv: bool
    replaced: Content | None = None
    accepted: set = field(default_factory=set)
    passed: bool = True

    @property
    def order(self):
        return self.release, self.name


def faults(vintage, others):
    content = vintage.content
    earlier = [each for each in others if each.passed and each.order < vintage.order]
    earlier = sorted(earlier, key=lambda each: each.order, reverse=True)
    earlier = [each for each in earlier if set(each.content.states) & set(content.states)]

    def is_recent(other):
        return month_number(vintage.release) - month_number(other.release) <= 6

    found = {"unusable_eins"} if content.has_bad_ein else set()
    for state in content.states:
        last = next((each for each in earlier if state in each.content.states), None)
        if last and is_recent(last) and last.content.rows >= 1000 and content.rows < 0.8 * last.content.rows:
            found.add("state_shrinks")
    last = next((each for each in earlier if not set(each.content.states) < set(content.states)), None)
    if (
        last
        and is_recent(last)
        and 0 < 2 * len(set(last.content.states) - set(content.states)) < len(last.content.states)
    ):
        found.add("lost_states")
    if (old := vintage.replaced) and set(old.states) & set(content.states) and content.rows < 0.98 * old.rows:
        found.add("reissue_shrinks")
    return found


months = st.sampled_from(["2026-04", "2026-03", "2026-05", "2025-06"])
seldom = st.sampled_from([False, False, False, True])
contents = st.builds(
    Content,
    states=st.sampled_from([STATES, ("WY",), ("MT", "WY"), ("ID",)]),
    rows=st.sampled_from([1000, MOST_ROWS, 300]),
    has_bad_ein=seldom,
    is_mirror=seldom,
)


class Workspace(RuleBasedStateMachine):
    steps = 0

    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp(dir="."))
        self.vintages = {}
        self.latest = {}  # by month and release, the content and place last taken up; the latest last
        self.offered = []
        self.raw_files = {}

    def teardown(self):
        shutil.rmtree(self.root)

    def expect(self, month, content, place, *, strict=True, accept=False, overwrite=False, lean=False, takes=True):
        """Update the model as a run should, and give the error that it should raise."""
        release, name, holder = content.release(month), month, self.vintages.get(month)
        if release != month and (f"{month}-nccs" in self.vintages or (holder and holder.release != release)):
            name = f"{month}-nccs"
        displaced = holder if name == month and holder and holder.release != release else None
        old = None if displaced else self.vintages.get(name)
        is_same = bool(old) and old.content == content
        if old and not is_same and not overwrite:
            is_reissue = old.content.states == content.states and (month, old.content, place) in self.offered
            if not (is_reissue or set(old.content.states) < set(content.states)):
                return bmfkit.UsageError
        if takes:
            self.latest.pop((month, release), None)
            self.latest[month, release] = (content, place)

        new = Vintage(name, release, content, not lean or bool(old and old.has_csv))
        if is_same:
            new = replace(new, replaced=old.replaced, accepted=set(old.accepted))
        elif old:
            was_larger = (
                old.replaced and old.replaced.states == old.content.states and old.replaced.rows > old.content.rows
            )
            new.replaced = old.content if old.passed and (old.accepted or not was_larger) else old.replaced
        found = faults(new, self.vintages.values())
        if accept:
            new.accepted |= found
        if found - new.accepted and (strict or (old and old.passed and not is_same and not overwrite)):
            return bmfkit.GateError
        if displaced:
            self.vintages[f"{month}-nccs"] = replace(displaced, name=f"{month}-nccs")
        self.vintages[name] = new
        self.judge_all()
        return None

    def judge_all(self):
        for vintage in sorted(self.vintages.values(), key=lambda each: each.order):
            vintage.passed = not faults(vintage, self.vintages.values()) - vintage.accepted

    def run(self, expected, month, source=None, accept=False, **options):
        try:
            result = bmfkit.run(
                *map(int, month.split("-")), source, self.root, accept=GATES if accept else None, **options
            )
        except bmfkit.BmfError as error:
            assert type(error) is expected, error
        else:
            assert expected is None  # and a gate that only warns across a long gap is recorded as accepted too
            self.vintages[result.vintage].accepted |= {check.name for check in result.report.with_status("accepted")}

    def offer(self, month, content, place):
        self.offered.append((month, content, place))
        return write(bytes_of(content, month), self.root / place / f"{month}.csv")

    @rule(month=months, content=contents, place=st.sampled_from("aab"), lax=seldom, accept=seldom, overwrite=seldom)
    def run_a_source(self, month, content, place, lax, accept, overwrite):
        source = self.offer(month, content, place)
        expected = self.expect(month, content, place, strict=not lax, accept=accept, overwrite=overwrite)
        self.run(expected, month, source, accept, strict=not lax, replace=overwrite)

    @rule(month=months, content=contents)
    def backfill_a_folder(self, month, content):
        source = self.offer(month, content, "a")
        expected = self.expect(month, content, "a", lean=True)
        outcome = bmfkit.backfill(month, month, source.parent, root=self.root).row(0, named=True)
        assert (outcome["status"] == "failed") == bool(expected), outcome

    @precondition(lambda self: self.latest)
    @rule(data=st.data(), accept=st.booleans())
    def run_from_the_workspace(self, data, accept):
        month = data.draw(st.sampled_from(sorted({month for month, _ in self.latest})))
        holder, has_second_name = self.vintages.get(month), f"{month}-nccs" in self.vintages
        releases = [month, *([holder.release] if holder else [] if has_second_name else [shift(month, -1)])]
        candidates = [held for key, held in self.latest.items() if key[0] == month and key[1] in releases]
        if candidates:
            self.run(self.expect(month, *candidates[-1], accept=accept, takes=False), month, accept=accept)

    @precondition(lambda self: self.vintages)
    @rule(force=st.booleans())
    def backfill_the_workspace(self, force):
        built = sorted({name[:7] for name in self.vintages})
        for month in built:
            outcomes = dict(
                bmfkit.backfill(month, month, "workspace", root=self.root, force=force)
                .select("vintage", "status")
                .rows()
            )
            for name, status in outcomes.items():
                assert status == ("failed" if not self.vintages[name].passed else "built" if force else "fresh")

    @precondition(lambda self: self.vintages)
    @rule()
    def prune(self):
        bmfkit.prune(root=self.root, yes=True)

    @precondition(lambda self: len(self.vintages) > 1)
    @rule(data=st.data())
    def remove(self, data):
        gone = self.vintages.pop(data.draw(st.sampled_from(sorted(self.vintages))))
        self.latest.pop((gone.name[:7], gone.release), None)
        self.judge_all()
        bmfkit.remove(gone.name, root=self.root, yes=True)

    @invariant()
    def every_vintage_is_there_and_whole(self):
        Workspace.steps += 1
        ordered = sorted(self.vintages.values(), key=lambda each: each.order)
        assert bmfkit.vintages(self.root).select("vintage", "release", "rows", "verdict").rows() == [
            (
                each.name,
                each.release,
                each.content.rows * len(each.content.states),
                "passed" if each.passed else "failed",
            )
            for each in ordered
        ]
        if ordered:
            files = bmfkit.verify(root=self.root)
            assert set(files["status"]) <= {"ok", "pruned"}
            with_csv = files.filter(pl.col("path").str.ends_with("processed.csv"))["vintage"]
            assert list(with_csv) == [each.name for each in ordered if each.has_csv]

    @invariant()
    def no_raw_copy_changes(self):
        now = {path: path.read_bytes() for path in self.root.glob("data/raw/**/*.csv")}
        assert self.raw_files.items() <= now.items()
        self.raw_files = now

    @precondition(lambda self: self.vintages)
    @invariant()
    def the_right_vintage_answers(self):
        def best(vintages):
            ordered = sorted(vintages, key=lambda each: each.order)
            return [each for each in ordered if each.passed] or ordered

        trusted = best(self.vintages.values())
        recent = [each for each in trusted if month_number(trusted[-1].release) - month_number(each.release) <= 6]
        default = max(recent, key=lambda each: (len(each.content.states), each.order))
        assert bmfkit.vintages(self.root).filter("is_default")["vintage"].item() == default.name
        with warnings.catch_warnings(record=True, action="always") as said:
            assert bmfkit.count(root=self.root)["count"].item() == default.content.rows * len(default.content.states)
        assert bool(said) == (
            not default.passed or any(each.release > default.release for each in self.vintages.values())
        )
        for state in STATES:
            if covering := [each for each in self.vintages.values() if state in each.content.states]:
                assert bmfkit.count(state=state, root=self.root)["count"].item() == best(covering)[-1].content.rows


@pytest.mark.slow
def test_the_workspace_does_as_its_model():
    with warnings.catch_warnings(action="ignore"):
        run_state_machine_as_test(
            Workspace, settings=settings(max_examples=SEQUENCES, phases=[Phase.generate], stateful_step_count=20)
        )
    print(f"{Workspace.steps:,} steps")
    assert Workspace.steps > SEQUENCES
