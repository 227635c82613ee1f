"""The mailing address, which is often an officer's home or a bank, and not where the work is done."""

from typing import NamedTuple

import polars as pl

from bmfkit.lookups import state_spellings
from bmfkit.transforms.columns import NOT_BLANK, Column, matches, numbered_like, one_of
from bmfkit.transforms.identity.names import unless_placeholder
from bmfkit.transforms.identity.streets import PO_BOX, RURAL_ROUTE, standard_street
from bmfkit.transforms.recipe import Recipe, transform
from bmfkit.transforms.text import any_of, blank_as_null, only, tidy


class Address(NamedTuple):
    """An expression for each part of an address."""

    street: pl.Expr
    city: pl.Expr
    state: pl.Expr
    zip: pl.Expr


@transform
def transform_address(recipe: Recipe) -> list[Column]:
    """Standardize the street, city, state and ZIP, and flag what kind of address it is."""
    raw = Address(pl.col("STREET"), pl.col("CITY"), pl.col("STATE"), pl.col("ZIP"))
    filed_street = unless_placeholder(recipe, tidy(raw.street), "street")
    filed_city = unless_placeholder(recipe, tidy(raw.city), "city")

    # A foreign row has no state and a ZIP of zeros. Its CITY holds the country, and its STREET holds the town.
    lacks_state_and_zip = only(raw.state.is_null(), raw.zip.str.contains("^[0-]+$"))
    filed_abroad = recipe.keep((lacks_state_and_zip & filed_city.is_not_null()).fill_null(False))
    with recipe.only_for(filed_abroad):
        recovered = _recover_us_address(recipe, town=filed_street, country=filed_city)
    is_foreign = recipe.keep(filed_abroad & recovered.state.is_null())
    country = only(is_foreign, filed_city)

    state = recipe.keep(pl.coalesce(_state_code(recipe, raw.state.str.to_uppercase()), recovered.state))

    city = recipe.keep(pl.when(filed_abroad).then(recovered.city).otherwise(filed_city))
    city_without_state = city.str.strip_suffix(" " + state.fill_null("")).str.strip_chars_end(", ")
    city = recipe.keep(blank_as_null(city_without_state))
    city = recipe.keep(written_out(city, state, recipe.table("city_name")))

    us_street = recipe.keep(pl.when(filed_abroad).then(recovered.street).otherwise(filed_street))
    us_street = recipe.keep(standard_street(recipe, us_street, in_puerto_rico=state.eq_missing("PR")))
    street = recipe.keep(pl.when(is_foreign).then(filed_street).otherwise(us_street))

    zip_code = recipe.keep(pl.when(filed_abroad).then(recovered.zip).otherwise(raw.zip))
    is_usable = zip_code.str.contains("^[0-9]{5}(?:-[0-9]{4})?$") & ~zip_code.str.starts_with("00000")
    zip_code = recipe.keep(only(is_usable, zip_code).str.strip_suffix("-0000"))
    zip5 = zip_code.str.slice(0, 5)
    zip4 = blank_as_null(zip_code.str.slice(6))

    state_and_zip = blank_as_null(pl.concat_str(state, zip_code, separator=" ", ignore_nulls=True))
    full = blank_as_null(pl.concat_str(street, city, state_and_zip, country, separator=", ", ignore_nulls=True))

    def as_filed(name: str, field: pl.Expr, description: str) -> Column:
        return Column(f"org_addr_{name}_raw", pl.String, field, description, NOT_BLANK)

    def flag(name: str, condition: pl.Expr, description: str) -> Column:
        return Column(f"org_addr_{name}", pl.Boolean, condition.fill_null(False), description)

    return [
        as_filed("street", raw.street, "Street line as filed. For a foreign row, the town."),
        as_filed("city", raw.city, "City as filed. For a foreign row, the country."),
        as_filed("state", raw.state, "State as filed."),
        as_filed("zip", raw.zip, "ZIP as filed."),
        flag("has_special_chars", raw.street.str.contains("[#@&%*]"), "True if the filed street holds # @ & % or *."),
        flag("is_po_box", us_street.str.contains(PO_BOX), "True with a post office box anywhere in the line."),
        flag("is_rural_route", us_street.str.contains(RURAL_ROUTE), "True for a rural or highway contract route."),
        Column("org_addr_street", pl.String, street, "Street line in USPS form; null for a placeholder.", NOT_BLANK),
        Column("org_addr_city", pl.String, city, "City in upper case, written out; null for a foreign row.", NOT_BLANK),
        Column(
            "org_addr_state",
            pl.String,
            state,
            "USPS code of the state, territory or military post.",
            one_of(state_spellings(recipe.table).values()),
            parses="STATE",
        ),
        Column("org_addr_zip5", pl.String, zip5, "Five-digit ZIP.", numbered_like("00000"), parses="ZIP"),
        Column("org_addr_zip4", pl.String, zip4, "ZIP extension.", numbered_like("0000")),
        Column("org_addr_zip", pl.String, zip_code, "ZIP with any extension.", matches("[0-9]{5}(-[0-9]{4})?")),
        Column("org_addr_full", pl.String, full, "The address on one line, without its missing parts.", NOT_BLANK),
        flag("is_missing", street.is_null(), "True without a street line."),
        flag("missing_number", ~street.str.contains("[0-9]"), "True for a street line with no digit."),
        flag("state_invalid", raw.state.is_not_null() & state.is_null(), "True for a state that is not recognized."),
        flag("is_foreign", is_foreign, "True for an address outside the United States and its territories."),
        Column("org_addr_country", pl.String, country, "For a foreign row, the country as filed.", NOT_BLANK),
    ]


