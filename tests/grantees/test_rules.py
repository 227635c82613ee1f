"""Each rule of standing, on a grantee that is given by its EIN."""

import datetime as dt
import itertools
import logging

import polars as pl
import pytest
from made_up_lists import DAY, bmf, build_month, donee, ein, revocation

import bmfkit

SUBORDINATE = {"GROUP": "1234", "AFFILIATION": "9"}
LODGE = {"SUBSECTION": "08", "FOUNDATION": "00"}
LAPSED = {"TAX_PERIOD": None, "RULING": "201901"}
#: By EIN number: the fields that differ from a public charity's (None if the BMF lacks it), the code in Publication 78,
#: and the expected standing and reasons.
CASES = {
    1: ({"GROUP": "1234", "AFFILIATION": "6"}, "GROUP", "good", "deductible"),
    2: ({}, None, "good", "deductible not_in_pub78"),
    3: (
        {"SUBSECTION": "06", "FOUNDATION": "00", "DEDUCTIBILITY": "2"},
        None,
        "not_deductible",
        "not_deductible not_in_pub78",
    ),
    4: ({"DEDUCTIBILITY": "4"}, "FORGN", "review", "deductible_by_treaty"),
    5: (SUBORDINATE, None, "review", "group_subordinate not_in_pub78"),
    6: ({}, "PC", "review", "revoked_but_listed open_revocation"),
    7: ({"RULING": "202506"}, "PC", "good", "deductible past_revocation"),  # recognized again
    8: ({}, "PC", "review", "revoked_but_listed open_revocation"),  # its revocations are out of order
    9: ({}, "PC", "review", "revoked_but_listed open_revocation"),  # reinstated before it was revoked
    10: ({"TAX_PERIOD": "202212"}, "PC", "good", "deductible past_revocation revocation_due"),
    11: ({"DEDUCTIBILITY": None}, None, "review", "deductibility_not_stated not_in_pub78"),
    12: ({}, "PF", "good", "deductible classes_differ"),
    13: (LODGE, "LODGE", "review", "conditional_gifts"),
    14: ({"SUBSECTION": "13", "FOUNDATION": "00"}, None, "review", "conditional_gifts not_in_pub78"),
    15: ({"SUBSECTION": "50"}, None, "good", "deductible not_in_pub78"),
    16: ({"SUBSECTION": "92", "DEDUCTIBILITY": "2"} | LAPSED, None, "not_deductible", "nonexempt_trust not_in_pub78"),
    17: ({"DEDUCTIBILITY": "2"}, "PC", "review", "lists_conflict"),
    18: ({"DEDUCTIBILITY": "0", "FOUNDATION": "10"}, None, "review", "deductibility_not_stated not_in_pub78"),
    19: ({"FOUNDATION": "18"}, "PC", "review", "public_safety_testing"),
    20: (None, None, "revoked", "revoked open_revocation"),
    21: (None, None, "review", "revoked_outside_scope open_revocation"),
    22: (None, None, "review", "reinstated_not_listed past_revocation"),
    23: (None, "PC", "review", "only_in_pub78 not_in_bmf"),
    25: (None, None, "unknown", "outside_scope"),
    26: ({}, "PC", "review", "revoked_but_listed open_revocation"),  # reinstated after the day asked about
    27: (SUBORDINATE | LAPSED, None, "review", "group_subordinate not_in_pub78"),  # the ruling is its group's
    28: ({"TAX_PERIOD": None, "RULING": "199001"}, "PC", "good", "deductible"),  # due before revocations began
    29: ({"GROUP": "5678", "AFFILIATION": "6"}, "GROUP", "review", "revoked_but_listed open_revocation"),
    30: ({"GROUP": "5678", "AFFILIATION": "9"}, None, "review", "parent_gone parent_revoked not_in_pub78"),
    31: ({"SUBSECTION": "00", "FOUNDATION": "00"}, None, "review", "not_established not_in_pub78"),
    32: ({"FOUNDATION": "04"}, "PF", "good", "deductible"),
    33: ({"FOUNDATION": "03"}, "POF", "good", "deductible"),
    # Its group's ruling is later than its revocation, but does not reinstate it.
    34: (SUBORDINATE | {"RULING": "202506"}, None, "review", "revoked_but_listed open_revocation not_in_pub78"),
    35: ({}, "SONFI", "good", "deductible classes_differ"),
    36: ({}, "SOUNK", "good", "deductible classes_differ"),
    37: ({"FOUNDATION": "21"}, "SOUNK", "good", "deductible"),
    38: ({"FOUNDATION": "24"}, "SONFI", "good", "deductible"),
    # The BMF does not cover Texas, so only Publication 78 knows these.
    40: (None, "PF", "good", "deductible not_in_bmf"),
    41: (None, "FORGN,PF", "review", "deductible_by_treaty not_in_bmf"),
    42: (None, "EO", "review", "conditional_gifts not_in_bmf"),
    43: (None, "GROUP", "review", "not_established not_in_bmf"),
}


