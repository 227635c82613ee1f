"""Counties, metro areas and populations."""

import re
import subprocess
import sys

import polars as pl
import pytest

import bmfkit
from bmfkit.query.geography import (
    PLACE_COLUMNS,
    _counties,
    _metros,
    in_counties,
    in_metros,
    place,
    populations,
)
from bmfkit.query.named_places import areas_asked
from bmfkit.query.place_names import in_cities
from bmfkit.transforms import transform_address
from bmfkit.workspace.migrations import upgrade_table

ADDRESS = dict.fromkeys(["org_addr_city", "org_addr_state", "org_addr_zip5"], pl.String)


def addresses(*records):
    return pl.DataFrame(records, ADDRESS, orient="row")


TOWNS = addresses(
    ("ANCHORAGE", "AK", "99501"),
    ("EAGLE RIVER", "AK", "99577"),
    ("RICHMOND", "VA", "23219"),
    ("WARSAW", "VA", "22572"),
    ("LAS CRUCES", "NM", "88001"),
    ("STAMFORD", "CT", "06901"),
    ("BRIDGEPORT", "CT", "06604"),
    ("LEONARDTOWN", "MD", "20650"),
    ("PORTLAND", "ME", "04101"),
    ("PORTLAND", "OR", "97201"),
    ("VANCOUVER", "WA", "98660"),
    ("MURRAY", "UT", "84107"),
    ("BOISE", "ID", "83702"),
    ("WINSTON SALEM", "NC", "27101"),
    (None, None, None),
)


def test_geography_is_by_zip():
    places = bmfkit.add_geography(pl.DataFrame({"zip": [3431, 0, None]}), on="zip")
    assert places.select("county_name", "county_fips").rows() == [
        ("Cheshire County", "33005"),
        (None, None),
        (None, None),
    ]
    assert places["latitude"][0] == pytest.approx(42.9, abs=0.1)


@pytest.mark.parametrize(
    ("condition", "value", "states", "cities"),
    [
        (in_counties, "Anchorage, AK", [], ["ANCHORAGE", "EAGLE RIVER"]),
        (in_counties, 2020, ["WY"], ["ANCHORAGE", "EAGLE RIVER"]),
        (in_counties, "Richmond city, VA", [], ["RICHMOND"]),
        (in_counties, "richmond county", ["VA"], ["WARSAW"]),
        (in_counties, "Doña Ana, NM", [], ["LAS CRUCES"]),
        (in_counties, "DONA ANA, New Mexico", [], ["LAS CRUCES"]),
        (in_counties, "Saint Marys, MD", [], ["LEONARDTOWN"]),
        (in_counties, "Fairfield, CT", [], ["STAMFORD", "BRIDGEPORT"]),
        (in_counties, ["Western Connecticut", "51760"], [], ["RICHMOND", "STAMFORD"]),
        (in_counties, [], [], []),
        (in_metros, "Salt Lake City", [], ["MURRAY"]),
        (in_metros, 41620, [], ["MURRAY"]),
        (in_metros, "Portland, ME", ["OR"], ["PORTLAND"]),
        (in_metros, "Portland", ["WA"], ["PORTLAND", "VANCOUVER"]),
        (in_metros, "Portland-Vancouver-Hillsboro, OR-WA", [], ["PORTLAND", "VANCOUVER"]),
        (in_metros, ["Boise", "Winston-Salem"], [], ["BOISE", "WINSTON SALEM"]),
    ],
)
def test_places_by_name_or_code(condition, value, states, cities):
    assert TOWNS.filter(condition(value, states))["org_addr_city"].to_list() == cities


@pytest.mark.parametrize(
    ("condition", "value", "number"),
    [(in_counties, "Richmond, VA", 2), (in_counties, "Washington", 31), (in_metros, "Portland", 2)],
)
def test_an_ambiguous_name_lists_choices_that_can_be_typed_back(condition, value, number):
    with pytest.raises(bmfkit.UsageError, match="ambiguous") as error:
        condition(value, [])
    choices = re.findall('"(.*?)"', str(error.value))
    assert len(choices) == number
    for choice in choices:
        condition(choice, [])


@pytest.mark.slow
def test_every_full_name_means_only_its_own_place():
    for gazetteer in (_counties(), _metros()):
        assert [each for each in gazetteer.places if gazetteer.find_in(each.label, []) != [each]] == []


