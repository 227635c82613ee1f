"""Expressions and patterns for text."""

from collections.abc import Iterable, Mapping

import polars as pl

#: An ASCII word boundary. A Unicode boundary would make the regex engine much slower.
EDGE = r"(?-u:\b)"


def filed(name: str) -> pl.Expr:
    """Read a raw field as trimmed text, or null if it is blank."""
    return blank_as_null(pl.col(name).cast(pl.String).str.strip_chars())


def blank_as_null(text: pl.Expr) -> pl.Expr:
    """Replace empty strings with null."""
    return text.replace("", None)


def tidy(text: pl.Expr) -> pl.Expr:
    """Put trimmed text in upper case, with single spaces, and with each accent composed with its letter.

    Control characters become spaces, so later steps can use them as markers.
    """
    spaced = text.str.normalize("NFC").str.to_uppercase().str.replace_all(r"[\s\p{Cc}]{2,}|[\s\p{Cc}--[ ]]", " ")
    needs_work = text.str.contains("[^ -`]|  ")  # Most text is already upper-case ASCII with single spaces.
    return pl.when(needs_work).then(blank_as_null(spaced.str.strip_chars(" "))).otherwise(text)


def only(condition: pl.Expr, value: pl.Expr) -> pl.Expr:
    """Return `value` where the condition is true, and null elsewhere. polars computes `value` for those rows alone."""
    return pl.when(condition).then(value)


def any_of(spellings: Iterable[str]) -> str:
    """Return a pattern that matches any of the spellings, preferring the longest."""
    ordered = sorted(set(spellings), key=lambda spelling: (-len(spelling), spelling))
    if not ordered:
        return r"[^\s\S]"  # matches nothing
    return f"(?:{'|'.join(map(pl.escape_regex, ordered))})"


def swap(text: pl.Expr, replacements: Mapping[str, str]) -> pl.Expr:
    """Make many literal replacements in one pass. The longest match wins."""
    ordered = sorted(replacements, key=len, reverse=True)
    return text.str.replace_many(ordered, [replacements[old] for old in ordered], leftmost=True)


def first_true(conditions: Mapping[str, pl.Expr], default: str | None = None) -> pl.Expr:
    """Return, for each row, the name of the first condition that is true, or else `default`. Null counts as false."""
    names = [pl.when(condition).then(pl.lit(name)) for name, condition in conditions.items()]
    return pl.coalesce(*names, pl.lit(default, pl.String))
