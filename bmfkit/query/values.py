"""Reading the values that a user gives to a filter. A value that cannot be valid is an error, never an empty result."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from bmfkit.core.arguments import as_list, option, whole_as_int
from bmfkit.core.errors import UsageError, unknown_value
from bmfkit.core.wording import clipped, listed
from bmfkit.lookups import bundled, state_code
from bmfkit.query.bands import Bands
from bmfkit.transforms.classification import KINDS


def state_codes(value: Any) -> list[str]:
    """Return the USPS codes of one or more states, given by code or by name."""
    codes = []
    for each in split(value, is_one_value=state_code):
        code = state_code(each)
        if code is None:
            raise unknown_value("state", each, bundled("usps_state")["code"])
        codes.append(code)
    return codes


def kinds(value: Any) -> list[str]:
    return _codes("kind", value, {kind: [kind] for kind in KINDS}, KINDS, labels={kind: kind for kind in KINDS})


def subsections(value: Any) -> list[int]:
    table = bundled("subsection_code")
    spellings = {int(code): [code, int(code), label, label.removeprefix("501")] for code, label in table.rows()}
    return _codes("subsection", value, spellings, table["label"])


def subsectors(value: Any) -> list[str]:
    labels = dict(bundled("nteev2_subsector").select("code", "label").rows())
    spellings = {code: [code, label] for code, label in labels.items()}
    return _codes("subsector", value, spellings, spellings, labels=labels)


def estimated_subsectors(value: Any) -> list[str]:
    codes = subsectors(value)
    if "UNU" in codes:
        raise UsageError(f"No estimated subsector is UNU. To find the unclassified, use {option('subsector', 'UNU')}.")
    return codes


def foundations(value: Any) -> list[int]:
    labels = {int(code): label for code, label in bundled("foundation_code").select("code", "label").rows()}
    spellings = {}
    for code, label in labels.items():
        # Several codes can share the words before the comma, like "Supporting organization", which then mean them all.
        beginnings = [label.partition(",")[0], label.partition(" or ")[0]]
        spellings[code] = [code, f"{code:02}", label, *(each for each in beginnings if each not in labels.values())]
    suggestions = [f"{code:02} ({label})" for code, label in labels.items()]
    return _codes("foundation code", value, spellings, suggestions, labels=labels)


def band_labels(what: str, bands: Bands, value: Any) -> list[str]:
    spellings = {label: [label, shorthand] for label, shorthand in zip(bands.labels, bands.shorthands, strict=True)}
    return _codes(what, value, spellings, bands.shorthands)


def booleans(value: Any) -> list[bool]:
    spellings = {True: ["true", "yes"], False: ["false", "no"]}
    return _codes(f"value for {option('foreign')}", value, spellings, ["true", "false"])


def groups(value: Any) -> list[str]:
    return [text.zfill(4) for text in _digits("group number", value, "[0-9]{1,4}", example="0928")]


def years(value: Any) -> list[int]:
    return [int(text) for text in _digits("year", value, "(1[89]|2[01])[0-9]{2}", example="1995")]


def zip_prefixes(value: Any) -> list[str]:
    return [_zip_prefix(each) for each in split(value)]


def _zip_prefix(value: object) -> str:
    text = str(value)
    if isinstance(value, int) and value >= 1000:  # stored as a number, a ZIP has lost its leading zero
        text = text.zfill(5)
    if not re.fullmatch("[0-9]{1,5}|[0-9]{5}-?[0-9]{4}", text):
        raise UsageError(f"{value!r} is not a ZIP. Give a whole ZIP, like 02138, or its first digits, like 021.")
    if len(text) <= 5:
        return text
    return f"{text[:5]}-{text[-4:]}".removesuffix("-0000")


def ntee_prefixes(value: Any) -> list[str]:
    """Return NTEE codes or their first characters, given as such or by the label of a code or a major group."""
    labels: dict[str, str] = {}
    for table in ("ntee_major_group", "ntee_code"):
        labels.update(bundled(table).select("code", "label").rows())
    whole_labels = {label.lower() for label in labels.values()}
    parts = split(value, is_one_value=lambda text: str(text).lower() in whole_labels)
    return [_ntee_prefix(each, labels) for each in parts]


def _ntee_prefix(value: object, labels: Mapping[str, str]) -> str:
    text = str(value).upper()
    suggestions = [code for code in labels if len(code) == 1]
    if 0 < len(text) <= 4:
        prefix = text[:3]  # the IRS files some codes with a fourth character, which the clean code drops
        if any(code.startswith(prefix) for code in labels):
            return prefix
        if text[0] in suggestions:
            suggestions = [code for code in labels if code.startswith(text[0])]
    code: str | None = _code_by_label("NTEE label", value, labels)
    if code is None:
        raise unknown_value("NTEE code or prefix", value, suggestions)
    return code


def number(name: str, value: object) -> float:
    text = re.sub("[$,_]", "", str(value))
    if not re.fullmatch(r"-?([0-9]+(\.[0-9]*)?|\.[0-9]+)(e\+?[0-9]+)?", text):
        raise UsageError(f"{option(name)} must be a number, not {value!r}.")
    return float(text)


def _digits(what: str, value: Any, pattern: str, example: str) -> list[str]:
    texts = [str(each) for each in split(value)]
    for text in texts:
        if not re.fullmatch(pattern, text) or int(text) == 0:
            raise UsageError(f"{text!r} is not a {what}. Write it like {example}.")
    return texts


def _codes(
    what: str,
    value: Any,
    spellings: Mapping[Any, Sequence[object]],
    suggestions: Iterable[str],
    labels: Mapping[Any, str] | None = None,
) -> list[Any]:
    """Return the codes that the values stand for, by a spelling of the code or else by some words of its label."""
    keys = {code: {_spelling_key(each) for each in spellings[code]} for code in spellings}

    def codes_of(spelling: object) -> list[Any]:
        key = _spelling_key(spelling)
        return [code for code in keys if key in keys[code]]

    chosen = []
    for each in split(value, is_one_value=codes_of):
        if codes := codes_of(each):
            chosen += codes
        elif (code := _code_by_label(what, each, labels or {})) is not None:
            chosen.append(code)
        else:
            raise unknown_value(what, each, suggestions)
    return chosen


def _code_by_label(what: str, value: object, labels: Mapping[Any, str]) -> Any:
    """Return the code whose label is this text, or else has all of its words. Return None if there is no such code."""
    words = _words(value)
    if not any(word.isalpha() and len(word) > 2 for word in words):  # a mistyped code must not match part of a label
        return None
    found = [code for code, label in labels.items() if _words(label) == words]
    if not found:
        found = [code for code, label in labels.items() if set(words) <= set(_words(label))]
    if len(found) > 1:
        choices = [str(code) if labels[code] == code else f"{code} ({labels[code]})" for code in found]
        raise UsageError(
            f"The {what} {clipped(repr(value))} is ambiguous. Give one of these: {listed(choices, most=8)}."
        )
    return found[0] if found else None


def _words(text: object) -> list[str]:
    """Split text into lowercase words without plural endings, so that "hospital" finds Hospitals."""
    words = re.findall("[a-z0-9]+", str(text).lower())
    return [re.sub("ies$", "y", word).removesuffix("s") for word in words if word != "and"]


def _spelling_key(value: object) -> str:
    """Return the same key for `501(c)(3)` and `501C3`, or for `Public charity` and `public_charity`."""
    text = str(value).strip().lower()
    if re.fullmatch("[-+0-9.,]+", text):  # punctuation matters between digits: neither 1.3 nor 1,3 is code 13
        return text
    return re.sub(r"[^a-z0-9.]|\.(?![0-9])", "", text)


def split(value: Any, is_one_value: Callable[[Any], object] = lambda _: False) -> list[Any]:
    """List a filter's values. Commas separate values, except in a label such as "Arts, Culture, and Humanities"."""
    values = []
    for each in as_list(value):
        values += [each] if is_one_value(each) else as_list(each, split=True)
    return [whole_as_int(each) for each in values]
