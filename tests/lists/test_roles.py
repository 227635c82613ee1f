"""Finding the columns of a list by their headings and their values."""

import logging

import polars as pl
import pytest
from named_organizations import build_workspace, ein
from user_files import text_file, workbook

import bmfkit
from bmfkit.lists.user_list import ColumnRequest, read_list
from bmfkit.workspace.paths import Workspace

ROLES = ("ein", "name", "street", "city", "state", "zip")
FOOD_BANK = "St Marys Food Bank of Quillmoor"  # ein(1)
HOSPITAL = "Wrengate Memorial Hospital Foundation"  # ein(2)
COUNCIL = "Northwest Gullford Planning Council"  # ein(8)
NAMES = [FOOD_BANK, COUNCIL]
EINS = [ein(1), ein(8)]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build_workspace(tmp_path_factory.mktemp("names"))


def test_columns_are_found_by_their_headings(built):
    table = pl.DataFrame(
        {
            "Vendor": [17],
            "Contact Name": "Pat McSample",
            "Name": "Pat McSample",
            "OrganizationName": "First Otterwick Church",
            "Email Address": "pat@example.org",
            "Mailing Address": "105 Elm Avenue, Cody, WY 82414",
        }
    )
    assert bmfkit.match(table, root=built).select("bmf_ein", "bmf_reason").row(0) == (ein(6), "same name, same address")
    with pytest.raises(bmfkit.UsageError, match=r"could be the name: .OrganizationName. .* or .Grantee."):
        bmfkit.match(table.with_columns(Grantee=pl.lit("Blue Door")), root=built)
    with pytest.raises(bmfkit.UsageError, match="Give the column with name="):
        bmfkit.match(table.select("Contact Name"), root=built)


@pytest.mark.slow
def test_a_missing_ein_column_is_reported_with_the_keyword_or_the_option(built, cli, root):
    (root / "amounts.csv").write_text("Amount,Year\n5,2026\n")
    with pytest.raises(bmfkit.UsageError, match=r"Name the column with on=\.$"):
        bmfkit.enrich("amounts.csv", root=built)
    assert "Name the column with --on." in cli("enrich", "amounts.csv", "--root", built, code=2).stderr


@pytest.fixture
def read(built):
    """Read a list as `check` does."""

    def read(source, **named):
        request = ColumnRequest(dict.fromkeys(ROLES) | named, keys=["ein", "name"], may_be_bare=True)
        return read_list(source, request, None, Workspace.at(built))

    return read


@pytest.fixture
def found(read):
    """Return the heading that was read for each role."""

    def found(columns, **named):
        table = pl.DataFrame(columns)
        cells = read(table, **named).cells
        return {role.name: next(each.name for each in table if each.cast(pl.String).equals(role)) for role in cells}

    return found


def test_values_identify_columns_with_meaningless_headings(found):
    table = {
        "a": [12500, 10001],
        "b": ["Wyoming", "NY"],
        "c": ["070000001", "070000008"],
        "d": ["1 Elm Ave", "PO Box 7"],
        "e": ["Pat McSample", "Mary Jones"],
        "f": NAMES,
        "g": ["82601", "12207-1234"],
        "h": ["Casper", "Albany"],
        "i": ["For general support", "To buy a van"],
    }
    assert found(table) == {"ein": "c", "name": "f", "street": "d", "city": "h", "state": "b", "zip": "g"}


@pytest.mark.parametrize("heading", ["InstState", "ADSTATE", "Principal State", "x"])
def test_a_row_from_another_state_is_not_matched(built, heading):
    table = pl.DataFrame({"Institution": COUNCIL, heading: ["WY", "NY"]})
    assert bmfkit.match(table, root=built)["bmf_ein"].to_list() == [ein(8), None]


@pytest.mark.parametrize(
    "extra",
    [
        {"Checked": ["OK", "OK"]},
        {"Kind": ["Grant", "Grant"]},
        {"Business": ["NA", "5"]},
        {"Entity": ["Corporation", "Trust"]},
        {"Cycle": [2025, 2026]},
        {"Ref": [10001, 10002]},
        {"Vendor ID": [10452, 82601]},
        {"Contact State": ["NY", "CO"]},
        {"Fiscal Sponsor": [HOSPITAL, None]},
        {"Project": ["Youth Center", "Summer School"]},
        {"Routing": ["021000021", "121000248"]},
    ],
)
def test_other_columns_are_left_alone(found, extra):
    assert found({"Organization": NAMES} | extra) == {"name": "Organization"}


@pytest.mark.parametrize("heading", ["Pay To", "donee", "BusinessNameLine1Txt", "Principal Name of Organization", "x"])
def test_a_name_under_any_heading_is_read_beside_the_ein(found, heading):
    assert found({"RecipientEIN": [ein(2), ein(3)], heading: NAMES}) == {"ein": "RecipientEIN", "name": heading}


