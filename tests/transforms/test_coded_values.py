"""The values of the coded transforms, against plain Python written from the manual and the tables in lookups/.

A field with few possible values is tested on all of them. Any other field is tested on edge cases and a sample.
"""

import csv
import re
from datetime import date
from functools import cache
from itertools import product
from string import ascii_uppercase, digits

import polars as pl
import pytest
from factory import TESTS
from hypothesis import given, settings, strategies as st

from bmfkit import transforms

LOOKUPS = TESTS.parent / "lookups"
JUNK = [None, "", " ", "X", "3X", "1.5", "1 2", "٣"]
sampled = settings(max_examples=10)  # each example is a frame of many rows


@cache
def table(name, value="label"):
    """Map each key of a lookup table to its value in one column, or to None if that is blank."""
    with (LOOKUPS / f"{name}.csv").open(encoding="utf-8") as file:
        lines = list(csv.DictReader(file))
    if name == "subsection_classification_code":
        return {(line["subsection"], line["classification"]): line[value] for line in lines}
    return {line["code"]: line[value] or None for line in lines}


def assert_agrees(transform, fields, inputs, oracle):
    """Check that the transform and the oracle give the same columns for each input, a tuple of the fields' values."""
    inputs = list(inputs)
    frame = pl.DataFrame(inputs, dict.fromkeys(fields, pl.String), orient="row")
    for values, found in zip(inputs, transform(frame).drop(fields).to_dicts(), strict=True):
        assert found == oracle(*values), values


def every(width):
    """Return each number that fits the width, with and without leading zeros, plus a wider number and junk."""
    padded = [f"{number:0{width}}" for number in range(10**width)]
    return [*padded, *map(str, range(10 ** (width - 1))), str(10**width + 3), *JUNK]


def integer(text):
    return int(text) if text and text.isascii() and text.isdigit() else None


def as_read(text, width=0):
    """Trim the text and restore its leading zeros. Blank text gives None."""
    if width and integer(text) is not None:
        return str(int(text)).zfill(width)
    return (text or "").strip() or None


def fitting(text, width):
    """Return a field of digits with its leading zeros, or None if it is not a number or is too wide."""
    return as_read(text, width) if integer(text) is not None and int(text) < 10**width else None


def joined(labels):
    return "; ".join(dict.fromkeys(label for label in labels if label)) or None


@pytest.mark.parametrize(
    ("name", "field", "width"),
    [
        ("affiliation_code", "AFFILIATION", 1),
        ("deductibility_code", "DEDUCTIBILITY", 1),
        ("organization_code", "ORGANIZATION", 1),
        ("status_code", "STATUS", 2),
        ("filing_requirement_code", "FILING_REQ_CD", 2),
        ("pf_filing_requirement_code", "PF_FILING_REQ_CD", 1),
    ],
)
def test_a_code_keeps_its_value_and_gets_its_own_label(name, field, width):
    def oracle(text):
        return {name: integer(text), f"{name}_definition": table(name).get(as_read(text, width))}

    assert_agrees(getattr(transforms, f"transform_bmf_{name}"), [field], product(every(width)), oracle)


@pytest.mark.parametrize("kind", ["asset", "income"])
def test_a_band_keeps_its_value_and_gets_its_own_label(kind):
    name = f"{kind}_code"
    labels = table(name) | {"0": "Not reported"}

    def oracle(text):
        return {name: integer(text), f"{name}_definition": labels.get(as_read(text, 1))}

    assert_agrees(getattr(transforms, f"transform_bmf_{name}"), [f"{kind.upper()}_CD"], product(every(1)), oracle)


def foundation(subsection, code):
    if not integer(subsection):
        kind = None
    elif integer(subsection) != 3:
        kind = "other_exempt"
    elif integer(code) is None:
        kind = None
    else:
        kind = table("foundation_code", "kind").get(as_read(code, 2)) or "other_501c3"
    return {
        "foundation_code": integer(code),
        "foundation_code_definition": table("foundation_code").get(as_read(code, 2)),
        "org_kind": kind,
    }


def test_every_subsection_and_foundation_code_gives_its_kind():
    inputs = product(every(2), repeat=2)
    assert_agrees(transforms.transform_bmf_foundation_code, ["SUBSECTION", "FOUNDATION"], inputs, foundation)


def classification(subsection, purposes):
    section = as_read(subsection, 2)
    packed = fitting(purposes, 4)
    labels = table("subsection_classification_code")
    return {
        "subsection_code": integer(subsection),
        "classification_code": packed,
        "exempt_organization_type": table("subsection_code").get(section),
        "all_classifications_string": joined(labels.get((section, digit)) for digit in packed or "" if digit != "0"),
    }


def test_each_purpose_is_labeled_within_its_subsection_once_and_in_order():
    alone = [(digit + "0" * place).zfill(4) for digit in digits for place in range(4)]
    inputs = [*product(every(2), [*alone, *JUNK]), *product(["03"], every(4))]
    transform = transforms.transform_bmf_subsection_classification_codes
    assert_agrees(transform, ["SUBSECTION", "CLASSIFICATION"], inputs, classification)


def activity(text):
    packed = fitting(text, 9) if integer(text) else None
    codes = [code for code in (packed[:3], packed[3:6], packed[6:]) if code != "000"] if packed else []
    return {
        "activity_code": packed,
        "activity_code_definitions": joined(map(table("activity_code").get, codes)),
        "activity_code_categories": joined(map(table("activity_code", "category").get, codes)),
    }


def test_every_activity_is_labeled_in_each_of_its_three_places():
    alone = [str(code * 1000**place) for code in range(1000) for place in range(3)]
    inputs = product([*alone, "000000000", "1001002003", "001002X03", *JUNK])
    assert_agrees(transforms.transform_bmf_activity_code, ["ACTIVITY"], inputs, activity)


