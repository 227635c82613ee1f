"""The dictionary and the lookup tables."""

import bmfkit


def test_the_dictionary_gives_a_columns_lineage_before_any_month_is_built():
    naics = bmfkit.dictionary("NTEE").filter(name="naics_code")
    assert naics["source_columns"].item() == "NTEE_CD"
    assert naics["lookup_tables"].item() == "ntee_code"


def test_a_lookups_codes_have_the_type_of_their_column():
    assert bmfkit.lookup("foundation_code").filter(code=4)["kind"].item() == "private_foundation"
