"""Expressions and patterns for free text."""

from collections.abc import Iterable, Mapping

import polars as pl

#: An ASCII word boundary. The Unicode one leaves the regex engine's fast path.
EDGE = r"(?-u:\b)"


def filed(name: str) -> pl.Expr:
    """A raw field as text, null if blank."""
    return blank_as_null(pl.col(name).cast(pl.String).str.strip_chars())


def blank_as_null(text: pl.Expr) -> pl.Expr:
    return text.replace("", None)


def tidy(text: pl.Expr) -> pl.Expr:
    """A filed field in upper case, with single spaces, and each accent joined to its letter.

    Control characters go, so later steps can use them as marks.
    """
    spaced = text.str.normalize("NFC").str.to_uppercase().str.replace_all(r"[\s\p{Cc}]{2,}|[\s\p{Cc}--[ ]]", " ")
    return pl.when(text.str.contains("[^ -`]|  ")).then(blank_as_null(spaced.str.strip_chars(" "))).otherwise(text)


def only(condition: pl.Expr, value: pl.Expr) -> pl.Expr:
    """`value` where the condition holds, else null. polars computes it for those rows alone."""
    return pl.when(condition).then(value)


def any_of(spellings: Iterable[str]) -> str:
    """A pattern for any of the spellings, longest first. With none, it matches nothing."""
    ordered = sorted(set(spellings), key=lambda spelling: (-len(spelling), spelling))
    return f"(?:{'|'.join(map(pl.escape_regex, ordered))})" if ordered else r"[^\s\S]"


def swap(text: pl.Expr, replacements: Mapping[str, str]) -> pl.Expr:
    """Make many literal replacements in one pass. The longest match wins."""
    ordered = sorted(replacements, key=len, reverse=True)
    return text.str.replace_many(ordered, [replacements[old] for old in ordered], leftmost=True)
