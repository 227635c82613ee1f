"""Cities that the IRS files shortened, like SALT LAKE CTY."""

import polars as pl


def with_state(city: pl.Expr, state: pl.Expr) -> pl.Expr:
    """The key of the table city_name. One spelling can stand for different cities in two states."""
    return pl.concat_str(city, state, separator=", ")


def written_out(city: pl.Expr, state: pl.Expr, names: pl.DataFrame) -> pl.Expr:
    """The city in full, by the table city_name. One that the table lacks stays as it is."""
    full = with_state(city, state).replace_strict(names["spelling"], names["city"], default=None)
    return pl.coalesce(full, city)
