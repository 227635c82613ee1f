"""Comparing the IRS's own fields between two vintages, and describing each change in words."""

from collections.abc import Sequence
from typing import Literal

import polars as pl

from bmfkit.core.layout import AMOUNTS, IRS_COLUMNS, Layout
from bmfkit.lookups import bundled
from bmfkit.transforms.dictionary import FILED_COLUMNS, in_filed_form
from bmfkit.workspace.manifest import Manifest

KindOfChange = Literal["exemption", "name", "address", "classification", "filing", "minor"]

#: The fields of each kind of change, with the most important kind first.
KINDS = {
    "exemption": ("SUBSECTION", "FOUNDATION", "DEDUCTIBILITY", "STATUS", "AFFILIATION", "GROUP", "RULING"),
    "name": ("NAME", "SORT_NAME"),
    "address": ("STREET", "CITY", "STATE", "ZIP"),
    "classification": ("CLASSIFICATION", "ACTIVITY", "NTEE_CD", "ORGANIZATION"),
    "filing": (
        "TAX_PERIOD",
        "ASSET_CD",
        "INCOME_CD",
        "FILING_REQ_CD",
        "PF_FILING_REQ_CD",
        "ACCT_PD",
        "ASSET_AMT",
        "INCOME_AMT",
        "REVENUE_AMT",
    ),
    "minor": ("ICO",),
}
#: Sorts changes with the most important kind first.
IMPORTANCE = pl.col("kind").cast(pl.Enum(list(KINDS)))
KIND_OF_FIELD = {field: kind for kind, fields in KINDS.items() for field in fields}
#: The fields whose codes are described by a lookup table that is named after the processed column.
CODED_FIELDS = (
    "SUBSECTION",
    "DEDUCTIBILITY",
    "STATUS",
    "AFFILIATION",
    "ORGANIZATION",
    "ASSET_CD",
    "INCOME_CD",
    "FILING_REQ_CD",
    "PF_FILING_REQ_CD",
)
NEW_SUFFIX = "_new"
#: A large odd number, so that changes in two fields cannot cancel out. This is faster than hashing a struct.
HASH_MULTIPLIER = pl.lit(0x9E3779B97F4A7C15, pl.UInt64)
CHANGES_SCHEMA = pl.Schema(dict.fromkeys(("ein", "field", "old", "new", "kind", "description"), pl.String))


class Comparison:
    """Compares the fields that two vintages both have.

    The methods work on pairs: one row per EIN, with the old `columns`, and the new ones under NEW_SUFFIX.
    """

    def __init__(self, old: Manifest, new: Manifest) -> None:
        is_old_legacy = old.layout == Layout.LEGACY
        is_new_legacy = new.layout == Layout.LEGACY
        comparable = set(KIND_OF_FIELD) & set(old.fields) & set(new.fields)
        if is_old_legacy != is_new_legacy:
            comparable.discard("REVENUE_AMT")  # Legacy revenue is NCCS's own figure, not the IRS's.
        self.fields = [field for field in IRS_COLUMNS if field in comparable]
        self.columns = [FILED_COLUMNS[field] for field in self.fields]
        self._zip_length = 5 if is_old_legacy or is_new_legacy else 10

    def row_hash(self) -> pl.Expr:
        """Hash the fields of one vintage's record. Comparing hashes finds the changed rows with little memory."""
        combined = pl.lit(0, pl.UInt64)
        for field, column in zip(self.fields, self.columns, strict=True):
            combined = combined * HASH_MULTIPLIER + _comparable(field, pl.col(column), self._zip_length).hash()
        return combined

    def changes(self, pairs: pl.DataFrame, *kept: str) -> pl.DataFrame:
        """Return a row for each EIN and field that differs, with the `kept` text columns of its pair."""
        tables = [self._changes_to(field, pairs, kept) for field in self.fields]
        no_changes = pl.LazyFrame(schema={**CHANGES_SCHEMA, **dict.fromkeys(kept, pl.String)})
        return pl.concat([no_changes, *tables], how="diagonal").collect()

    def _changes_to(self, field: str, pairs: pl.DataFrame, kept: Sequence[str]) -> pl.LazyFrame:
        old, new = _old_and_new(field)
        differing = pairs.lazy().filter(_differs(field, self._zip_length))
        changes = differing.select(
            "ein",
            *kept,
            field=pl.lit(field),
            old=in_filed_form(field, old),
            new=in_filed_form(field, new),
            kind=self._kind(field),
        )
        return changes.with_columns(description=_description(field, pl.col("old"), pl.col("new")))

    def _kind(self, field: str) -> pl.Expr:
        if field != "ZIP":
            return pl.lit(KIND_OF_FIELD[field])
        # A change to only the last four digits of the ZIP is not a move.
        address_fields = [part for part in KINDS["address"] if part in self.fields]
        has_moved = pl.any_horizontal(_differs(part, zip_length=5) for part in address_fields)
        return pl.when(has_moved).then(pl.lit("address")).otherwise(pl.lit("minor"))


