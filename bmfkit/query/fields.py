"""The short names, like `state`, `size` and `revenue`.

Each is declared once, in `SHORT_NAMES`. Its filter, grouping, column, sort key and SQL column all derive from that.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import polars as pl

from bmfkit.core.arguments import as_list, option
from bmfkit.core.errors import UsageError, unknown_value
from bmfkit.core.parquet import rows_at
from bmfkit.core.vintage import month_number
from bmfkit.lookups import bundled
from bmfkit.query import geography, values
from bmfkit.query.bands import AGES, SIZES, Bands
from bmfkit.transforms.subsector_estimate import estimate
from bmfkit.workspace.manifest import Manifest

Names: TypeAlias = str | Sequence[str] | None

MOST_ROWS = 2**32 - 1  # the largest row count that polars supports
AMOUNTS = {"assets": "asset_amount", "income": "income_amount", "revenue": "revenue_amount"}
#: The IRS gives a subordinate (9) or an intermediate organization (7) the ruling date of its whole group exemption.
HAS_GROUP_RULING = pl.col("affiliation_code").is_in([7, 9]).fill_null(False)
#: The date of the organization's own ruling, which is unknown for an organization that has its group's.
OWN_RULING_DATE = pl.when(~HAS_GROUP_RULING).then("ruling_date")
FIELDS = {name: pl.col(column) for name, column in AMOUNTS.items()}
#: In a table of several vintages, the first of these columns that it has says which vintage a row is from.
VINTAGE_COLUMNS = ("vintage", "last_vintage_ym")
ESTIMATED = ("subsector_estimated", "subsector_confidence")
#: The column that holds the estimate while `select` takes several of its parts.
ESTIMATE_COLUMN = "_bmfkit_estimate"


class Source(NamedTuple):
    """What a short name is computed from: the columns of a table, and the vintages that its rows came from."""

    columns: Collection[str]
    manifests: Sequence[Manifest]

    @classmethod
    def of(cls, table: pl.LazyFrame, manifests: Sequence[Manifest]) -> "Source":
        return cls(table.collect_schema().names(), manifests)


def _vintage(source: Source) -> pl.Expr:
    if len(source.manifests) == 1:
        return pl.repeat(source.manifests[0].vintage, pl.len())
    for column in VINTAGE_COLUMNS:
        if source.manifests and column in source.columns:
            return pl.col(column)
    raise UsageError("This call cannot use age or vintage, because its rows are not from a known month.")


def _age(source: Source) -> pl.Expr:
    releases = {manifest.vintage: month_number(manifest.release) for manifest in source.manifests}
    release = pl.lit(max(releases.values())) if len(releases) == 1 else _vintage(source).replace_strict(releases)
    ruling = OWN_RULING_DATE.dt.year() * 12 + OWN_RULING_DATE.dt.month() - 1
    return AGES.of((release - ruling) // 12)


def _estimate(source: Source) -> pl.Expr:
    return pl.col(ESTIMATE_COLUMN) if ESTIMATE_COLUMN in source.columns else estimate()


class Missing(NamedTuple):
    """The rows that lack a value, and what a warning calls that value."""

    description: str
    condition: pl.Expr


@dataclass(frozen=True)
class ShortName:
    """Everything about one short name."""

    description: str
    #: A function is called only when the name is used, so an unused name reads no place table and no model.
    value: pl.Expr | Callable[[Source], pl.Expr]
    #: Turns what a user gives to the filter into values to compare with. filters.py has the filters that do more.
    parse: Callable[[Any], list[Any]] | None = None
    #: The label is a stored column, which reflects the workspace's lookups, or else comes from a lookup table.
    label_column: str | None = None
    label_table: str | None = None
    bands: Bands | None = None
    #: Set if many rows lack the value, so that a filter warns about the rows that it excludes for that reason.
    missing: Missing | None = None
    #: Many states have a Jackson and a Washington County, so grouping by a place's name also groups by this name.
    also_grouped_by: str | None = None

    def expression(self, source: Source) -> pl.Expr:
        return self.value if isinstance(self.value, pl.Expr) else self.value(source)

    @property
    def has_label(self) -> bool:
        return bool(self.label_column or self.label_table)

    def label(self, code: pl.Expr) -> pl.Expr:
        """Return the label of this name's value."""
        if self.label_table is None:
            return pl.col(str(self.label_column))
        codes, labels, *_ = bundled(self.label_table)
        return code.replace_strict(codes, labels, default=None)


