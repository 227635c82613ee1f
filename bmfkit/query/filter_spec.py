"""The one definition of the filters: their names, types and help text.

The public calls' signatures and docstrings, and the command's options, all derive from `Filters`. To add a filter, add
it there, and declare its short name in fields.py. `bmfkit --help` imports this module, so it imports no heavy library.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, ParamSpec, TypeAlias, TypedDict, TypeVar, get_args

from bmfkit.core.arguments import as_list, option, whole_as_int
from bmfkit.core.errors import UsageError, unknown_value

Values: TypeAlias = str | float | Iterable[str | float] | None
Kind: TypeAlias = Literal["public_charity", "private_foundation", "other_501c3", "other_exempt"]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

#: A 32-bit float rounds any larger whole number, so an EIN stored in that type may be another organization's.
LARGEST_EXACT_FLOAT32 = 2**24


class Help(NamedTuple):
    """What a filter means, and how `--help` shows the option's value."""

    text: str
    metavar: str = "A,B"


class Filters(TypedDict, total=False):
    """The filters. A row must pass every filter, and passes a filter if it matches any of the filter's values."""

    state: Annotated[Values, Help("State codes or names.")]
    city: Annotated[Values, Help("Cities, like Casper or 'Jackson, WY'.")]
    county: Annotated[Values, Help("A county's name or FIPS code, like 'Richmond city, VA'.", "NAME")]
    metro: Annotated[Values, Help("A metro area's first city, title or CBSA code.", "NAME")]
    zip: Annotated[Values, Help("ZIP codes, or their first digits.")]
    foreign: Annotated[bool | None, Help("Keep only foreign addresses, or only U.S. addresses.")]
    ein: Annotated[Values, Help("EINs, with or without the hyphen.")]
    kind: Annotated[Kind | Iterable[Kind] | None, Help(f"Any of {', '.join(get_args(Kind))}.")]
    subsection: Annotated[Values, Help("Subsections of the tax code, like 3 or '501(c)(3)'.")]
    foundation: Annotated[Values, Help("Foundation codes, like 15, or their labels, like church.")]
    ntee: Annotated[Values, Help("NTEE codes, their first characters, or their labels.")]
    subsector: Annotated[Values, Help("Subsectors as filed, by code or label, like ART or arts.")]
    subsector_estimated: Annotated[Values, Help("Subsectors, estimated for organizations that have no NTEE code.")]
    size: Annotated[Values, Help("Bands of gross receipts, like under-50k, 1m-5m, 10m+ or not-reported.")]
    age: Annotated[Values, Help("Bands of years since the ruling: 0-4, 5-9, 10-19, 20-49, 50+ or unknown.")]
    group: Annotated[Values, Help("Group exemption numbers.")]
    ruling_year: Annotated[Values, Help("Years of the organization's own ruling. A group's ruling does not count.")]
    tax_year: Annotated[Values, Help("Years in which the latest return's period ends.")]
    min_ruling_year: Annotated[float | None, Help("The earliest ruling year.", "YEAR")]
    max_ruling_year: Annotated[float | None, Help("The latest ruling year.", "YEAR")]
    min_tax_year: Annotated[float | None, Help("The earliest tax year.", "YEAR")]
    max_tax_year: Annotated[float | None, Help("The latest tax year.", "YEAR")]
    min_assets: Annotated[float | None, Help("Assets of at least this amount.", "DOLLARS")]
    max_assets: Annotated[float | None, Help("Assets of at most this amount.", "DOLLARS")]
    min_income: Annotated[float | None, Help("Income of at least this amount.", "DOLLARS")]
    max_income: Annotated[float | None, Help("Income of at most this amount.", "DOLLARS")]
    min_revenue: Annotated[float | None, Help("Revenue of at least this amount.", "DOLLARS")]
    max_revenue: Annotated[float | None, Help("Revenue of at most this amount.", "DOLLARS")]
    min_subsector_confidence: Annotated[
        float | None, Help("Keep filed subsectors, and estimates at least this likely, like 0.8.", "0-1")
    ]


FILTER_TYPES: dict[str, Any] = {name: get_args(hint)[0] for name, hint in Filters.__annotations__.items()}
FILTER_HELP: dict[str, Help] = {name: get_args(hint)[1] for name, hint in Filters.__annotations__.items()}


def takes_filters(call: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate a public call whose last parameter is `**filters: Unpack[Filters]`.

    Type checkers read `Unpack`, but Jupyter's tab completion does not, so the signature that is seen at run time names
    each filter. The filters are also listed at the end of the docstring's Args section. The call receives its filters
    as `clean_filters` returns them.
    """
    signature = inspect.signature(call)
    own = {name: each for name, each in signature.parameters.items() if each.kind != each.VAR_KEYWORD}

    @functools.wraps(call)
    def with_clean_filters(*args: Any, **keywords: Any) -> Result:
        arguments = {name: value for name, value in keywords.items() if name in own}
        filters = {name: value for name, value in keywords.items() if name not in own}
        return call(*args, **arguments, **clean_filters(filters))

    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in FILTER_TYPES.items()
    ]
    vars(with_clean_filters)["__signature__"] = signature.replace(parameters=[*own.values(), *added])
    filter_list = "".join(f"\n        - `{name}`: {each.text}" for name, each in FILTER_HELP.items())
    docstring = inspect.getdoc(call) or ""
    with_clean_filters.__doc__ = docstring.replace("\n\nReturns:", f"{filter_list}\n\nReturns:")
    return with_clean_filters


def clean_filters(filters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the filters that are set, with each value as a plain Python value or a list of them.

    An unknown filter is an error. So is a missing value such as NaN, because ignoring it could select every row.
    """
    cleaned: dict[str, Any] = {}
    for name, value in filters.items():
        if name not in FILTER_TYPES:
            raise unknown_value("filter", name, FILTER_TYPES)
        if value is None:
            continue
        values = as_list(value)
        _check_values(name, values, dtype=str(getattr(value, "dtype", "")))
        values = [whole_as_int(each) for each in values]
        is_several = isinstance(value, Iterable) and not isinstance(value, str)
        cleaned[name] = values if is_several else values[0]
    return cleaned


def _check_values(name: str, values: list[Any], dtype: str) -> None:
    for value in values:
        if not isinstance(value, str) and str(value).lower() in ("none", "nan", "nat", "<na>"):
            raise UsageError(f"{option(name)} has a missing value, {value}. Remove the missing values first.")
    if name == "ein" and dtype.lower() == "float32" and max(values, default=0) > LARGEST_EXACT_FLOAT32:
        raise UsageError(f"{option(name)} has 32-bit floats, which round EINs. Read the EINs as text.")
