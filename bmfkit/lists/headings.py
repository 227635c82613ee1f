"""Finding which columns of a user's table hold the EIN, the name and the parts of the address."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import takewhile

import polars as pl

from bmfkit.core.arguments import option
from bmfkit.core.errors import UsageError, unknown_value
from bmfkit.core.layout import EIN_CELL
from bmfkit.core.wording import listed
from bmfkit.formats.header import BYTE_ORDER_MARK, normal_name
from bmfkit.formats.tables import TableMismatch
from bmfkit.lookups import bundled
from bmfkit.query.records import normalize_eins

MATCH = "bmf_match"
STANDING = "bmf_standing"
MATCHED_EIN = "bmf_ein"
#: The columns that match, enrich and check add always start with one of these.
FIRST_ADDED_COLUMNS = (MATCH, STANDING)

ROLE_LABELS = {
    "ein": "EIN",
    "name": "name",
    "street": "street",
    "city": "city",
    "state": "state",
    "zip": "ZIP",
    "date": "date",
}
#: What each word of a heading indicates: a part of the address, one of NAME_MARKS, or nothing in particular.
MARK_OF_WORD: dict[str, str] = dict(bundled("list_heading").rows())
#: The most reliable comes first. A heading that says only "Name" may be a person's name.
NAME_MARKS = ("legal", "owner", "name")
NAME_WORDS = [word for word, mark in MARK_OF_WORD.items() if mark in NAME_MARKS]
CONNECTING_WORDS = ["OF", "NON", "FULL", "DISPLAY", "TO"]

# These patterns apply to a heading after `normal_name`.
NAME_HEADING = f"^(?:(?:{'|'.join(NAME_WORDS + CONNECTING_WORDS)})[^A-Z0-9]*)+$"
EIN_HEADING = re.compile(
    "(?:^|[^A-Z])(?:F?EINS?|TIN|TAX_?ID|TAX_IDENTIFICATION_NUMBER|EMPLOYER_ID(?:ENTIFICATION_NUMBER)?)(?:[^A-Z]|$)"
)
SAMPLED_CELLS = 1000


def find_column(table: pl.DataFrame, role: str, name: str | None, *, is_key: bool) -> str:
    """Return the column `name`, or else the column whose heading fits the role. Raise TableMismatch if there is none.

    If several headings fit, that is an error for a key column. For any other role, the first is used.
    """
    if name is not None:
        return _find_named_column(table, name)
    fits = [heading for heading in _own_columns(table.columns) if role_of(heading) == role]
    if role == "name":
        fits = _keep_most_reliable([heading for heading in fits if _has_words(table[heading])])
    advice = f"Give the column with {option(role)}."
    if not fits:
        error = UsageError(f"None of {listed(table.columns)} looks like the {role}. {advice}")
        raise TableMismatch(f"no {role} column", error)
    if len(fits) > 1 and is_key:
        raise UsageError(f"{listed(fits).replace(', ', ' and ')} could each be the {role}. {advice}")
    return fits[0]


def find_ein_column(table: pl.DataFrame, name: str | None) -> str:
    """Return the column `name`, or else the column that holds the EINs. Raise TableMismatch if there is none."""
    if name is not None:
        return _find_named_column(table, name)
    if any(EIN_CELL.fullmatch(heading) for heading in table.columns):
        error = UsageError("The table's first row holds an EIN, so it has no header. Add one, such as `ein`.")
        raise TableMismatch("no header", error)
    own_columns = _own_columns(table.columns)
    fits = [heading for heading in own_columns if EIN_HEADING.search(normal_name(heading))]
    if not fits and MATCHED_EIN in table.columns:
        fits = [MATCHED_EIN]
    if not fits:
        fits = [heading for heading in own_columns if not role_of(heading) and _is_full_of_eins(table[heading])]
    advice = f"Name the column with {option('on')}."
    if not fits:
        error = UsageError(f"None of {listed(table.columns)} looks like an EIN. {advice}")
        raise TableMismatch("no EIN column", error)
    if len(fits) == 1:
        return fits[0]
    # A table may have the EIN in two formats, or a column such as "EIN checked?". Use a column that has every EIN.
    eins = {heading: normalize_eins(table[heading]) for heading in fits}
    for heading in fits:
        if all((other.is_null() | other.eq_missing(eins[heading])).all() for other in eins.values()):
            return heading
    raise UsageError(f"{listed(fits).replace(', ', ' and ')} could each be the EIN. {advice}")


def role_of(heading: str) -> str | None:
    """Return the role that a heading suggests: name, street, city, state, zip or None."""
    marks = _read_marks(heading)
    if None in marks or "?" in heading:
        return None
    for role in ("city", "state", "zip", "street"):
        if role in marks:
            return role
    return "name" if marks.intersection(NAME_MARKS) else None


@cache
def _read_marks(heading: str) -> set[str | None]:
    """Return what each word of a heading indicates. An unknown word, such as CONTACT or EMAIL, gives None."""
    text = re.sub(r"['\u2019]s\b|\(required\)", "", re.sub(BYTE_ORDER_MARK, "", heading), flags=re.IGNORECASE)
    text = re.sub("([a-z])([A-Z])", r"\1 \2", text)  # splits camel case
    marks: set[str | None] = set()
    for word in re.findall("[A-Z0-9]+", text.upper()):
        if mark := MARK_OF_WORD.get(word):
            marks.add(mark)
        elif re.fullmatch(NAME_HEADING, word):  # run together, as in ORGNAME
            marks.add("name")
        else:
            marks.add(None)
    return marks


def _keep_most_reliable(name_headings: Sequence[str]) -> list[str]:
    for mark in NAME_MARKS:
        if marked := [heading for heading in name_headings if mark in _read_marks(heading)]:
            return marked
    return []


def _find_named_column(table: pl.DataFrame, name: str) -> str:
    if name in table.columns:
        return name
    fits = [heading for heading in table.columns if normal_name(heading) == normal_name(name)]
    if len(fits) != 1:
        raise TableMismatch(f"no column {name}", unknown_value("column", name, table.columns))
    return fits[0]


def _own_columns(columns: Sequence[str]) -> list[str]:
    """Return the columns to the left of any that an earlier run added."""
    return list(takewhile(lambda name: name not in FIRST_ADDED_COLUMNS, columns)) or list(columns)


def _has_words(column: pl.Series) -> bool:
    """Test whether a column may hold names. A column called Vendor may hold only vendor numbers."""
    filled = column.drop_nulls().head(SAMPLED_CELLS)
    if filled.is_empty():
        return True
    is_text = filled.dtype in (pl.String, pl.Categorical, pl.Enum)
    return is_text and filled.cast(pl.String).str.contains(r"^[^0-9]*\p{L}|\p{L}{2}").any()


def _is_full_of_eins(column: pl.Series) -> bool:
    if column.dtype.is_temporal() or column.dtype == pl.Binary:
        return False
    eins = normalize_eins(column.drop_nulls().head(SAMPLED_CELLS))
    # No real EIN starts with 00, but any small number does once it is padded.
    return eins.str.contains("^(?:0[1-9]|[1-9])").sum() > 0.7 * len(eins)