def _place(column: str, description: str, also_grouped_by: str | None = None) -> ShortName:
    return ShortName(description, lambda _: geography.place(column), also_grouped_by=also_grouped_by)


def _often_missing(description: str, value: pl.Expr, called: str, **rest: Any) -> ShortName:
    return ShortName(description, value, missing=Missing(called, value.is_null()), **rest)


SHORT_NAMES = {
    "state": ShortName(
        "The USPS code of the mailing address's state.",
        pl.col("org_addr_state"),
        values.state_codes,
        label_table="usps_state",
    ),
    "city": ShortName("The city of the mailing address.", lambda _: geography.city(), also_grouped_by="state"),
    "county": _place("county_name", "The county, or in Connecticut the planning region.", "county_fips"),
    "metro": _place("cbsa_name", "The metropolitan or micropolitan area. Null outside any.", "cbsa_code"),
    "zip": ShortName("The five-digit ZIP code.", pl.col("org_addr_zip5")),
    "foreign": ShortName(
        "True for an address outside the United States.", pl.col("org_addr_is_foreign"), values.booleans
    ),
    "kind": _often_missing(
        "Public charity, private foundation, other 501(c)(3) or other exempt organization.",
        pl.col("org_kind"),
        "known kind",
        parse=values.kinds,
    ),
    "subsection": ShortName(
        "The subsection of the tax code: 3 is 501(c)(3).",
        pl.col("subsection_code"),
        values.subsections,
        label_column="exempt_organization_type",
    ),
    "foundation": _often_missing(
        "The foundation code, which says why a 501(c)(3) is or is not a private foundation.",
        pl.col("foundation_code"),
        "foundation code",
        parse=values.foundations,
        label_column="foundation_code_definition",
    ),
    "ntee": ShortName(
        "The NTEE code, which classifies the organization's work.",
        pl.col("ntee_code_clean"),
        label_column="ntee_code_definition",
        missing=Missing("usable NTEE code", pl.col("ntee_code_clean").is_null()),
    ),
    "subsector": ShortName(
        "The broad field of the filed NTEE code. UNU if there is no usable code.",
        pl.col("nteev2_subsector"),
        values.subsectors,
        label_column="nteev2_subsector_definition",
        missing=Missing("usable NTEE code", pl.col("nteev2_subsector") == "UNU"),
    ),
    "subsector_estimated": ShortName(
        "The filed subsector where there is one, and otherwise an estimate from the name and the other codes.",
        lambda source: _estimate(source).struct.field("subsector_estimated"),
        values.estimated_subsectors,
        label_table="nteev2_subsector",
    ),
    "subsector_confidence": ShortName(
        "The probability, from 0 to 1, that the estimate is right. Null where the subsector was filed.",
        lambda source: _estimate(source).struct.field("subsector_confidence"),
    ),
    "size": ShortName(
        "The band of gross receipts (`income`) on the latest return.",
        SIZES.of(pl.col("income_amount")),
        partial(values.band_labels, "size", SIZES),
        bands=SIZES,
        missing=Missing("reported income", pl.col("income_amount").is_null()),
    ),
    "age": ShortName(
        "The band of years from the organization's own ruling to the release. Unknown under a group ruling.",
        _age,
        partial(values.band_labels, "age", AGES),
        bands=AGES,
        missing=Missing("individual ruling date", OWN_RULING_DATE.is_null()),
    ),
    "group": ShortName("The group exemption number.", pl.col("group_exemption_number"), values.groups),
    "ruling_year": _often_missing(
        "The year of the organization's own ruling. Null under a group ruling.",
        OWN_RULING_DATE.dt.year(),
        "individual ruling date",
        parse=values.years,
    ),
    "tax_year": _often_missing(
        "The year in which the latest return's period ends.",
        pl.col("tax_period_ymd").dt.year(),
        "tax return",
        parse=values.years,
    ),
    "assets": _often_missing("Total assets on the latest return.", pl.col("asset_amount"), "reported assets"),
    "income": _often_missing("Gross receipts on the latest return.", pl.col("income_amount"), "reported income"),
    "revenue": _often_missing("Total revenue on the latest return.", pl.col("revenue_amount"), "reported revenue"),
    "vintage": ShortName("The vintage that the row is from.", _vintage),
    "county_name": _place("county_name", "The same as `county`.", "county_fips"),
    "county_fips": _place("county_fips", "The county's five-digit FIPS code."),
    "cbsa_name": _place("cbsa_name", "The same as `metro`."),
    "cbsa_code": _place("cbsa_code", "The metro area's five-digit CBSA code."),
    "latitude": _place("latitude", "The latitude of the ZIP code's center."),
    "longitude": _place("longitude", "The longitude of the ZIP code's center."),
}
#: Maps the name of each label, like `subsector_label`, to the name of its code.
LABELS = {f"{name}_label": name for name, short in SHORT_NAMES.items() if short.has_label}
#: Maps each stored code that has a short name to the stored column of its labels.
LABEL_COLUMNS = {
    short.value.meta.output_name(): short.label_column
    for short in SHORT_NAMES.values()
    if short.label_column and isinstance(short.value, pl.Expr)
}
#: Every name that can be requested as a column but is not stored.
UNSTORED = (*SHORT_NAMES, *LABELS)