def with_state(city: pl.Expr, state: pl.Expr) -> pl.Expr:
    """Return "CITY, ST", the key of the table city_name. One spelling can mean different cities in two states."""
    return pl.concat_str(city, state, separator=", ")


def written_out(city: pl.Expr, state: pl.Expr, names: pl.DataFrame) -> pl.Expr:
    """Write out a city that the IRS shortened, such as SALT LAKE CTY. `names` is the lookup table city_name."""
    full = with_state(city, state).replace_strict(names["spelling"], names["city"], default=None)
    return pl.coalesce(full, city)


def _state_code(recipe: Recipe, text: pl.Expr) -> pl.Expr:
    return text.replace_strict(state_spellings(recipe.table), default=None, return_dtype=pl.String)


def _recover_us_address(recipe: Recipe, town: pl.Expr, country: pl.Expr) -> Address:
    """Recover a US address that was filed as foreign, such as the town YARDLEY PA 19067 in the country AFGHANISTAN.

    The row must name a territory, or a state that its ZIP belongs to. Otherwise every part is null.
    """
    town = town.str.replace_all("[, ]+", " ")
    zip_code = recipe.keep(town.str.extract("(?:^| )([0-9]{5}(?:-[0-9]{4})?)$"))
    before_zip = recipe.keep(town.str.replace("(?:^| )[0-9]{4,5}(?:-[0-9]{4})?$", ""))
    state_text = recipe.keep(before_zip.str.extract(f"(?:^| )({any_of(state_spellings(recipe.table))})$"))
    state_in_town = recipe.keep(_state_code(recipe, state_text))
    state_as_country = recipe.keep(_state_code(recipe, country))
    prefix_states = recipe.table("zip_prefix").select(pl.col("prefix") + pl.col("state")).to_series().implode()
    territories = recipe.table("usps_state", kind="territory")["code"].implode()

    def zip_is_in(state: pl.Expr) -> pl.Expr:
        return (zip_code.str.slice(0, 3) + state).is_in(prefix_states)

    state = recipe.keep(
        pl.when(zip_is_in(state_in_town))
        .then(state_in_town)
        .when(zip_is_in(state_as_country) | state_as_country.is_in(territories))
        .then(state_as_country)
    )
    before_state = only(state_in_town == state, before_zip.str.strip_suffix(state_text).str.strip_chars_end())
    rest = recipe.keep(only(state.is_not_null(), blank_as_null(pl.coalesce(before_state, before_zip))))
    is_street = rest.str.contains("[0-9]")
    return Address(
        street=recipe.keep(only(is_street, rest)),
        city=recipe.keep(only(~is_street, rest)),
        state=recipe.keep(state),
        zip=recipe.keep(only(zip_is_in(state), zip_code)),
    )
