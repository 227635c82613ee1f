"""A row is good only if it is clear whose EIN it has."""

import subprocess
import sys

import pandas as pd
import polars as pl
import pytest
from made_up_lists import DAY, bmf, build_month, donee, ein, revocation

import bmfkit

CODY = {"CITY": "CODY", "ZIP": "82414-0000"}
MONTANA = {"STATE": "MT", "CITY": "BILLINGS", "ZIP": "59101-0000"}
LISTED = {
    1: {"NAME": "BRAMBLEWICK LAND ALLIANCE"},
    2: {"NAME": "BRAMBLEWICK LAND ALLIANCE ACTION", "SUBSECTION": "04", "DEDUCTIBILITY": "2", "STREET": "1 ELM ST"},
    3: {"NAME": "QUILLFEATHER FOOD PANTRY"},
    4: {"NAME": "QUILLFEATHER FOOD PANTRY"} | MONTANA,
    5: {"NAME": "PELLWORTH YOUTH THEATRE"} | CODY,
    6: {"NAME": "NORTHLIGHT HEALTH"},
    7: {"NAME": "THISTLEDOWN ANIMAL RESCUE"},
    10: {"NAME": "MARROWGATE HOUSING LLC"},
    11: {"NAME": "WRENFIELD PILOTS"},
    8: {"NAME": "OAKHOLLOW SENIOR HOUSING SERVICES"},
}
EARLIER = LISTED | {6: {"NAME": "GRIMSWADE CLINIC"}, 9: {"NAME": "FERNWHISTLE CHORUS"}}


@pytest.fixture(scope="module")
def lists(tmp_path_factory):
    root = tmp_path_factory.mktemp("identity")
    donees = [donee(7, name="Paws of Zephyrhill"), donee(50, state="TX", city="Waco", name="Thistledown Animal Rescue")]
    revoked = [revocation(20, name="PELLWORTH YOUTH THEATRE", city="EVANSTON"), revocation(21, name="HOLLOWMERE FUND")]
    revoked.append(revocation(23, name="WRENFIELD PILOTS"))
    build_month(root, "2026-03", bmf(EARLIER), donees, revoked)
    build_month(root, "2026-04", bmf(LISTED), [*donees, donee(51)], [*revoked, revocation(22)])
    return root


