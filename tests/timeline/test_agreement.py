"""On random histories, every call agrees with plain set arithmetic, and so with the other calls."""

import random
import shutil
import tempfile
from itertools import pairwise
from pathlib import Path

import polars as pl
import pytest
from factory import edit, organizations, write
from hypothesis import given, settings, strategies as st

import bmfkit

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("agreement"),
    pytest.mark.filterwarnings("ignore::bmfkit.BmfWarning"),
]
MONTHS = ["2021-03", "2021-11", "2022-09", "2022-12", "2024-08", "2025-02"]
SCOPES = [("WY",), ("MT", "WY"), ("MT",)]
FLOWS = ["start", "births", "returns", "moved_in", "exits", "moved_out", "coverage_change", "end"]
EINS = [f"07-{number:07}" for number in range(1, 17)]

#: Each history maps some months to the states that they cover.
histories = st.dictionaries(st.sampled_from(MONTHS), st.sampled_from(SCOPES), min_size=2).map(
    lambda scopes: dict(sorted(scopes.items()))
)
filter_choices = st.sampled_from([{}, {"subsection": 3}, {"subsection": 4}])


def records(month, scope):
    """Map the EINs that a month lists to their state and subsection, which change at random."""
    chance = random.Random(month)
    listed = {EINS[0]: ("WY", 3), EINS[1]: ("MT", 3)}  # so that no state is ever empty
    for ein in EINS[2:]:
        if chance.random() < 0.6:
            listed[ein] = (chance.choice(["WY", "MT"]), chance.choice([3, 4]))
    return {ein: record for ein, record in listed.items() if record[0] in scope}


@pytest.fixture(scope="module")
def workspace_of(tmp_path_factory):
    """Build each month under each scope once. A history's workspace is then made by copying files."""
    home = tmp_path_factory.mktemp("agreement")
    for scope in SCOPES:
        for month in MONTHS:
            rows = pl.concat(
                edit(organizations(1, state, first=int(ein[3:])), [0], SUBSECTION=f"0{subsection}")
                for ein, (state, subsection) in records(month, scope).items()
            )
            bmfkit.run(source=write(rows, home / f"in/{month}.csv"), root=home / "".join(scope), outputs="parquet")

    def assemble(history):
        root = Path(tempfile.mkdtemp(dir=home))
        (root / "data/processed").mkdir(parents=True)
        for month, scope in history.items():
            for path in (home / "".join(scope) / "data/processed").glob(f"bmf_{month.replace('-', '_')}_*"):
                shutil.copy(path, root / "data/processed")
        return root

    return assemble


def expected_flows(history, start, end, subsection=None):
    old, new = records(start, history[start]), records(end, history[end])
    was_member = {ein for ein in old if subsection in (None, old[ein][1])}
    is_member = {ein for ein in new if subsection in (None, new[ein][1])}
    last_state = {}
    for month in history:
        if month < start:
            last_state |= {ein: state for ein, (state, _) in records(month, history[month]).items()}

    gone, arrived = was_member - set(new), is_member - set(old)
    exits = {ein for ein in gone if old[ein][0] in history[end]}
    entries = {ein for ein in arrived if new[ein][0] in history[start]}
    births = entries - set(last_state)
    returns = {ein for ein in entries if last_state.get(ein) in history[start]}
    moved_in = (is_member - was_member - arrived) | (entries - births - returns)
    moved_out = was_member - is_member - gone
    coverage_change = len(arrived - entries) - len(gone - exits)
    sizes = map(len, (was_member, births, returns, moved_in, exits, moved_out))
    return (*sizes, coverage_change, len(is_member))


@given(history=histories, filters=filter_choices)
def test_births_and_exits_equal_set_arithmetic(workspace_of, history, filters):
    for row in bmfkit.births_and_exits(root=workspace_of(history), **filters).iter_rows(named=True):
        expected = expected_flows(history, row["start_vintage"], row["end_vintage"], **filters)
        assert tuple(row[name] for name in FLOWS) == expected