def short_name(source: Source, name: str) -> ShortName | None:
    """Return the declaration that a name refers to, if any.

    A column of the table comes first, such as a user's own `size`. bmfkit's name is then `size_bmf`.
    """
    return None if name in source.columns else SHORT_NAMES.get(_without_suffix(source, name))


def _without_suffix(source: Source, name: str) -> str:
    plain = name.removesuffix("_bmf")
    return plain if plain in source.columns else name


def field(table: pl.LazyFrame, name: str, what: str, *manifests: Manifest) -> pl.Expr:
    """Return the expression for a short name or a column. `what` says what the name is for, in the error message."""
    return expression(Source.of(table, manifests), name, what)


def expression(source: Source, name: str, what: str) -> pl.Expr:
    """Do the work of `field` for a table that has already been described."""
    stored = {column.lower(): column for column in source.columns}
    if name in stored:
        return pl.col(stored[name])
    if short := short_name(source, name):
        return short.expression(source).alias(name)
    if code_name := LABELS.get(_without_suffix(source, name)):
        code = SHORT_NAMES[code_name]
        return code.label(code.expression(source)).alias(name)
    error = unknown_value(what, name, [*UNSTORED, *stored.values()])
    usual = [each for each in SHORT_NAMES if each not in geography.PLACE_COLUMNS]
    if what == "grouping":
        usual = [each for each in usual if each not in AMOUNTS]
    raise UsageError(f"{error}\nUse any column that `bmfkit dictionary` lists, or one of these:\n  {', '.join(usual)}")


def uses_estimate(name: str) -> bool:
    """Say whether a short name, a label or a filter needs the estimate, which is slow to compute."""
    return any(estimated in name for estimated in ESTIMATED)


def with_estimate(table: pl.LazyFrame, names: Iterable[str]) -> pl.LazyFrame:
    """Add the estimate as a column if these names use it, because polars would compute it again for each name."""
    if not any(map(uses_estimate, names)):
        return table
    return table.with_columns(estimate().alias(ESTIMATE_COLUMN))


def select(table: pl.LazyFrame, columns: Names, *manifests: Manifest, stored_only: bool = False) -> pl.LazyFrame:
    """Select stored columns and short names. None or "all" selects the stored columns.

    `manifests` are the vintages that the rows came from, which `age` needs. Pass `stored_only` for a table that is not
    the BMF, and so has no short names.
    """
    if not as_list(columns):
        return table
    stored = [column.lower() for column in table.collect_schema()]
    names = []
    for name in lowercase(columns):
        names += stored if name == "all" else [name]
    for name in names:
        if stored_only and name not in stored:
            raise unknown_value("column", name, stored)
    table = with_estimate(table, set(names).difference(stored))
    source = Source.of(table, manifests)
    return table.select(expression(source, name, "column") for name in dict.fromkeys(names))


