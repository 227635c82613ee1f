"""Every row of a watch list gets a status."""

import pytest
from factory import edit, organizations, several_states
from user_files import A, B, text_file, workbook

import bmfkit


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:2026-03 covers MT:bmfkit.BmfWarning")
@pytest.mark.filterwarnings("ignore:.*could not be checked:bmfkit.BmfWarning")
@pytest.mark.filterwarnings("ignore:No organization is in a city:bmfkit.BmfWarning")
def test_a_watch_list_accounts_for_every_row(build, cli):
    build(several_states(["WY", "MT"], 4), "2026-03")
    build(edit(organizations(4, first=2), [0], NAME="RENAMED"))
    first = [["Name", "EIN"], ["a", A], ["b", B], ["c", None], ["d", "pending"], ["e", "07-0000009"]]
    workbook("g.xlsx", One=first, Two=[["EIN"], [70000001], [70000005], [70010001]])
    result = bmfkit.diff("2026-03", "2026-04", watch="g.xlsx")
    assert result.watched.select("sheet", "row", "status").rows() == [
        ("One", 2, "changed"),
        ("One", 3, "unchanged"),
        ("One", 4, "no_ein"),
        ("One", 5, "invalid_ein"),
        ("One", 6, "in_neither"),
        ("Two", 2, "removed"),
        ("Two", 3, "added"),
        ("Two", 4, "out_of_scope"),
    ]
    done = cli("diff", "2026-03", "2026-04", "--watch", "g.xlsx")
    assert "4 of the watch list's 8 rows could not be checked" in done.stderr
    assert "pending" in done.stdout.partition("Not checked")[2]
    bare = bmfkit.diff("2026-03", "2026-04", watch=text_file(f"{A}\nn/a\n{B}\n"), city="Nowhere")
    assert bare.watched["status"].to_list() == ["filtered_out", "invalid_ein", "filtered_out"]
