"""Showing one organization, and tracing its values."""

import pytest
from factory import edit, organizations, write

import bmfkit


def test_show_gives_the_parent_or_the_chapters(sample):
    assert bmfkit.show(70000001).chapters.height == 14
    assert "Parent        Made-Up Order of the Sample (07-0000001)" in str(bmfkit.show("07-0000061"))


@pytest.mark.slow
def test_explain_traces_a_value_to_its_field_table_and_file(root):
    write(organizations(5), root / "in/a.csv")
    write(edit(organizations(5, first=4), [2], FOUNDATION="15"), root / "in/b.csv")  # its first two rows are repeats
    bmfkit.run(2026, 4, "in")
    assert bmfkit.explain(70000006).filter(column="foundation_code_definition").row(0)[1:] == (
        "Publicly supported, 170(b)(1)(A)(vi)", "FOUNDATION", "15", "transform_bmf_foundation_code", "foundation_code",
        "data/raw/bmf_2026_04/b.csv",
    )  # fmt: skip


def test_a_subordinate_is_not_called_exempt_since_its_groups_ruling(build):
    rows = edit(organizations(3), range(3), RULING="194012", GROUP="1234", AFFILIATION="9")
    build(edit(edit(rows, [0], AFFILIATION="6"), [1], AFFILIATION="7"))
    assert "Exempt since  December 1940" in str(bmfkit.show(70000001))
    for subordinate in (70000002, 70000003):
        summary = str(bmfkit.show(subordinate))
        assert "Exempt since" not in summary
        assert "Group ruling  December 1940" in summary


def test_an_unreported_amount_is_not_shown_and_explain_says_what_it_may_have_been(build):
    zeros = edit(organizations(2), [0, 1], ASSET_AMT="0", INCOME_AMT="0", REVENUE_AMT="0", ASSET_CD="0", INCOME_CD="0")
    build(edit(zeros, [1], ASSET_AMT="1", ASSET_CD="1"))
    assert "$" not in str(bmfkit.show(70000001)).partition("Latest return")[2]
    assert "Revenue       $0" in str(bmfkit.show(70000002))
    unreported = bmfkit.explain(70000001).filter(column="revenue_amount").row(0, named=True)
    assert unreported["value"] is None
    assert unreported["raw_values"] == "0 | 0 or blank | 0 or blank | 0 or blank"


def test_an_unlisted_ein_suggests_the_keyword_argument(sample):
    with pytest.raises(bmfkit.NotFoundError, match=r"try last_known=True\.$"):
        bmfkit.show("07-9999999")
