"""A place that a vintage does not cover never passes for a place with few organizations."""

import polars as pl
import pytest
from factory import edit, organizations

import bmfkit


@pytest.mark.filterwarnings("ignore::bmfkit.BmfWarning")
@pytest.mark.parametrize("filters", [{"zip": "009"}, {"city": "San Juan"}, {"foreign": True}])
def test_a_small_place_that_an_earlier_month_lacks_is_null_there_and_not_zero(build, filters):
    wyoming = organizations(400)
    san_juan = edit(organizations(5, "PR", 1000), range(5), CITY="SAN JUAN", ZIP="00901-0000")
    abroad = edit(organizations(5, "PR", 2000), range(5), STATE=None, CITY="CANADA", ZIP="00000-0000")
    build(wyoming, "2026-03")
    build(pl.concat([wyoming, san_juan, abroad]), "2026-04")
    assert bmfkit.count("vintage", **filters)["count"].to_list() == [None, 5]
    assert bmfkit.count(foreign=True)["per_10000"].item() is None


def test_a_place_that_is_not_covered_is_never_counted_silently(build):
    build(edit(organizations(300), [0], STATE="NY", CITY="NEW YORK", ZIP="10001-0000"))
    with pytest.raises(bmfkit.NotFoundError, match="not NY"):
        bmfkit.count(zip="100")
    with pytest.raises(bmfkit.NotFoundError, match="not foreign addresses"):
        bmfkit.count(foreign=True)
    with pytest.warns(bmfkit.BmfWarning, match="New York is in NY, which is not covered"):
        bmfkit.count(city="New York")
    with pytest.warns(bmfkit.BmfWarning, match="called 'Roswell'. Vintage 2026-04 covers WY"):
        bmfkit.count(city="Roswell")


def test_a_filter_on_the_tax_year_says_that_it_is_not_the_years_total(build):
    build(edit(organizations(), range(40), TAX_PERIOD="202312"))
    with pytest.warns(bmfkit.BmfWarning, match="leaves out those that have filed for a later year"):
        bmfkit.count(tax_year=2023)
