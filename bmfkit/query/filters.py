"""Turning filters into polars conditions. A value that cannot be valid is an error, never an empty result."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from bmfkit.core.arguments import as_list, option, whole_as_int
from bmfkit.core.errors import UsageError, unknown_value
from bmfkit.lookups import bundled, state_code
from bmfkit.query import geography
from bmfkit.query.fields import FIELDS
from bmfkit.query.place_names import in_cities
from bmfkit.query.records import parse_eins
from bmfkit.transforms.activity import ntee_letter
from bmfkit.transforms.classification import KINDS

NTEE_LETTER = ntee_letter(pl.col("ntee_code_raw"))
#: The fields that many rows lack, and what a warning calls each.
OFTEN_MISSING = {
    "assets": "reported assets",
    "income": "reported income",
    "revenue": "reported revenue",
    "ntee": "usable NTEE code",
    "subsector": "usable NTEE code",
    "kind": "code that gives the kind",
    "foundation": "foundation code",
    "tax_year": "return",
    "ruling_year": "ruling date",
}


class MissingValue(NamedTuple):
    """A value that a filter needs, and the condition for the rows that lack the value."""

    description: str
    is_missing: pl.Expr


def conditions(filters: Mapping[str, Any], states_in_scope: Iterable[str]) -> dict[str, pl.Expr]:
    """Return each filter's condition. A county or metro area without a state is looked for in `states_in_scope`."""
    states = state_codes(filters["state"]) if "state" in filters else list(states_in_scope)
    found = {}
    for name, value in filters.items():
        if name.startswith(("min_", "max_")):
            found[name] = _bound(name, filters)
        elif name == "ein":
            found[name] = pl.col("ein").is_in(parse_eins(_split(value)))
        elif name == "county":
            found[name] = geography.in_counties(value, states)
        elif name == "metro":
            found[name] = geography.in_metros(value, states)
        elif name == "city":
            found[name] = in_cities(value)
        elif name == "zip":
            found[name] = _starts_with_any(pl.col("org_addr_zip"), [_zip_prefix(each) for each in _split(value)])
        elif name == "ntee":
            prefixes = [_ntee_prefix(each) for each in _split(value)]
            found[name] = NTEE_LETTER.is_in(prefixes) | _starts_with_any(FIELDS[name], prefixes)
        else:
            found[name] = FIELDS[name].is_in(CODE_PARSERS[name](value))
    return found


def missing_values(filters: Mapping[str, Any]) -> dict[str, MissingValue]:
    """Return an entry for each of these filters that needs a value which many rows lack."""
    found = {}
    for name, value in filters.items():
        field = name.removeprefix("min_").removeprefix("max_")
        if field not in OFTEN_MISSING:
            continue
        is_missing = FIELDS["ntee" if field == "subsector" else field].is_null()
        if field == "ntee":
            # An unlisted code still has a letter, which settles the row unless a longer prefix has the same letter.
            prefixes = [_ntee_prefix(each) for each in _split(value)]
            unsettled = [prefix[0] for prefix in prefixes if len(prefix) > 1]
            is_missing &= NTEE_LETTER.is_null() | NTEE_LETTER.is_in(unsettled)
        found[name] = MissingValue(OFTEN_MISSING[field], is_missing)
    return found


def _bound(name: str, filters: Mapping[str, Any]) -> pl.Expr:
    """Return the condition of a min_ or max_ filter. Bounds are inclusive, and a row without the value fails both."""
    side, field = name.split("_", 1)
    bound = _number(name, filters[name])
    if side == "max":
        return FIELDS[field] <= bound
    max_name = f"max_{field}"
    if max_name in filters and bound > _number(max_name, filters[max_name]):
        raise UsageError(f"{option(name)} is above {option(max_name)}, so nothing could match.")
    return FIELDS[field] >= bound


def _starts_with_any(column: pl.Expr, prefixes: list[str]) -> pl.Expr:
    lengths = {len(prefix) for prefix in prefixes}
    return pl.any_horizontal(False, *(column.str.head(length).is_in(prefixes) for length in lengths))


# Parsing the values that a user typed


def state_codes(value: Any) -> list[str]:
    """Return the USPS codes of one or more states, given by code or by name."""
    codes = []
    for each in _split(value, is_one_value=state_code):
        code = state_code(each)
        if code is None:
            raise unknown_value("state", each, bundled("usps_state")["code"])
        codes.append(code)
    return codes


def _kinds(value: Any) -> list[str]:
    return _codes("kind", value, {kind: [kind] for kind in KINDS}, KINDS)


def _subsections(value: Any) -> list[int]:
    table = bundled("subsection_code")
    spellings = {int(code): [code, int(code), label, label.removeprefix("501")] for code, label in table.rows()}
    return _codes("subsection", value, spellings, table["label"])


