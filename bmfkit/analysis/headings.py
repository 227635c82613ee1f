"""Which of a table's columns holds the name, and which the parts of the address, by their usual headings."""

import re
from collections.abc import Collection, Sequence
from functools import cache
from itertools import takewhile

import polars as pl

from bmfkit.errors import UsageError, unknown
from bmfkit.lookups import bundled
from bmfkit.tables.choosing import NoFit
from bmfkit.tables.headers import BYTE_ORDER_MARK, normal_name
from bmfkit.wording import listed

FIRST_ADDED = MATCH, STANDING = "bmf_match", "bmf_standing"
ROLES = {"ein": "EIN", "name": "name", "street": "street", "city": "city", "state": "state", "zip": "ZIP"}
WORDS: dict[str, str] = dict(bundled("list_heading").rows())
NAME_MARKS = ("legal", "owner", "name")  # surest first: a bare "Name" may be a person's
#: For a heading as `normal_name` spells it.
NAME_HEADING = "^(?:(?:{})[^A-Z0-9]*)+$".format(
    "|".join(
        word for word, role in WORDS.items() if role in NAME_MARKS or word in ("OF", "NON", "FULL", "DISPLAY", "TO")
    )
)


def their_own(columns: Sequence[str]) -> list[str]:
    """Those before any that an earlier run added."""
    return list(takewhile(lambda name: name not in FIRST_ADDED, columns)) or list(columns)


def named_column(table: pl.DataFrame, name: str) -> str:
    fits = (
        [name] if name in table.columns else [each for each in table.columns if normal_name(each) == normal_name(name)]
    )
    if len(fits) != 1:
        raise NoFit(f"no column {name}", unknown("column", name, table.columns))
    return fits[0]


@cache
def _marks(heading: str) -> set[str | None]:
    """What each word stands for. A word that is not listed, like CONTACT or EMAIL, makes it something else."""
    text = re.sub(r"['\u2019]s\b|\(required\)", "", re.sub(BYTE_ORDER_MARK, "", heading), flags=re.IGNORECASE)
    words = re.findall("[A-Z0-9]+", re.sub("([a-z])([A-Z])", r"\1 \2", text).upper())
    return {WORDS.get(word) or ("name" if re.fullmatch(NAME_HEADING, word) else None) for word in words}


def role_of(heading: str) -> str | None:
    marks = _marks(heading)
    roles = [role for role in ("city", "state", "zip", "street") if role in marks]
    return (
        None if None in marks or "?" in heading else roles[0] if roles else "name" if marks & set(NAME_MARKS) else None
    )


def column_for(table: pl.DataFrame, role: str, name: str | None, needed: Collection[str]) -> str:
    """The column `name`, or the one whose heading fits the role. Raises NoFit if there is none."""
    if name is not None:
        return named_column(table, name)
    fits = [heading for heading in their_own(table.columns) if role_of(heading) == role]
    if role == "name":
        fits = [heading for heading in fits if _has_words(table[heading])]
        surest = next((mark for mark in NAME_MARKS if any(mark in _marks(heading) for heading in fits)), None)
        fits = [heading for heading in fits if surest in _marks(heading)]
    advice = f"Give the column with --{role} ({role}=)."
    if not fits:
        raise NoFit(f"no {role} column", UsageError(f"None of {listed(table.columns)} looks like the {role}. {advice}"))
    if len(fits) > 1 and role in needed:
        raise UsageError(f"{listed(fits).replace(', ', ' and ')} could each be the {role}. {advice}")
    return fits[0]


def _has_words(column: pl.Series) -> bool:
    """A column called Vendor may hold only their numbers."""
    filled = column.drop_nulls().head(1000)
    is_text = filled.dtype in (pl.String, pl.Categorical, pl.Enum)
    return filled.is_empty() or (is_text and filled.cast(pl.String).str.contains(r"^[^0-9]*\p{L}|\p{L}{2}").any())