def test_a_listed_name_needs_no_word_that_marks_an_organization(found):
    assert found({"x": ["Head Start"], "y": ["Roof Repair"]}) == {"name": "x"}


def test_organizations_are_preferred_to_people_under_a_bare_name(found):
    assert found({"Name": ["Mary Jones", "John Roe"], "Museum": NAMES}) == {"name": "Museum"}


@pytest.mark.parametrize("extra", [{"x": ["Helping Paws", "Blue Door"]}, {"Description": ["Head Start", "Blue Door"]}])
def test_check_asks_before_it_skips_a_column_that_may_hold_names(found, extra):
    table = {"EIN": EINS} | extra
    with pytest.raises(bmfkit.UsageError, match=r'Blue Door\) may hold names.* name="" to skip'):
        found(table)
    assert found(table, name="") == {"ein": "EIN"}


@pytest.mark.parametrize(
    ("payer_ein", "payer", "recipient"),
    [("Filer EIN", "Filer Name", "Donee"), ("ORG_EIN", "ORG_NAME_L1", "PAID_RECIP_NAME"), ("EIN", "Name", "Payee")],
)
def test_a_payers_ein_is_not_checked_in_place_of_the_recipients(found, built, payer_ein, payer, recipient):
    table = {payer_ein: ein(2), payer: HOSPITAL, recipient: NAMES}
    with pytest.raises(bmfkit.UsageError, match=r'seems to be the payer.*use on=""'):
        found(table)
    with pytest.raises(bmfkit.UsageError, match="seems to be the payer"):
        bmfkit.enrich(table, root=built)
    assert found(table, ein="") == {"name": recipient}
    assert found(table, ein=payer_ein) == {"ein": payer_ein, "name": payer}


def test_a_repeated_name_beside_other_organizations_is_a_question(found):
    with pytest.raises(bmfkit.UsageError, match=r"could be the name: .Organization. .* or .x. .*Quillmoor"):
        found({"EIN": ein(2), "Organization": HOSPITAL, "x": NAMES})


def test_a_grantee_may_repeat_beside_its_funders_or_under_other_spellings(found):
    expected = {"ein": "EIN", "name": "Organization"}
    assert found({"EIN": ein(2), "Organization": HOSPITAL, "Funder": NAMES}) == expected
    assert found({"EIN": ein(1), "Organization": [FOOD_BANK, f"{FOOD_BANK} Inc", "St. Mary's"]}) == expected


def test_the_payers_address_is_not_the_recipients(found):
    table = {"ORG_NAME": HOSPITAL, "ORG_STATE": "CO", "RECIP_NAME": NAMES, "RECIP_ST": "WY"}
    assert found(table) == {"name": "RECIP_NAME", "state": "RECIP_ST"}
    del table["RECIP_ST"]
    assert found(table) == {"name": "RECIP_NAME"}


def test_zips_that_lost_their_zeros_are_confirmed_by_the_state(found):
    assert found({"Grantee": NAMES, "x": "ME", "y": ["4901.0", "4276"]}) == {
        "name": "Grantee",
        "state": "x",
        "zip": "y",
    }


def test_a_funder_under_a_plain_heading_gives_way_to_the_recipients(found):
    assert found({"Organization": "Open Hand", "Recipient": NAMES}) == {"name": "Recipient"}


def test_two_columns_of_different_states_are_a_question(found):
    with pytest.raises(bmfkit.UsageError, match=r"could be the state: 'x' \(WY\) or 'y' \(NY\)\. .* state="):
        found({"Grantee": NAMES, "x": "WY", "y": "NY"})


def test_nine_digits_that_are_not_listed_are_not_read_as_eins(found):
    table = {"Grantee": NAMES, "ABA": ["021000021", "121000248"]}
    with pytest.raises(bmfkit.UsageError, match=r"'ABA' \(021000021, 121000248\) may hold EINs"):
        found(table)
    assert found(table, ein="") == {"name": "Grantee"}


def test_a_workspace_of_one_state_recognizes_the_eins_of_a_national_list(found):
    numbers = [str(530_000_000 + 977 * number) for number in range(200)]
    assert found({"x": [*numbers, "070000001", "070000002", "070000003"]}) == {"ein": "x"}


def test_added_columns_are_not_the_users_wherever_they_stand(built, found):
    enriched = bmfkit.enrich({"Tax ID": EINS}, root=built)
    assert found(enriched.select(reversed(enriched.columns))).keys() == {"ein"}
    extended = enriched.with_columns(Payee=pl.Series(NAMES), State=pl.lit("NY"))
    assert found(extended) == {"ein": "Tax ID", "name": "Payee", "state": "State"}