def groupings(table: pl.LazyFrame, by: Names, *manifests: Manifest) -> dict[str, pl.Expr]:
    """Return the keys to group by, by name."""
    source = Source.of(table, manifests)
    names = []
    for name in lowercase(by):
        if name in AMOUNTS:
            raise UsageError(
                f"You cannot group by {name}, because nearly every organization has a different amount. "
                "For bands, group by size or asset_code."
            )
        names.append(name)
        short = short_name(source, name)
        if short and short.also_grouped_by:
            names.append(short.also_grouped_by)
    return {name: expression(source, name, "grouping").alias(name) for name in names}


def ranked(
    table: pl.LazyFrame, sort: Names, limit: int | None, *manifests: Manifest, stored_only: bool = False
) -> pl.LazyFrame:
    """Sort the table and keep its first `limit` rows. Missing values come last, and ties keep their order.

    Amounts and counts sort largest first and everything else smallest first, unless the name starts with + or -.
    Pass `stored_only` for a table that is not the BMF, and so can be sorted only by its own columns.
    """
    if limit is not None:
        if limit < 0 or limit % 1:
            raise UsageError(f"{option('limit')} must be a whole number and cannot be negative, but is {limit}.")
        limit = int(limit)
    keys = []
    descending = []
    for signed_name in lowercase(sort):
        name = signed_name.lstrip("+-")
        key = _stored_sort_key(table, name) if stored_only else field(table, name, "sort key", *manifests)
        keys.append(_with_unknown_band_as_null(table, key))
        descending.append(_sorts_descending(signed_name))

    if keys and limit is not None:
        # Sorting only the keys and then fetching a few rows is much faster than sorting every column.
        key_names = [f"key_{number}" for number in range(len(keys))]
        order = table.select(**dict(zip(key_names, keys, strict=True))).with_row_index("row")
        order = order.sort(key_names, descending=descending, nulls_last=True, maintain_order=True)
        table = rows_at(table, order.head(min(limit, MOST_ROWS)).collect()["row"])
    if keys:
        table = table.sort(keys, descending=descending, nulls_last=True, maintain_order=True)
    return table if limit is None else table.head(min(limit, MOST_ROWS))


def _stored_sort_key(table: pl.LazyFrame, name: str) -> pl.Expr:
    columns = table.collect_schema()
    if name in AMOUNTS and f"total_{name}" in columns:  # in a table of counts, `revenue` means `total_revenue`
        return pl.col(f"total_{name}")
    if name not in columns:
        raise unknown_value("sort key", name, columns)
    return pl.col(name)


def _with_unknown_band_as_null(table: pl.LazyFrame, key: pl.Expr) -> pl.Expr:
    """Make the last band, such as "Not reported", sort last in either direction."""
    dtype = table.select(key).collect_schema().dtypes()[0]
    return pl.when(key != dtype.categories[-1]).then(key) if isinstance(dtype, pl.Enum) else key


def _sorts_descending(name: str) -> bool:
    if name.startswith(("+", "-")):
        return name.startswith("-")
    quantities = (*AMOUNTS, *AMOUNTS.values(), "count", "population")
    return name in quantities or name.startswith(("total_", "with_", "per_"))


def added_name(name: str, taken: Collection[str]) -> str:
    """Return the name for a column that a query adds. If the user's own column has that name, add the suffix _bmf."""
    while name in taken:
        name += "_bmf"
    return name


def lowercase(names: Names) -> list[str]:
    return [name.lower() for name in as_list(names, split=True)]


def renames(columns: Collection[str], taken: Collection[str]) -> dict[str, str]:
    """Map each column whose name is taken to a free name that ends in _bmf, as `enrich` does."""
    return {name: added_name(name, {*columns, *taken}) for name in columns if name in taken}


def group_keys(table: pl.LazyFrame, by: Names, taken: Collection[str], *manifests: Manifest) -> dict[str, pl.Expr]:
    """Return an expression for each key of `by`, under a name that is not taken."""
    keys = groupings(table, by, *manifests)
    new_names = renames(keys, taken)
    return {new_names.get(name, name): key for name, key in keys.items()}