@pytest.mark.parametrize(
    ("condition", "value", "message"),
    [
        (in_counties, "Kng", "Did you mean King County, WA"),
        (in_counties, "Salt Lake", '"Salt Lake County, UT"'),
        (in_counties, "Salt Lake, WY", '"Salt Lake County, UT"'),
        (in_counties, "99999", "Unknown county"),
        (in_counties, "", "Unknown county"),
        (in_metros, "Seatle", "Did you mean Seattle-Tacoma-Bellevue, WA"),
    ],
)
def test_an_unknown_place_is_an_error(condition, value, message):
    with pytest.raises(bmfkit.UsageError, match=message):
        condition(value, ["WA"])


def test_a_county_without_a_zip_of_its_own_warns():
    with pytest.warns(bmfkit.BmfWarning, match="No ZIP lies mainly in Covington city"):
        in_counties("Covington, VA", [])


def test_the_states_of_a_place():
    assert areas_asked({"county": ["Anchorage", "Washington", "Washington, PA", 35013]}) == ["AK", "PA", "NM"]
    assert areas_asked({"metro": ["Portland", "Kansas City"]}) == ["KS", "MO"]


def test_a_row_is_placed_by_its_zip_then_its_city_then_its_state():
    table = addresses(
        ("STAMFORD", "CT", "06901"),
        ("SALT LAKE CTY", "UT", None),
        ("SALT LAKE CITY", "UT", "84000"),
        ("RICHMOND", "VA", "22572"),  # a known ZIP outside any metro area
        ("WASHNGTON", "DC", None),
        ("APO", "AE", "09012"),
    )
    placed = table.with_columns(map(place, PLACE_COLUMNS))
    assert placed.select("county_name", "cbsa_code").rows() == [
        ("Western Connecticut Planning Region", "14860"),
        ("Salt Lake County", "41620"),
        ("Salt Lake County", "41620"),
        ("Richmond County", None),
        ("District of Columbia", "47900"),
        (None, None),
    ]
    assert bmfkit.add_geography(table).equals(placed)
    assert bmfkit.add_geography(table.lazy()).collect().equals(placed)


def test_populations():
    def living_in(**place):
        return populations().filter(**place)["population"].sum()

    assert populations()["state"].n_unique() == 52
    assert living_in(county_fips="35013") == living_in(cbsa_code="29740") == 229_091
    assert living_in(state="CT") == 3_688_496


@pytest.mark.slow
def test_a_query_without_a_place_loads_no_place_table(sample):
    script = "import bmfkit.query.geography as g, bmfkit; bmfkit.count('kind'); assert not g._table.cache_info().misses"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.fixture(scope="module")
def april(real):
    files = sorted((real / "irs/2026-04").iterdir())
    return transform_address(pl.concat(pl.read_csv(file, infer_schema=False) for file in files))


@pytest.mark.slow
@pytest.mark.xdist_group("places")
class TestApril2026:
    def test_nearly_every_domestic_row_has_a_county(self, april):
        assert (
            april.filter(~pl.col("org_addr_is_foreign")).select(place("county_fips").is_not_null().mean()).item()
            > 0.999
        )

    def test_salt_lake_city_in_a_month_built_either_way(self, april):
        as_built_by_0_1_0 = april.lazy().with_columns(org_addr_city="CITY")
        for table in (april, upgrade_table(as_built_by_0_1_0, {"identity": "1"}).collect()):
            found = table.filter(in_cities("Salt Lake City"))
            assert found.height == 2_907
            assert round(found["REVENUE_AMT"].cast(pl.Int64).sum() / 1e9) == 26

    def test_anchorage(self, april):
        found = april.filter(in_counties("Anchorage, AK", []))
        assert found.height == 2_281
        assert found.filter(CITY="ANCHORAGE").height > 0.995 * april.filter(CITY="ANCHORAGE", STATE="AK").height

    def test_no_city_loses_a_word_but_its_own_states_code_or_is_swapped_for_another(self, april):
        changed = april.filter(pl.col("STATE").is_not_null(), pl.col("CITY") != pl.col("org_addr_city"))
        assert 0.04 < changed.height / april.height < 0.05
        for filed, state, city in changed.select("CITY", "STATE", "org_addr_city").unique().rows():
            letters = filed.removesuffix(f" {state}").replace(" XING", " CROSSING").replace(" ", "")
            assert re.match(".*".join(letters), city), (filed, city)