#: The row's EIN, name, street, city and state; the first reason; and words of the explanation.
ROWS = [
    (ein(1), "Bramblewick Land Alliance, Inc.", None, None, None, "deductible", ""),
    (ein(1), "Bramblewick Land Alliance Action", "1 Elm St", "Casper", "WY", "name_disagrees", ein(2)),
    (ein(1), "Bramblewick Land Alliance LLC", "1 Elm St", "Casper", "WY", "extra_words", ""),
    (ein(1), "Bramblewick Land Alliance Consulting", "1 Elm St", "Casper", "WY", "extra_words", ""),
    (ein(3), "Quillfeather Food Pantry (501c4)", None, "Casper", "WY", "extra_words", ""),
    (ein(3), "Quillfeather Food Pantry (Action)", None, "Casper", "WY", "name_disagrees", ""),
    (ein(3), "Quillfeather Food Pantry (501c3)", None, "Casper", "WY", "deductible", ""),
    (ein(10), "Marrowgate Housing, L.L.C.", None, None, "WY", "deductible", ""),
    (ein(1), "Acme Plumbing", "1 Elm St", "Casper", "WY", "name_disagrees", ""),
    (ein(3), "Quillfeather Food Pantry", None, "Billings", "MT", "better_match", f"fits the EIN {ein(4)} better"),
    (ein(3), "Quillfeather Food Pantry", None, None, "OH", "other_state", ""),
    (ein(3), "Quillfeather Food Pantry", None, None, "WY", "deductible", ""),
    (ein(3), "Quillfeather Food Pantry", None, "Boston", "MA 02110", "other_state", "The row's state is MA, not WY."),
    (ein(3), "Quillfeather Food Pantry", None, "Toronto", "Ontario", "other_state", "state is ONTARIO"),
    (ein(3), "Quillfeather Food Pantry", None, "Casper", "Wyomming", "deductible", ""),
    (ein(3), "Quillfeather Food Pantry", None, None, "WY 82601", "deductible", ""),
    (ein(3), "Quillfeather Food Pantry", None, None, "N/A", "deductible", ""),
    (ein(7), "Thistledown Animal Rescue", None, "Waco", "TX", "better_match", f"Waco, TX, with the EIN {ein(50)}"),
    (ein(7), "Paws of Zephyrhill", None, None, "WY", "deductible", ""),  # its name in Publication 78
    (ein(6), "Grimswade Clinic", None, None, "WY", "deductible", "formerly named Grimswade Clinic"),
    (ein(8), "Oakhollow Meadowlark Apartments", "8 Elm St", "Casper", "WY", "deductible", ""),
    (ein(8), "Oakhollow Meadowlark Apartments", "99 Oak St", "Casper", "WY", "name_disagrees", ""),
    (ein(9), "Fernwhistle Chorus", None, None, "WY", "no_longer_listed", "last listed in the BMF of 2026-03"),
    (ein(77), "Northlight Health", None, None, "WY", "not_listed", ein(6)),
    (f"{ein(77)} (new)", "Northlight Health", None, "Casper", "WY", "ein_unclear", "(new)"),
    ("07-00 see memo", "Northlight Health", None, "Casper", "WY", "ein_unclear", ""),
    ("pending", "Northlight Health", None, "Casper", "WY", "deductible", f"{ein(6)} was found by name"),
    (None, "Northlight Health", None, None, None, "state_needed", ""),
    (None, "Grimswade Clinic", None, "Casper", "WY", "deductible", "former name"),
    (None, "Fernwhistle Chorus", None, "Casper", "WY", "no_longer_listed", "2026-03"),
    (None, "Northlight Health Political Action Committee", "6 Elm St", "Casper", "WY", "no_ein", ein(6)),
    (None, "Northlight Health LLC", "6 Elm St", "Casper", "WY", "no_ein", ein(6)),
    (None, "Northlight Health, Inc. - Youth Sailing", "6 Elm St", "Casper", "WY", "extra_words", ""),
    (None, "Pellworth Youth Theatre", None, "Evanston", "WY", None, "of the same name in Evanston"),
    (None, "Pellworth Youth Theatre", None, None, "WY", "better_match", ein(20)),
    (None, "Pellworth Youth Theatre", None, "Cody", "WY", "deductible", ""),
    (None, "Wrenfield Pilots", None, "Casper", "WY", "better_match", ein(23)),
    (None, "Wrenfield Pilots", None, "Casper", None, "better_match", ein(23)),
    (ein(11), "Wrenfield Pilots", None, "Casper", "WY", "deductible", ""),
    (None, "Hollowmere Fund", None, "Casper", "WY", "revoked_by_name", ein(21)),
    (None, "Nobody's Society", None, "Casper", "WY", "no_ein", "not found"),
]


@pytest.fixture(scope="module")
def results(lists):
    table = pd.DataFrame([row[:5] for row in ROWS], columns=["EIN", "Name", "Street", "City", "State"])
    return bmfkit.check(table, "EIN", name="Name", as_of=DAY, root=lists).to_dict("records")


@pytest.mark.parametrize("position", range(len(ROWS)), ids=lambda at: f"{at}: {ROWS[at][1]}")
def test_a_row_is_cleared_only_if_it_is_the_eins(results, position):
    *_, reason, words = ROWS[position]
    result = results[position]
    if reason:
        assert result["bmf_reasons"][0] == reason
    else:
        assert result["bmf_standing"] == "review"
    assert words in result["bmf_explanation"]