# 001 and 002 share a category, 000 is padding and 999 is unlisted.
activities = st.sampled_from(["001", "002", "000", "999"]) | st.sampled_from(list(table("activity_code")))


@sampled
@given(st.lists(st.tuples(activities, activities, activities).map("".join), min_size=40, max_size=40))
def test_activities_are_joined_once_and_in_order(packed):
    assert_agrees(transforms.transform_bmf_activity_code, ["ACTIVITY"], product(packed), activity)


def ntee(text):
    code = (as_read(text) or "").upper()
    stem = code[:3].ljust(3, "0")
    clean = stem if stem in table("ntee_code") else None
    common = stem[1:] if clean and stem[1:] in table("ntee_common_code") else None
    subsector = "UNU"
    field = "Z99"
    kind = "RG"
    if clean:
        subsector = table("ntee_major_group", "subsector")[clean[0]]
        field = clean
    if clean and len(code) != 5:  # a legacy code stays in its letter's subsector, even a university's
        subsector = table("ntee_code", "subsector")[clean] or subsector
    if common:
        names_a_field = len(code) == 5 and code[3] in digits and code[4] in digits + ascii_uppercase
        field = clean[0] + (code[3:] if names_a_field else "00")
        kind = table("ntee_common_code", "org_type")[common]
    return {
        "ntee_code_raw": as_read(text),
        "ntee_code_clean": clean,
        "ntee_common_code": common,
        "ntee_common_code_definition": table("ntee_common_code").get(common),
        "ntee_code_major_group": table("ntee_major_group")[code[0].upper()]
        if re.fullmatch("(?i)[A-Z]([0-9][0-9A-Z]{0,3})?", code or "")
        else None,
        "naics_code": table("ntee_code", "naics").get(clean),
        "ntee_code_definition": table("ntee_code").get(clean),
        "nteev2_code": field,
        "nteev2_subsector": subsector,
        "nteev2_org_type": kind,
        "nteev2": f"{subsector}-{field}-{kind}",
        "nteev2_subsector_definition": table("nteev2_subsector")[subsector],
    }


def test_the_ntee_oracle_gives_the_examples_in_the_docs():
    assert [ntee(code)["nteev2"] for code in ("B11", "B0129", None)] == ["EDU-B00-MS", "EDU-B29-AA", "UNU-Z99-RG"]


def test_every_ntee_code_in_every_length_and_case():
    short = map("".join, product(ascii_uppercase, ["", *digits], ["", *digits, "A"]))
    long = [code + ending for code in table("ntee_code") for ending in ("", "0", "Z", "29", "6A", "A6", "2-", "290")]
    codes = [*short, *long, *map(str.lower, long), " B43 ", *JUNK]
    assert_agrees(transforms.transform_ntee_code, ["NTEE_CD"], product(codes), ntee)


def month_of(text):
    """Years outside these centuries are taken for typing errors."""
    year, month = divmod(integer(text) or 0, 100)
    return date(year, month, 1) if 1600 <= year <= 2199 and 1 <= month <= 12 else None


@pytest.mark.parametrize(
    ("transform", "field", "names"),
    [
        (transforms.transform_tax_period, "TAX_PERIOD", "tax_period_ym_str tax_period_ymd tax_period_is_missing"),
        (transforms.transform_bmf_ruling_date, "RULING", "ruling_date_ym_str ruling_date ruling_date_is_missing"),
    ],
)
def test_every_month_gives_its_first_day(transform, field, names):
    def oracle(text):
        return dict(zip(names.split(), [as_read(text, 6), month_of(text), month_of(text) is None], strict=True))

    months = [f"{year:04}{month:02}" for year in (0, 1, *range(1590, 2210), 9999) for month in range(14)]
    assert_agrees(transform, [field], product([*months, "0", "2024", "20241", "20240601", "2024-06", *JUNK]), oracle)


def test_the_accounting_period_is_a_month_from_january_to_december():
    def oracle(text):
        return {"accounting_period": integer(text) if integer(text) in range(1, 13) else None}

    assert_agrees(transforms.transform_accounting_period, ["ACCT_PD"], product([*every(2), "-1"]), oracle)


def test_every_group_number_but_zero_makes_a_member():
    def oracle(text):
        number = fitting(text, 4) if integer(text) else None
        return {
            "group_exemption_number_raw": as_read(text, 4),
            "group_exemption_number": number,
            "group_exemption_is_member": number is not None,
        }

    assert_agrees(transforms.transform_bmf_group_exemption_number, ["GROUP"], product(every(4)), oracle)


def spellings(amount):
    """Return the amount as the IRS, pandas and a spreadsheet write it."""
    return [str(amount), f"{amount}.0", f"${amount:,}" if amount >= 0 else f"({-amount:,})"]


@pytest.mark.parametrize("kind", ["asset", "income", "revenue"])
@sampled
@given(amounts=st.lists(st.integers(-(10**13), 10**13), min_size=20, max_size=20))
def test_an_amount_keeps_its_sign_and_every_digit_and_a_blank_is_not_zero(kind, amounts):
    edges = [0, 1, -1, 2**31, 2**53 + 1]  # the last two fit neither an Int32 nor a float
    expected = {text: amount for amount in [*amounts, *edges] for text in spellings(amount)} | dict.fromkeys(JUNK)
    expected |= dict.fromkeys(spellings(0))  # a zero with no other amount beside it was not reported
    transform = getattr(transforms, f"transform_{kind}_amount")
    assert_agrees(
        transform, [f"{kind.upper()}_AMT"], product(expected), lambda text: {f"{kind}_amount": expected[text]}
    )