def _subsectors(value: Any) -> list[str]:
    spellings = {code: [code, label] for code, label, *_ in bundled("nteev2_subsector").rows()}
    return _codes("subsector", value, spellings, spellings)


def _foundations(value: Any) -> list[int]:
    rows = bundled("foundation_code").select("code", "label").rows()
    spellings = {}
    for code, label in rows:
        # The first words of a label are enough, like "hospital".
        spellings[int(code)] = [code, int(code), label, label.partition(",")[0], label.partition(" or ")[0]]
    return _codes("foundation code", value, spellings, [f"{code} ({label})" for code, label in rows])


def _booleans(value: Any) -> list[bool]:
    spellings = {True: ["true", "yes"], False: ["false", "no"]}
    return _codes(f"value for {option('foreign')}", value, spellings, ["true", "false"])


def _groups(value: Any) -> list[str]:
    return [text.zfill(4) for text in _digits("group number", value, "[0-9]{1,4}", example="0928")]


def _years(value: Any) -> list[int]:
    return [int(text) for text in _digits("year", value, "(1[89]|2[01])[0-9]{2}", example="1995")]


#: The filters that compare a field with a list of codes, and the function that parses each filter's values.
CODE_PARSERS: dict[str, Callable[[Any], list[Any]]] = {
    "state": state_codes,
    "kind": _kinds,
    "subsection": _subsections,
    "subsector": _subsectors,
    "foundation": _foundations,
    "foreign": _booleans,
    "group": _groups,
    "ruling_year": _years,
    "tax_year": _years,
}


def _zip_prefix(value: object) -> str:
    text = str(value)
    if isinstance(value, int) and value >= 1000:  # stored as a number, a ZIP has lost its leading zero
        text = text.zfill(5)
    if not re.fullmatch("[0-9]{1,5}|[0-9]{5}-?[0-9]{4}", text):
        raise UsageError(f"{value!r} is not a ZIP. Give a whole ZIP, like 02138, or its first digits, like 021.")
    if len(text) <= 5:
        return text
    return f"{text[:5]}-{text[-4:]}".removesuffix("-0000")


def _ntee_prefix(value: object) -> str:
    text = str(value).upper()
    codes = bundled("ntee_code")["code"]
    suggestions = bundled("ntee_major_group")["code"]
    if 0 < len(text) <= 4:
        prefix = text[:3]  # the IRS files some codes with a fourth character, which the clean code drops
        if codes.str.starts_with(prefix).any():
            return prefix
        if text[0] in suggestions:
            suggestions = codes.filter(codes.str.starts_with(text[0]))
    raise unknown_value("NTEE code or prefix", value, suggestions)


def _number(name: str, value: object) -> float:
    text = re.sub("[$,_]", "", str(value))
    if not re.fullmatch(r"-?[0-9]+(\.[0-9]*)?(e\+?[0-9]+)?", text):
        raise UsageError(f"{option(name)} must be a number, not {value!r}.")
    return float(text)


def _digits(what: str, value: Any, pattern: str, example: str) -> list[str]:
    texts = [str(each) for each in _split(value)]
    for text in texts:
        if not re.fullmatch(pattern, text) or int(text) == 0:
            raise UsageError(f"{text!r} is not a {what}. Write it like {example}.")
    return texts


def _codes(what: str, value: Any, spellings: Mapping[Any, Sequence[object]], suggestions: Iterable[str]) -> list[Any]:
    """Return the codes that the values stand for, given the spellings of each code. Codes can share a spelling."""
    keys = {code: {_spelling_key(each) for each in spellings[code]} for code in spellings}

    def codes_of(spelling: object) -> list[Any]:
        key = _spelling_key(spelling)
        return [code for code in keys if key in keys[code]]

    chosen = []
    for each in _split(value, is_one_value=codes_of):
        codes = codes_of(each)
        if not codes:
            raise unknown_value(what, each, suggestions)
        chosen += codes
    return chosen


def _spelling_key(value: object) -> str:
    """Return the same key for `501(c)(3)` and `501C3`, or for `Public charity` and `public_charity`."""
    text = str(value).strip().lower()
    if re.fullmatch("[-0-9.,]+", text):  # punctuation matters between digits: neither 1.3 nor 1,3 is code 13
        return text
    return re.sub("[^a-z0-9]", "", text)


def _split(value: Any, is_one_value: Callable[[Any], object] = lambda _: False) -> list[Any]:
    """List a filter's values. Commas separate values, except in a label such as "Arts, Culture, and Humanities"."""
    values = []
    for each in as_list(value):
        values += [each] if is_one_value(each) else as_list(each, split=True)
    return [whole_as_int(each) for each in values]
