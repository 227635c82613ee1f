"""What was added, removed and changed between two vintages."""

import json
from typing import get_args

import polars as pl
import pytest
from factory import as_legacy, as_mirror, edit, organizations, several_states
from timeline_data import BASE, numbered_rows, only

import bmfkit
from bmfkit.timeline.field_changes import KINDS, KindOfChange


@pytest.fixture
def changed_codes(build):
    build(BASE, "2026-03")
    after = edit(BASE, [0], REVENUE_AMT="-1234567", NTEE_CD=None, TAX_PERIOD="202506", CITY="LARAMIE")
    after = edit(after, [1], FOUNDATION="04", SORT_NAME="POST 12")
    build(edit(after, [2], FOUNDATION="16"))


@pytest.mark.slow
def test_each_change_has_its_field_and_kind(build):
    build(BASE[:7], "2026-03")
    after = edit(BASE, [1], ZIP="82601-9999")
    after = edit(after, [2], ZIP="82601-9999", STREET="1 NEW RD")
    after = edit(after, [3], NAME="NEW NAME", STATUS="25", NTEE_CD=None, TAX_PERIOD="202512")
    build(after[1:])
    result = bmfkit.diff()
    assert result.added["ein"].to_list() == ["07-0000008"]
    assert result.removed["ein"].to_list() == ["07-0000001"]
    assert numbered_rows(result.changed, "field", "new", "kind") == [
        (4, "STATUS", "25", "exemption"),
        (4, "NAME", "NEW NAME", "name"),
        (3, "STREET", "1 NEW RD", "address"),
        (3, "ZIP", "82601-9999", "address"),
        (4, "NTEE_CD", None, "classification"),
        (4, "TAX_PERIOD", "202512", "filing"),
        (2, "ZIP", "82601-9999", "minor"),
    ]
    assert bmfkit.diff(ein=[70000001, 70000002]).summary["organizations"][:3].to_list() == [0, 1, 1]
    assert [path.name for path in result.export("d.csv")] == ["d_added.csv", "d_removed.csv", "d_changed.csv"]


def test_the_type_of_kind_of_change_lists_every_kind():
    assert list(get_args(KindOfChange)) == list(KINDS)


def test_changes_are_described_in_words_with_exemption_first(changed_codes):
    changed = bmfkit.diff().changed
    assert changed["kind"][:2].to_list() == ["exemption"] * 2
    words = {(number, field): text for number, field, text in numbered_rows(changed, "field", "description")}
    assert words[2, "FOUNDATION"] == "public charity to private foundation"
    assert "509(a)(2)" in words[3, "FOUNDATION"]
    assert words[1, "REVENUE_AMT"] == "$1,000 to -$1,234,567"
    assert words[1, "TAX_PERIOD"] == "December 2021 to June 2025"
    assert words[1, "NTEE_CD"].endswith("(B94) to none")
    assert changed["dba_name"][0] == "Post 12"
    assert "public charity to private foundation" in bmfkit.history(70000002)["description"]


@pytest.mark.parametrize("filters", [{}, {"city": "Casper"}])
def test_net_is_the_change_in_each_groups_count(build, filters):
    rows = edit(organizations(12), range(12), CITY="CASPER")
    build(rows.head(11), "2026-03")
    build(edit(rows.slice(2), [0, 1, 2], CITY="CODY"), "2026-04", strict=False, replace=True)
    counts = bmfkit.diff("2026-03", "2026-04", by="city", **filters).counts.filter(city="CASPER")
    assert counts.select("added", "removed", "moved", "net").row(0) == (1, 2, -3, 7 - 11)


def test_changes_can_be_grouped_and_given_more_columns(changed_codes):
    counts = bmfkit.diff(by="city").counts
    assert counts.select("city", "added", "removed", "changed").rows() == [("CASPER", 0, 0, 2), ("LARAMIE", 0, 0, 1)]
    assert set(bmfkit.diff(columns="county_name").changed["county_name"]) == {"Natrona County"}


@pytest.mark.slow
def test_the_command_prints_one_kind_of_change(changed_codes, cli):
    printed = json.loads(cli("diff", "--kind-of-change", "exemption", "--format", "json").stdout)
    assert [(row["change"], row["field"]) for row in printed] == [("changed", "FOUNDATION")] * 2
    assert "Natrona County" in cli("diff", "--kind-of-change", "exemption", "--columns", "county_name").stdout


@pytest.mark.slow
def test_the_command_reports_options_that_have_no_effect(changed_codes, cli):
    assert "--columns has no effect" in cli("diff", "--columns", "county_name").stderr
    assert "--format has no effect" in cli("diff", "--format", "json", "--output", "d.csv").stderr
    assert "no effect" not in cli("diff", "--columns", "county_name", "--output", "e.csv").stderr
    assert "--on applies only to a watch list. Give the list with --watch." in cli("diff", "--on", "id", code=2).stderr


@pytest.mark.parametrize("keyword", ["on", "sheet"])
def test_a_watch_list_option_needs_a_watch_list(keyword):
    with pytest.raises(bmfkit.UsageError, match=f"{keyword}= applies only to a watch list. Give the list with watch="):
        bmfkit.diff(**{keyword: "Grantees"})


@pytest.mark.slow
def test_each_added_organization_has_a_reason(build):
    build(pl.concat([only(1, 2), edit(only(3), [0], STATE="MT"), organizations(3, "MT", 20)]), "2026-02")
    build(only(1), "2026-03")
    build(edit(only(1, 2, 3, 4, 5), [1, 3], RULING="202603"))
    assert numbered_rows(bmfkit.diff().added, "entry") == [
        (2, "returned"),
        (3, "moved_in"),
        (4, "newly_recognized"),
        (5, "returned_or_moved_in"),
    ]


@pytest.mark.slow
def test_layouts_lost_zeros_and_our_own_rules_are_not_changes(build):
    build(as_legacy(BASE), "2022-08")
    build(as_mirror(BASE), "2025-06")
    build(BASE, lookups={"name_override": pl.DataFrame({"ein": ["070000001"], "name": ["Other"]})})
    for old in ("2022-08", "2025-06"):
        assert bmfkit.diff(old, "2026-04").summary["organizations"].sum() == 0


@pytest.mark.slow
def test_vintages_of_different_states_report_no_false_exits(build):
    build(several_states(["WY", "MT"], 5), "2026-02")
    build(organizations(4), "2026-03")
    build(organizations(4, "ID"), "2026-04")
    with pytest.warns(bmfkit.BmfWarning, match="states that both cover"):
        assert bmfkit.diff("2026-02", "2026-03").removed["ein"].to_list() == ["07-0000005"]
    with pytest.raises(bmfkit.NotFoundError, match="share no state"):
        bmfkit.diff("2026-03", "2026-04")
    gone = bmfkit.unified().filter(~pl.col("is_active"))
    assert gone.select("ein", "exit_reason").rows() == [("07-0000005", "closed or moved")]


def test_the_summary_names_the_filters(changed_codes):
    assert "Filtered by state WY; subsection 3, 4" in str(bmfkit.diff(state="WY", subsection=[3, 4]))
    assert "Filtered" not in str(bmfkit.diff())