@given(history=histories, filters=filter_choices, by=st.sampled_from([None, "state", ["subsection", "kind"]]))
def test_start_plus_net_is_end_and_the_next_start(workspace_of, history, filters, by):
    years = bmfkit.births_and_exits(by, root=workspace_of(history), **filters)
    assert (years["start"] + years["net"]).equals(years["end"])
    totals = years.group_by("year", maintain_order=True).agg(pl.sum("start", "end"))
    assert totals["start"][1:].to_list() == totals["end"][:-1].to_list()


@given(history=histories, filters=filter_choices, by=st.sampled_from([None, "state"]), data=st.data())
def test_a_later_month_never_changes_a_past_year(workspace_of, history, filters, by, data):
    later = data.draw(st.sampled_from(list(history)[1:]))
    earlier = {month: scope for month, scope in history.items() if month < later}
    then = bmfkit.births_and_exits(by, root=workspace_of(earlier), **filters)
    root = workspace_of(history)
    is_past = pl.col("year") < int(later[:4])
    assert bmfkit.births_and_exits(by, root=root, **filters).filter(is_past).equals(then.filter(is_past))
    assert bmfkit.births_and_exits(by, root=root, as_of=max(earlier), **filters).equals(then)


@settings(max_examples=15)
@given(history=histories)
def test_diff_and_the_panel_agree_with_births_and_exits(workspace_of, history):
    root = workspace_of(history)
    panel = bmfkit.panel(root=root)
    for before, year in pairwise(bmfkit.births_and_exits(root=root).iter_rows(named=True)):
        assert panel.filter(year=year["year"]).height == year["end"]
        assert panel.filter("is_entry", year=year["year"]).height == year["births"] + year["returns"] + year["moved_in"]
        assert panel.filter("is_exit", year=before["year"]).height == year["exits"]
        if set(history[year["start_vintage"]]) & set(history[year["end_vintage"]]):
            diff = bmfkit.diff(year["start_vintage"], year["end_vintage"], root=root)
            entries = diff.added["entry"].to_list()
            assert diff.removed.height == year["exits"]
            assert entries.count("newly_recognized") + entries.count("returned_or_moved_in") == year["births"]
            assert (entries.count("returned"), entries.count("moved_in")) == (year["returns"], year["moved_in"])


@settings(max_examples=15)
@given(history=histories, ein=st.sampled_from(EINS))
def test_the_unified_table_and_history_agree_with_spells(workspace_of, history, ein):
    root = workspace_of(history)
    spells = bmfkit.spells(root=root)
    summary = spells.group_by("ein", maintain_order=True).agg(
        pl.first("first_vintage"),
        pl.last("last_vintage", "exit_vintage", "exit_reason"),
        pl.col("is_start_observed").slice(1).sum(),
    )
    columns = ["ein", "first_vintage_ym", "last_vintage_ym", "exit_vintage_ym", "exit_reason", "gap_count"]
    assert bmfkit.unified(root=root, columns=columns).sort("ein").rows() == summary.rows()
    if ein in spells["ein"]:
        absences = bmfkit.history(ein, root=root).filter(pl.col("event").is_in(["gap", "left"]))
        assert absences["vintage"].to_list() == spells.filter(ein=ein)["exit_vintage"].drop_nulls().to_list()


@given(history=histories)
def test_a_later_month_never_changes_a_spell_that_has_ended(workspace_of, history):
    root = workspace_of(history)
    columns = ["ein", "first_vintage", "last_vintage", "exit_vintage"]
    ended = bmfkit.spells(root=root, as_of=list(history)[-2]).drop_nulls("exit_vintage")
    assert set(ended[columns].rows()) <= set(bmfkit.spells(root=root)[columns].rows())


@given(months=st.sets(st.sampled_from(MONTHS), min_size=1).map(sorted), scope=st.sampled_from(SCOPES))
def test_spells_are_the_runs_of_months_that_list_an_ein(workspace_of, months, scope):
    expected = []
    for ein in EINS:
        first = None
        for before, month in pairwise([None, *months, None]):
            is_listed = month is not None and ein in records(month, scope)
            if is_listed and not first:
                first, prior = month, before
            elif first and not is_listed:
                expected.append((ein, prior, first, before, month))
                first = None
    spells = bmfkit.spells(root=workspace_of(dict.fromkeys(months, scope)))
    assert spells.select("ein", "prior_vintage", "first_vintage", "last_vintage", "exit_vintage").rows() == expected
