"""Each column's rule rejects a wrong value, and accepts what the transforms make of any rows and lookup tables."""

from datetime import date

import polars as pl
import pytest
from factory import SAMPLE, rows

import bmfkit
from bmfkit.core.layout import IRS_COLUMNS
from bmfkit.lookups import bundled, load_lookups
from bmfkit.quality.schemas import validate_column
from bmfkit.transforms.stages import STAGES, all_columns

COLUMNS = {column.name: column for column in all_columns()}

# A flag's only rule is that it is never null.
FLAGS = [
    "in_care_of_name_provided",
    "group_exemption_is_member",
    "ruling_date_is_missing",
    "org_addr_has_special_chars",
    "org_addr_is_po_box",
    "org_addr_is_rural_route",
    "org_addr_is_missing",
    "org_addr_missing_number",
    "org_addr_state_invalid",
    "org_addr_is_foreign",
    "tax_period_is_missing",
]
# Any whole number is kept as filed, so only the type of these columns is checked. Gates count unusual values.
WHOLE_NUMBERS = [
    "subsection_code",
    "affiliation_code",
    "deductibility_code",
    "foundation_code",
    "organization_code",
    "status_code",
    "asset_code",
    "income_code",
    "filing_requirement_code",
    "pf_filing_requirement_code",
    "asset_amount",
    "income_amount",
    "revenue_amount",
]

TEXT = [
    *(name for name in COLUMNS if name.endswith(("_raw", "_ym_str"))),
    "org_name_join",
    "org_name_display",
    "org_parent_name",
    "dba_name",
    "in_care_of_name_clean",
    "org_addr_street",
    "org_addr_city",
    "org_addr_full",
    "org_addr_country",
]
LABELS = [*(name for name in COLUMNS if name.endswith("_definition")), "exempt_organization_type"]
CHARITY, ORDER = "Charitable Organization", "Religious order"
BAD_EINS = ["042104327", "04-210432", "04-21043270", "00-0000000"]
BAD_MONTHS = [date(2024, 6, 30), date(1599, 12, 1), date(2200, 1, 1)]
BAD_VALUES = {
    **{name: [""] for name in TEXT},
    **{name: ["", "01", ORDER] for name in LABELS},  # a code, and another table's label
    **{name: [None] for name in FLAGS},
    "ein": BAD_EINS,
    "parent_ein": BAD_EINS,
    "org_legal_suffix": ["INCORPORATED"],
    "group_exemption_number": ["928", "0000"],
    "ruling_date": BAD_MONTHS,
    "org_addr_state": ["XX", "WYOMING"],
    "org_addr_zip5": ["2134", "00000", "82601-1234"],
    "org_addr_zip4": ["123", "0000"],
    "org_addr_zip": ["826011234", "82601-"],
    "classification_code": ["1", "10000"],
    "all_classifications_string": ["", f"{CHARITY}; ", f"{CHARITY}; {ORDER}", f"{CHARITY};{CHARITY}"],
    "org_kind": ["charity"],
    "activity_code": ["1000000", "000000000"],
    "activity_code_definitions": ["Religious Activities", f"{CHARITY}; {ORDER}"],
    "activity_code_categories": [ORDER, "; Religious Activities"],
    "ntee_code_clean": ["B98", "b43", "B430"],
    "ntee_common_code": ["20"],
    "ntee_code_major_group": ["B"],
    "naics_code": ["999999"],
    "nteev2_code": ["B", "BB1", "B430"],
    "nteev2_subsector": ["XXX"],
    "nteev2_org_type": ["XX"],
    "nteev2": ["XXX-B20-RG", "EDU-B2-RG", "EDU-B20-XX", "EDU-B20"],
    "tax_period_ymd": BAD_MONTHS,
    "accounting_period": [0, 13],
}


def rejected_columns(raw, lookups=None):
    """Return the columns in which pandera rejects a value of the transformed rows."""
    tables = load_lookups(lookups)
    table = bmfkit.transform(raw, tables)
    return [column.name for column in all_columns(tables) if validate_column(column, table[column.name])]


def test_only_flags_and_whole_numbers_have_no_rule():
    assert {name for name, column in COLUMNS.items() if not column.rule} == {*FLAGS, *WHOLE_NUMBERS}
    assert set(BAD_VALUES) == set(COLUMNS) - set(WHOLE_NUMBERS)


@pytest.mark.parametrize("name", BAD_VALUES)
def test_a_rule_rejects_bad_values(name):
    column = COLUMNS[name]
    values = pl.Series(BAD_VALUES[name], dtype=column.dtype)
    (failure,) = validate_column(column, values)
    assert failure["check"] == (column.rule.name if column.rule else "not_nullable")
    assert failure["count"] == len(values)
    assert len(failure["values"]) == len(values)
    if column.dtype is pl.String:  # a run holds repetitive text as Enum
        assert validate_column(column, values.cast(pl.Enum(values))) == [failure]


def test_unknown_codes_and_junk_break_no_rule():
    values = ["0", "5", "99", "-1", "123", "000000000", "00000-0000", "9" * 18, "B019Z", "?", " ", ""]
    assert rejected_columns(rows(*(dict.fromkeys(IRS_COLUMNS, value) for value in values))) == []


@pytest.mark.slow
@pytest.mark.parametrize("label", ["Mine; (a.k.a. [ours]) | $1*\\", None])
def test_a_users_labels_break_no_rule(label):
    tables = {
        name: bundled(name)
        for stage in STAGES
        for recipe in stage.recipes()
        for name in recipe.tables
        if "label" in bundled(name)
    }
    mine = {
        name: table.with_columns(label=pl.col("label") + pl.lit(label, pl.String)) for name, table in tables.items()
    }
    assert rejected_columns(SAMPLE, mine) == []


@pytest.mark.slow
def test_a_users_tables_need_not_agree_with_each_other():
    mine = {
        "foundation_code": {"code": "15", "label": "Mine", "kind": "friend"},
        "ntee_code": {"code": ["??X", "?77"], "label": ["Mine", None], "naics": "n/a", "subsector": ["own", None]},
        "ntee_common_code": {"code": "77", "label": "Mine", "org_type": "helper"},
        "ntee_major_group": {"code": "?", "label": "Mine", "subsector": "other"},
        "nteev2_subsector": {"code": "ART", "label": "Arts"},
        "nteev2_org_type": {"code": "AA", "label": "Advocacy"},
        "state_alias": {"spelling": "ONTARIO", "state": "ON"},
    }
    tables = load_lookups({name: pl.DataFrame(columns) for name, columns in mine.items()})
    raw = rows(
        {"NTEE_CD": "??X", "SUBSECTION": "03", "FOUNDATION": "15", "STATE": "ONTARIO"},
        {"NTEE_CD": "?7712"},
        {"NTEE_CD": "B20"},
    )
    table = bmfkit.transform(raw, tables)
    assert table["nteev2"].to_list() == ["own-??X-RG", "other-?12-helper", "UNU-Z99-RG"]
    assert table.select("org_kind", "org_addr_state").row(0) == ("friend", "ON")
    assert rejected_columns(raw, tables) == []
