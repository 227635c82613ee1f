"""The filters that every call and command shares. A value that cannot be valid is an error, never an empty frame."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from bmfkit.core.arguments import as_list
from bmfkit.core.errors import UsageError, unknown_value
from bmfkit.core.wording import clipped
from bmfkit.lookups import bundled
from bmfkit.query import geography
from bmfkit.query.fields import FIELDS
from bmfkit.query.filter_spec import LARGEST_EXACT_FLOAT32, Filters as Filters
from bmfkit.query.place_names import in_cities
from bmfkit.transforms.activity import ntee_letter
from bmfkit.transforms.classification import KINDS
from bmfkit.transforms.identity.identifiers import formatted_ein
from bmfkit.transforms.numbers import restored

# EINs as people give them.


def normal_eins(values: pl.Series) -> pl.Series:
    """04-2104327 for each value of any type or spelling; null for one that is not an EIN."""
    if values.dtype == pl.Float32:  # too few digits: what looks like an EIN is its neighbour
        values = values.cast(pl.Float64).set(values.abs().fill_null(0) > LARGEST_EXACT_FLOAT32, None)
    if values.dtype == pl.Object or values.dtype.is_nested() or values.dtype in (pl.Duration, pl.Binary):
        values = pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
    raw = values.alias("EIN").to_frame().lazy().select(restored("EIN").alias("ein"))
    return raw.select(formatted_ein(pl.col("ein"))).collect().to_series()


def parse_eins(values: Sequence[object]) -> list[str]:
    eins = normal_eins(pl.Series([str(value) for value in values], dtype=pl.String))
    if eins.has_nulls():
        first = clipped(repr(values[eins.is_null().arg_true()[0]]))
        raise UsageError(f"{first} is not an EIN. Write it like 04-2104327 or 042104327.")
    return eins.to_list()


YES_OR_NO = {"true": True, "yes": True, "false": False, "no": False}
NTEE_LETTER = ntee_letter(pl.col("ntee_code_raw"))
OFTEN_MISSING = {
    "assets": "reported assets",
    "income": "reported income",
    "revenue": "reported revenue",
    "ntee": "usable NTEE code",
    "subsector": "usable NTEE code",
    "kind": "code that gives their kind",
    "foundation": "foundation code",
    "tax_year": "return",
    "ruling_year": "ruling date",
}


def conditions(filters: Mapping[str, Any], states_in_scope: Iterable[str]) -> dict[str, pl.Expr]:
    """A condition for each filter that is set."""
    for name in filters:
        if name not in Filters.__annotations__:
            raise unknown_value("filter", name, Filters.__annotations__)
    given = {name: value for name, value in filters.items() if value is not None}
    found = {}
    for name, value in given.items():
        if name.startswith(("min_", "max_")):
            found[name] = _bound(name, given)
        elif name == "ein":
            found[name] = pl.col("ein").is_in(parse_eins(as_list(value, split=True)))
        elif name in ("county", "metro"):
            within = state_codes(given["state"]) if "state" in given else states_in_scope
            found[name] = (geography.in_counties if name == "county" else geography.in_metros)(value, within)
        elif name == "city":
            found[name] = in_cities(value)
        elif name == "zip":
            found[name] = _starts_with_any(pl.col("org_addr_zip"), [_zip(each) for each in as_list(value, split=True)])
        elif name == "ntee":
            prefixes = [_ntee(each) for each in as_list(value, split=True)]
            found[name] = NTEE_LETTER.is_in(prefixes) | _starts_with_any(FIELDS[name], prefixes)
        else:
            found[name] = FIELDS[name].is_in(_PARSERS[name](value))
    return found


def blind_spots(filters: Mapping[str, Any]) -> dict[str, tuple[str, pl.Expr]]:
    """For each filter that is set and needs a value which many rows lack: what that is, and the rows that lack it."""
    found = {}
    for name, value in filters.items():
        field = name.removeprefix("min_").removeprefix("max_")
        if value is None or field not in OFTEN_MISSING:
            continue
        lacks = FIELDS["ntee" if field == "subsector" else field].is_null()
        if field == "ntee":  # an unlisted code can still be told by its letter
            unsure = [prefix[0] for each in as_list(value, split=True) if len(prefix := _ntee(each)) > 1]
            lacks &= NTEE_LETTER.is_null() | NTEE_LETTER.is_in(unsure)
        found[name] = (OFTEN_MISSING[field], lacks)
    return found


def _key(value: object) -> str:
    """One spelling for `501(c)(3)` and `501C3`, or `Public charity` and `public_charity`."""
    return re.sub("[^a-z0-9]", "", str(value).lower())


def _choose(what: str, value: Any, spellings: Iterable[tuple[Any, Any]], shown: Iterable[str]) -> list[Any]:
    """The codes of the values, given (spelling, code) pairs."""
    pairs = [(_key(spelling), code) for spelling, code in spellings]
    is_one_name = isinstance(value, str) and any(
        _key(value) == spelling for spelling, _ in pairs
    )  # it may hold a comma
    chosen = []
    for each in as_list(value, split=not is_one_name):
        if not (codes := [code for spelling, code in pairs if spelling == _key(each)]):
            raise unknown_value(what, each, shown)
        chosen += codes
    return chosen


def _by_code_or_label(what: str, table: str, value: Any) -> list[str]:
    rows = bundled(table).rows()
    return _choose(what, value, [(spelling, row[0]) for row in rows for spelling in row[:2]], [row[0] for row in rows])


def state_codes(value: Any) -> list[str]:
    return _by_code_or_label("state", "usps_state", value)


def _subsections(value: Any) -> list[int]:
    rows = bundled("subsection_code").rows()
    spellings = [
        (each, int(code)) for code, label in rows for each in (code, int(code), label, label.removeprefix("501"))
    ]
    return _choose("subsection", value, spellings, [label for _, label in rows])


def _digits(what: str, value: Any, pattern: str, example: str) -> list[str]:
    texts = [str(each) for each in as_list(value, split=True)]
    for text in texts:
        if not re.fullmatch(pattern, text) or not text.strip("0"):
            raise UsageError(f"{text!r} is not a {what}. Write it like {example}.")
    return texts


def _years(value: Any) -> list[int]:
    return list(map(int, _digits("year", value, "(1[89]|2[01])[0-9]{2}", "1995")))


def _foundations(value: Any) -> list[int]:
    rows = bundled("foundation_code").select("code", "label").rows()
    spellings = [
        (each, int(code))
        for code, label in rows
        for each in (code, int(code), label, label.partition(",")[0], label.partition(" or ")[0])
    ]
    return _choose("foundation code", value, spellings, [f"{code} ({label})" for code, label in rows])


def _zip(value: object) -> str:
    text = str(value).zfill(5) if isinstance(value, int) and value >= 1000 else str(value)  # a number has lost its zero
    if not re.fullmatch("[0-9]{1,5}|[0-9]{5}-?[0-9]{4}", text):
        raise UsageError(f"{value!r} is not a ZIP. Give a whole one, like 02138, or its first digits, like 021.")
    return f"{text[:5]}-{text[-4:]}".removesuffix("-0000") if len(text) > 5 else text


def _ntee(value: object) -> str:
    prefix, codes = str(value).upper(), bundled("ntee_code")["code"]
    if not (0 < len(prefix) <= 4 and codes.str.starts_with(prefix[:3]).any()):
        near = codes.filter(codes.str.starts_with(prefix[:1] or "?")).to_list()
        raise unknown_value(
            "NTEE code or prefix", value, near if len(prefix) <= 4 and near else bundled("ntee_major_group")["code"]
        )
    return prefix[:3]


def _starts_with_any(column: pl.Expr, prefixes: list[str]) -> pl.Expr:
    lengths = {len(prefix) for prefix in prefixes}
    return pl.any_horizontal(False, *(column.str.head(n).is_in([p for p in prefixes if len(p) == n]) for n in lengths))


def _bound(name: str, given: Mapping[str, Any]) -> pl.Expr:
    """Bounds are inclusive. A row without the value passes neither."""

    def number(key: str) -> float:
        text = re.sub("[$,_]", "", str(given[key]))
        if not re.fullmatch(r"-?[0-9]+(\.[0-9]*)?(e\+?[0-9]+)?", text):
            raise UsageError(f"{key} must be a number, not {given[key]!r}.")
        return float(text)

    side, field = name.split("_", 1)
    if side == "min" and f"max_{field}" in given and number(name) > number(f"max_{field}"):
        raise UsageError(f"min_{field} is above max_{field}, so nothing could match.")
    return FIELDS[field] >= number(name) if side == "min" else FIELDS[field] <= number(name)


_PARSERS: dict[str, Callable[[Any], list[Any]]] = {
    "state": state_codes,
    "kind": lambda value: _choose("kind", value, [(kind, kind) for kind in KINDS], KINDS),
    "subsection": _subsections,
    "subsector": lambda value: _by_code_or_label("subsector", "nteev2_subsector", value),
    "group": lambda value: [text.zfill(4) for text in _digits("group number", value, "[0-9]{1,4}", "0928")],
    "ruling_year": _years,
    "tax_year": _years,
    "foundation": _foundations,
    "foreign": lambda value: _choose("value of foreign:", value, YES_OR_NO.items(), ["true", "false"]),
}