def test_plain_headings_need_no_data(root):
    request = ColumnRequest(dict.fromkeys(ROLES), keys=["ein", "name"])
    table = {"EIN": EINS, "Grantee": NAMES, "State": "WY"}
    assert read_list(table, request, None, Workspace.at(root)).cells.columns == ["ein", "name", "state"]


@pytest.mark.parametrize("blank", [None, "", "N/A"])
@pytest.mark.parametrize(
    ("role", "empty", "full", "values"),
    [
        ("name", "Legal Name", "Organization", NAMES),
        ("name", "Organization", "Name", NAMES),
        ("name", "Organization Name", "Pay To", NAMES),
        ("ein", "EIN", "Federal Number", EINS),
        ("ein", "EIN", "ID", EINS),
    ],
)
def test_a_full_column_beats_an_empty_or_partly_filled_one(found, blank, role, empty, full, values):
    assert found({empty: [blank, blank], full: values}) == {role: full}
    assert found({empty: [values[0], blank], full: values}) == {role: full}


def test_a_full_column_of_cities_beats_an_empty_one(found):
    assert found({"Grantee": NAMES, "City": "", "x": ["Casper", "Cody"]})["city"] == "x"


def test_an_empty_column_is_read_if_there_is_no_other(found):
    assert found({"Grantee": NAMES, "EIN": ""}) == {"ein": "EIN", "name": "Grantee"}


def test_a_fuller_column_of_other_names_is_a_question(found):
    with pytest.raises(bmfkit.UsageError, match=r"could be the name: .Organization. .* or .Name."):
        found({"Organization": [HOSPITAL, None], "Name": NAMES})


@pytest.mark.parametrize(
    "heading",
    ["Grantee/Project", "Grantee / Program", "Agency/Program Name", "Name / Description", "Organization & Contact"],
)
def test_a_heading_may_name_the_organization_and_something_else(found, read, heading):
    assert found({heading: NAMES, "EIN": EINS}) == {"ein": "EIN", "name": heading}
    assert read(text_file(f"{heading}\n{COUNCIL}\n")).cells["name"].to_list() == [COUNCIL]


def test_a_note_among_a_few_eins_does_not_hide_them(found):
    assert found({"x": [HOSPITAL, *NAMES], "y": ["pending", *EINS]}) == {"ein": "y", "name": "x"}


def test_the_recipients_eins_beat_one_repeated_ein(found):
    assert found({"EIN": ein(2), "Grantee": NAMES, "Grantee EIN": EINS})["ein"] == "Grantee EIN"


def test_a_state_column_with_no_states_beside_one_with_states_is_a_question(found):
    with pytest.raises(bmfkit.UsageError, match=r"'State' \(Approved\) or 'Region' \(WY, NY\)"):
        found({"Grantee": NAMES, "State": "Approved", "Region": ["WY", "NY"]})


# Reporting


def test_the_columns_are_reported_in_python(read, capsys):
    read({"Tax ID": EINS})
    assert capsys.readouterr().err == "Read the EIN from 'Tax ID'. Found no column of names to compare with the EINs.\n"


def test_the_report_goes_to_the_log_if_the_program_reads_it(read, capsys, caplog):
    with caplog.at_level(logging.INFO, "bmfkit"):
        read({"Tax ID": EINS, "Payee": NAMES})
    assert caplog.messages == ["Read the EIN from 'Tax ID', the name from 'Payee'."]
    assert capsys.readouterr().err == ""


def test_the_report_can_be_silenced(read, capsys, caplog):
    with caplog.at_level(logging.WARNING, "bmfkit.notes"):
        read({"Tax ID": EINS})
    assert capsys.readouterr().err == ""


