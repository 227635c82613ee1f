"""Properties of the identity stage. Its single cases are in tests/field_cases.csv."""

import pytest
from factory import rows
from hypothesis import given, settings, strategies as st

from bmfkit import transforms

STREET_WORDS = (
    "12 5 100 1/2 2ND N E NORTH WEST NW MAIN PARK STREET ST ROAD RD AVENUE HILL COURT SUITE STE FLOOR REAR # A "
    "PO P.O. BOX RR RT HC HWY CO COUNTY US OF - CALLE EXT"
)
street_lines = st.lists(st.sampled_from(STREET_WORDS.split()), min_size=1, max_size=7).map(" ".join)


@pytest.mark.slow
@settings(max_examples=10)
@given(st.lists(street_lines, min_size=100, max_size=100))
def test_cleaning_a_street_twice_is_cleaning_it_once(streets):
    once = transforms.transform_address(rows(*({"STREET": street} for street in streets)))
    twice = transforms.transform_address(once.with_columns(STREET="org_addr_street"))
    assert twice["org_addr_street"].to_list() == once["org_addr_street"].to_list()


def test_a_chapter_gets_its_groups_one_parent():
    def member(ein, group, affiliation):
        return {"EIN": ein, "NAME": f"LODGE {ein} INC", "GROUP": group, "AFFILIATION": affiliation}

    one_parent = [member("1", "0928", "9"), member("2", "928", "6"), member("3", "0928", "7")]
    two_parents = [member("4", "0001", "9"), member("5", "0001", "6"), member("6", "0001", "8")]
    no_parent = [member("7", "0000", "9"), member("8", "0000", "6"), member("9", "0002", "9")]
    frame = rows(*one_parent, *two_parents, *no_parent)
    result = transforms.transform_organization_name(frame)
    assert result["parent_ein"].to_list() == ["00-0000002", None, "00-0000002", *[None] * 6]
    assert result["org_parent_name"][0] == "Lodge 2"
