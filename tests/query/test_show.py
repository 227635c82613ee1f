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


def test_an_unlisted_ein_suggests_the_keyword_argument(sample):
    with pytest.raises(bmfkit.NotFoundError, match=r"try last_known=True\.$"):
        bmfkit.show("07-9999999")