# Lists with no header


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "rows",
    [
        [[COUNCIL, 82414], [FOOD_BANK, 82601]],
        [["Helping Paws"], [COUNCIL], [FOOD_BANK]],
        [["Animeals"], [COUNCIL], [FOOD_BANK]],
        [["Code2040"], [COUNCIL], [FOOD_BANK]],
        [["Animeals", None], [COUNCIL, 500], [FOOD_BANK, 750]],
        [["Helping Paws", None, None], [COUNCIL, "Cody", "WY"], [FOOD_BANK, "Casper", "WY"]],
        [["Head Start", "Cody"], [COUNCIL, "Cody"]],
        [[COUNCIL, 500, 500], ["Tin Cup Society", 5, 5]],
        [[COUNCIL, ein(8)]],
        [[COUNCIL, 82414], [FOOD_BANK, 82601], [COUNCIL, 82414]],
        [[COUNCIL, "WY"], [HOSPITAL, "CO"], ["Blue Door", "NM"], [FOOD_BANK, "WY"]],
        [["Animeals", None], [FOOD_BANK, "Casper"], [COUNCIL, "Cody"]],
        [[COUNCIL, None], [HOSPITAL, "Miles City"], [FOOD_BANK, None]],
        [["Blue Door", "NM"], [FOOD_BANK, "WY"]],
        [[COUNCIL, "Public"], [HOSPITAL, "Nonprofit"], [FOOD_BANK, "Private"]],
        [["Blue Door", "Nonprofit"], [HOSPITAL, "Nonprofit"], [FOOD_BANK, "Private"]],
        [["Acme Charity", "pending"], [FOOD_BANK, ein(1)], [HOSPITAL, ein(2)]],
        [["Animeals", "Salt Lake City"], [FOOD_BANK, "Casper"], [COUNCIL, "Cody"]],
        [["Blue Door", None], ["Helping Paws", "Cody"], [FOOD_BANK, "Casper"], [COUNCIL, "Cody"]],
        [["Blue Door", "Cody"], [FOOD_BANK, "Casper"], ["Blue Door", "Cody"], [COUNCIL, "Cody"]],
        [[COUNCIL, "pending"], [FOOD_BANK, ein(1)], [HOSPITAL, ein(2)]],
    ],
)
def test_a_list_with_no_header_loses_no_row(read, kind, rows):
    if kind == "csv":
        text_file(pl.DataFrame(rows, orient="row").write_csv(include_header=False), "list.csv")
    else:
        workbook("list.xlsx", List=rows)
    user_list = read(f"list.{kind}")
    assert user_list.cells["name"].to_list() == [row[0] for row in rows]
    assert user_list.locate_rows()["row"].to_list() == list(range(1, len(rows) + 1))
    as_text = [tuple(str(cell) for cell in row if cell) for row in rows]
    assert [tuple(filter(None, row)) for row in user_list.table.cast(pl.String).rows()] == as_text


def test_enrich_writes_every_row_of_a_workbook_with_no_header(built):
    workbook("list.xlsx", List=[[ein(8), 500], [ein(1), 750]])
    result = bmfkit.enrich("list.xlsx", root=built, columns="org_addr_city", output="out.xlsx")
    assert result.select("column_2", "bmf_match").rows() == [(500, "matched"), (750, "matched")]
    assert bmfkit.enrich("out.xlsx", root=built).height == 2


@pytest.mark.parametrize(
    "header",
    ["Donee,2025,2026", "Museum Name,a,b", "0,1,2", "Donee,,", "Local Group,Asked,Given", "column_1,column_2,column_3"],
)
def test_unknown_headings_are_still_a_header(read, header):
    assert read(text_file(f"{header}\n{COUNCIL},500,750\n")).cells["name"].to_list() == [COUNCIL]


@pytest.mark.parametrize("header", ["Donee", "Nonprofits", "Charities", "Vendors", "OrgName", "col_a"])
def test_a_lone_heading_is_still_a_header(read, header):
    assert read(text_file(f"{header}\n{COUNCIL}\n{FOOD_BANK}\n")).cells["name"].to_list() == [COUNCIL, FOOD_BANK]


@pytest.mark.parametrize("header", ["Who,Where", "Pay To,Where", "Local Group,Home State"])
def test_new_mexico_is_not_a_heading(read, header):
    source = text_file(f"{header}\n{COUNCIL},WY\n{FOOD_BANK},NM\n{HOSPITAL},CO\n")
    assert read(source).cells["state"].to_list() == ["WY", "NM", "CO"]


def test_a_title_that_looks_like_data_is_reported(read):
    with pytest.warns(bmfkit.BmfWarning, match="Row 1 is above the header"):
        assert read(text_file(f"{HOSPITAL},CO\nName,State\n{COUNCIL},WY\n")).cells["name"].to_list() == [COUNCIL]


# Plain Python values


@pytest.mark.parametrize(
    "source",
    [
        COUNCIL,
        [COUNCIL],
        pl.Series([COUNCIL]),
        {"Grantee": [COUNCIL]},
        {"Grantee": COUNCIL, "State": "WY"},
        [{"Grantee": COUNCIL, "Sum": 5}],
    ],
)
def test_match_takes_plain_values(built, source):
    assert bmfkit.match(source, root=built)["bmf_ein"].to_list() == [ein(8)]


def test_dicts_may_differ_in_their_keys_and_types(read):
    user_list = read([{"EIN": 70000001}, {"EIN": ein(8), "Payee": COUNCIL}, {"EIN": float("nan")}])
    assert user_list.eins.to_list() == [*EINS, None]
    assert user_list.cells["name"].to_list() == [None, COUNCIL, None]


def test_a_missing_file_is_not_taken_for_a_name(built):
    for path in ("grantees.csv", "lists/grantees", "~/my list"):
        with pytest.raises(bmfkit.BmfError):
            bmfkit.match(path, root=built)
    with pytest.warns(bmfkit.BmfWarning, match="not found"):
        assert bmfkit.match("Big Brothers/Big Sisters", root=built).height == 1
