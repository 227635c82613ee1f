"""Cities in the IRS's short spelling and in full."""

import polars as pl
import pytest
from factory import rows

import bmfkit
from bmfkit.lookups import bundled
from bmfkit.query.place_names import in_cities, short_spellings
from bmfkit.transforms import transform_address
from bmfkit.transforms.identity.addresses import written_out


def addresses(cities, state):
    """Return these cities as a processed table holds them."""
    return transform_address(rows(*({"CITY": city, "STATE": state} for city in cities)))


def in_full(city, state):
    return written_out(city, state, bundled("city_name"))


@pytest.mark.parametrize(
    ("city", "state", "zip_code", "expected"),
    [
        ("SALT LAKE CTY", "UT", "84101-0000", "SALT LAKE CITY"),
        ("SALT LAKE CTY", "UT", "84119-0000", "SALT LAKE CITY"),  # the post office is West Valley City
        ("SALT LAKE CTY", "UT", None, "SALT LAKE CITY"),
        ("N LITTLE ROCK", "AR", "72114-0000", "NORTH LITTLE ROCK"),
        ("N MARTINSVLLE", "WV", "26155-0000", "NEW MARTINSVILLE"),
        ("CAMPBELLSVLLE", "KY", "42718-0000", "CAMPBELLSVILLE"),
        ("COLORADO SPGS", "CO", "80903-0000", "COLORADO SPRINGS"),
        ("FARMINGTN HLS", "MI", "48331-0000", "FARMINGTON HILLS"),
        ("S SALT LAKE", "UT", "84115-0000", "SOUTH SALT LAKE"),
        ("POLAND SPRING", "ME", "04274-0000", "POLAND SPRING"),
        ("MURRAY", "UT", "84107-0000", "MURRAY"),
        ("HOT SPRINGS", "AR", "71901-0000", "HOT SPRINGS"),
        ("MCCOOK", "NE", "69001-0000", "MCCOOK"),
    ],
)
def test_a_shortened_city_is_written_out(city, state, zip_code, expected):
    row = transform_address(rows({"CITY": city, "STATE": state, "ZIP": zip_code}))
    assert row.select("org_addr_city", "org_addr_city_raw").row(0) == (expected, city)
    assert pl.select(in_full(pl.lit(city), pl.lit(state))).item() == expected


def test_writing_out_twice_changes_nothing():
    full = short_spellings().select("city", "state")
    assert full.with_columns(city=in_full(pl.col("city"), pl.col("state"))).equals(full)


@pytest.mark.parametrize(
    ("values", "filed", "state"),
    [
        (["Salt Lake City", "salt lake cty"], ["SALT LAKE CTY", "SALT LAKE CITY", "SLC"], "UT"),
        (["St. Louis", "Saint Louis"], ["ST LOUIS", "SAINT LOUIS"], "MO"),
        (["Ft. Nowhere", "Fort Nowhere"], ["FT NOWHERE", "FORT NOWHERE"], "WY"),
        (["Coeur d'Alene"], ["COEUR D ALENE", "COEUR DALENE"], "ID"),
        (["Española"], ["ESPANOLA"], "NM"),
    ],
)
def test_the_city_filter_takes_and_finds_either_spelling(values, filed, state):
    table = addresses([*filed, "MURRAY", None], state)
    for value in values:
        assert table.filter(in_cities(value))["org_addr_city_raw"].to_list() == filed


def test_a_city_cannot_be_blank():
    with pytest.raises(bmfkit.UsageError, match="blank"):
        in_cities("Provo, ")