@pytest.fixture(scope="module")
def lists(tmp_path_factory):
    root = tmp_path_factory.mktemp("rules")
    rows = bmf({number: case[0] for number, case in CASES.items() if case[0] is not None})
    donees = [donee(number, case[1], "TX" if number >= 40 else "WY") for number, case in CASES.items() if case[1]]
    revoked = [
        *map(revocation, (6, 7, 8, 20, 29, 34)),
        revocation(8, "15-MAY-2015", "10-AUG-2015", "15-MAY-2015"),
        revocation(9, reinstated="15-FEB-2025"),
        revocation(10, "15-MAY-2020", "10-AUG-2020", "15-MAY-2020"),
        revocation(21, state="TX"),
        revocation(22, reinstated="15-JUN-2025"),
        revocation(26, reinstated="15-MAY-2026"),
    ]
    build_month(root, "2026-04", rows, donees, revoked)
    return root


@pytest.fixture(scope="module")
def results(lists):
    return dict(zip(CASES, bmfkit.check(list(map(ein, CASES)), as_of=DAY, root=lists).to_dicts(), strict=True))


@pytest.mark.parametrize("number", CASES)
def test_each_rule_decides_its_case(results, number):
    *_, standing, reasons = CASES[number]
    assert results[number]["bmf_reasons"] == reasons.split()
    assert results[number]["bmf_standing"] == standing


def test_the_class_and_the_advice(results):
    assert results[1]["bmf_grantee_class"] == "Public charity, 509(a)(1) and 170(b)(1)(A)(vi)"
    assert results[15]["bmf_grantee_class"] == results[1]["bmf_grantee_class"]
    assert results[16]["bmf_grantee_class"] == "Trust under section 4947(a), not exempt"
    assert results[42]["bmf_grantee_class"] == "Not a 501(c)(3)"
    assert results[40]["bmf_daf_giving"] == "Expenditure responsibility"
    assert results[12]["bmf_foundation_giving"] == "Establish its type first"
    assert results[20]["bmf_grantee_class"] is None
    assert results[20]["bmf_daf_giving"].startswith("Expenditure")


def test_no_advice_is_given_while_the_standing_is_in_doubt(results):
    doubtful = [row for row in results.values() if row["bmf_standing"] in ("review", "unknown")]
    assert {row["bmf_foundation_giving"] for row in doubtful} == {None}


def test_the_explanation_gives_the_facts(results):
    assert f"({ein(29)}), whose exemption is revoked" in results[30]["bmf_explanation"]
    assert "revoked as of July 15, 2020" in results[10]["bmf_explanation"]
    assert results[10]["bmf_revocation_due"] == dt.date(2026, 5, 15)
    assert "The organization is exempt" not in results[16]["bmf_explanation"]
    assert "used for charity" in results[13]["bmf_explanation"]


@pytest.mark.parametrize(
    ("funder", "expected"),
    [("private_foundation", ["good", "review", "review", "review"]), ("daf", ["good", "review", "good", "review"])],
)
def test_a_funder_holds_what_needs_expenditure_responsibility(lists, funder, expected):
    found = bmfkit.check(list(map(ein, (1, 32, 33, 12))), funder=funder, as_of=DAY, root=lists)
    assert found["bmf_standing"].to_list() == expected
    assert found["bmf_foundation_giving"][1].startswith("Expenditure responsibility")


def test_without_a_funder_the_summary_counts_those_rows(lists, caplog):
    with caplog.at_level(logging.INFO, "bmfkit.notes"):
        bmfkit.check(list(map(ein, (1, 32, 33))), as_of=DAY, root=lists)
    assert "2 rows if you are a private foundation" in caplog.text
    assert "1 row if you are a donor-advised fund" in caplog.text


@pytest.mark.slow
def test_only_a_charity_with_unconditional_gifts_is_good(root):
    subsections = ["00", "03", "04", "08", "19", "50", "91", "99"]
    combinations = list(itertools.product(subsections, ["0", "1", "2", "4"], [None, "PC", "EO", "FORGN", "NEW"]))
    rows = bmf({at: {"SUBSECTION": each[0], "DEDUCTIBILITY": each[1]} for at, each in enumerate(combinations, 1)})
    donees = [donee(at, each[2]) for at, each in enumerate(combinations, 1) if each[2]]
    build_month(root, "2026-04", rows, donees, [revocation(999)])
    found = bmfkit.check([ein(at + 1) for at in range(len(combinations))], as_of=DAY)
    table = pl.DataFrame(combinations, ["subsection", "deductibility", "code"], orient="row")
    good = table.filter(found["bmf_standing"] == "good")
    assert set(good["subsection"]) == {"03", "50"}
    assert set(good.select("deductibility", "code").rows()) == {
        ("0", "PC"),
        *(("1", code) for code in (None, "PC", "FORGN", "NEW")),
    }