def _old_and_new(field: str) -> tuple[pl.Expr, pl.Expr]:
    column = FILED_COLUMNS[field]
    return pl.col(column), pl.col(column + NEW_SUFFIX)


def _comparable(field: str, value: pl.Expr, zip_length: int) -> pl.Expr:
    return value.str.head(zip_length).str.strip_suffix("-0000") if field == "ZIP" else value


def _differs(field: str, zip_length: int) -> pl.Expr:
    old, new = _old_and_new(field)
    return _comparable(field, old, zip_length).ne_missing(_comparable(field, new, zip_length))


def _description(field: str, old: pl.Expr, new: pl.Expr) -> pl.Expr:
    """Describe a change as "OLD to NEW", given both values as the IRS writes them."""
    if field == "FOUNDATION":
        old_words = _foundation_in_words(old, other=new)
        new_words = _foundation_in_words(new, other=old)
    else:
        old_words = _in_words(field, old)
        new_words = _in_words(field, new)
    blank = pl.lit("none")
    return pl.format("{} to {}", pl.coalesce(old_words, old, blank), pl.coalesce(new_words, new, blank))


def _foundation_in_words(code: pl.Expr, other: pl.Expr) -> pl.Expr:
    """Name the broad kind, such as "public charity", if the two codes differ in it. Otherwise give the full label."""
    kind = _look_up(code, "foundation_code", "kind")
    other_kind = _look_up(other, "foundation_code", "kind")
    changed_kind = pl.when(kind.ne_missing(other_kind)).then(kind.str.replace("_", " "))
    return pl.coalesce(changed_kind, _look_up(code, "foundation_code"))


def _in_words(field: str, value: pl.Expr) -> pl.Expr:
    if field in CODED_FIELDS:
        return _look_up(value, FILED_COLUMNS[field])
    if field == "NTEE_CD":
        return pl.format("{} ({})", _look_up(value.str.head(3), "ntee_code"), value)
    if field in ("RULING", "TAX_PERIOD"):
        return (value + "01").str.to_date("%Y%m%d", strict=False).dt.strftime("%B %Y")
    if field in AMOUNTS:
        return _as_dollars(value)
    if field == "GROUP":
        return value.replace("0000", "no group")
    return value


def _as_dollars(amount: pl.Expr) -> pl.Expr:
    """Format "-1234567" as "-$1,234,567". The digits are reversed so that they are grouped from the right."""
    reversed_digits = amount.str.strip_prefix("-").str.reverse()
    grouped = reversed_digits.str.replace_all("(...)", "$1,").str.strip_suffix(",").str.reverse()
    return pl.when(amount.str.starts_with("-")).then("-$" + grouped).otherwise("$" + grouped)


def _look_up(code: pl.Expr, table_name: str, column: str = "label") -> pl.Expr:
    """Look a code up in a bundled table. A workspace's own labels are not used."""
    table = bundled(table_name)
    return code.replace_strict(table["code"], table[column], default=None, return_dtype=pl.String)