class TestAfterMatch:
    @pytest.fixture
    def matched(self, lists):
        names = ["Northlight Health", "Thistledown Animal Rescue", "Northlight Health Foundation"]
        return bmfkit.match(pl.DataFrame({"Name": names, "City": "Casper", "State": "WY"}), root=lists)

    def standings(self, table, lists):
        return bmfkit.check(table, as_of=DAY, root=lists)["bmf_standing"].to_list()

    def test_an_edited_name_is_matched_again(self, matched, lists):
        assert self.standings(matched, lists) == ["good", "good", "unknown"]
        edited = matched.with_columns(Name=pl.Series(["Acme Plumbing", "Northlight Health", "Acme Plumbing"]))
        found = bmfkit.check(edited, as_of=DAY, root=lists)
        assert found["bmf_checked_ein"].to_list() == [None, ein(6), None]

    def test_a_typed_ein_counts_and_a_cleared_one_does_not_come_back(self, matched, lists):
        reviewed = matched.with_columns(bmf_ein=pl.Series([None, ein(7), ein(6)]))
        assert self.standings(reviewed, lists) == ["unknown", "good", "good"]
        assert self.standings(bmfkit.match(reviewed, root=lists), lists) == ["unknown", "good", "good"]
        renamed = reviewed.with_columns(Name=pl.lit("Acme Plumbing"))
        assert self.standings(renamed, lists) == ["unknown", "unknown", "review"]

    def test_a_match_does_not_hide_an_unclear_ein(self, lists):
        rows = pl.DataFrame({"EIN": [f"{ein(77)} (new)"], "Name": "Northlight Health", "State": "WY"})
        assert self.standings(bmfkit.match(rows, root=lists), lists) == ["review"]

    def test_an_old_standing_is_replaced_wherever_it_is(self, matched, lists):
        checked = bmfkit.check(matched.head(1), as_of=DAY, root=lists)
        checked = checked.insert_column(checked.columns.index("bmf_reasons"), pl.Series("Amount", [5]))
        again = bmfkit.check(checked.with_columns(Name=pl.lit("Acme Plumbing")), as_of=DAY, root=lists)
        assert again.columns == checked.columns
        assert again["bmf_standing"].to_list() == ["unknown"]


MEASURE_MEMORY = """
import re, bmfkit, polars as pl
rows = pl.DataFrame({"Name": "Order of the Lantern", "State": "WY", "Street": [f"{n} Oak St" for n in range(5000)]})
found = bmfkit.check(rows, name="Name", as_of="2026-04-30")
assert found["bmf_explanation"].str.contains("revocation list has an organization of the same name").all()
# ru_maxrss would include the peak of the parent process.
print(re.search("VmHWM:[^0-9]*([0-9]+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_does_not_grow_with_rows_times_namesakes(root):
    revoked = [revocation(number, name="ORDER OF THE LANTERN") for number in range(100, 5100)]
    build_month(root, "2026-04", bmf(LISTED), [donee(1)], revoked)
    done = subprocess.run([sys.executable, "-c", MEASURE_MEMORY], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) < 1_000_000


def test_a_name_that_a_charity_shares_with_a_union_in_its_town_is_not_cleared(root):
    local = {"NAME": "BROTHERHOOD OF LANTERN KEEPERS", "GROUP": "1234", "AFFILIATION": "9", "SORT_NAME": "LOCAL 276"}
    charity = {"NAME": "BROTHERHOOD OF LANTERN KEEPERS", "SORT_NAME": "BLK"}
    rows = bmf({1: charity, 2: local | {"SUBSECTION": "05", "DEDUCTIBILITY": "2"}})
    build_month(root, "2026-04", rows, [donee(1)], [revocation(20)])
    grantees = {"Name": ["Brotherhood of Lantern Keepers"] * 2, "Street": [None, "1 Elm St"]}
    grantees |= {"City": ["Casper"] * 2, "State": ["WY"] * 2}
    result = bmfkit.check(grantees, as_of=DAY)
    assert result["bmf_reasons"].list.first().to_list() == ["better_match", "deductible"]
    assert f"same name in Casper, WY, with the EIN {ein(2)}" in result["bmf_explanation"][0]
