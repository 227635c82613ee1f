"""Comparing the IRS's own fields between two vintages."""

import polars as pl

from bmfkit.core.layout import AMOUNTS, IRS_COLUMNS, Layout
from bmfkit.lookups import bundled
from bmfkit.transforms.dictionary import FILED_COLUMNS, in_filed_form
from bmfkit.workspace.manifest import Manifest

# A changed field, in words.


LABELLED = (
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
OLD_VALUE, NEW_VALUE = pl.col("old"), pl.col("new")


def description(field: str) -> pl.Expr:
    """From the columns `old` and `new`, which are as the IRS spells them. The labels are the bundled ones."""
    if field == "FOUNDATION":
        kinds = [_labelled(side, "foundation_code", "kind").str.replace("_", " ") for side in (OLD_VALUE, NEW_VALUE)]
        labels = [_labelled(side, "foundation_code") for side in (OLD_VALUE, NEW_VALUE)]
        is_other_kind = kinds[0].ne_missing(kinds[1])
        words = [
            pl.when(is_other_kind).then(pl.coalesce(kind, label)).otherwise(label)
            for kind, label in zip(kinds, labels, strict=True)
        ]
    else:
        words = [_in_words(field, side) for side in (OLD_VALUE, NEW_VALUE)]
    old, new = (
        pl.coalesce(text, side, pl.lit("none")) for text, side in zip(words, (OLD_VALUE, NEW_VALUE), strict=True)
    )
    return pl.format("{} to {}", old, new)


def _in_words(field: str, value: pl.Expr) -> pl.Expr:
    if field in LABELLED:
        return _labelled(value, FILED_COLUMNS[field])
    if field == "NTEE_CD":
        return pl.format("{} ({})", _labelled(value.str.head(3), "ntee_code"), value)
    if field in ("RULING", "TAX_PERIOD"):
        return (value + "01").str.to_date("%Y%m%d", strict=False).dt.strftime("%B %Y")
    if field in AMOUNTS:
        thousands = (
            value.str.strip_prefix("-")
            .str.reverse()
            .str.replace_all("(...)", "$1,")
            .str.strip_suffix(",")
            .str.reverse()
        )
        return pl.when(value.str.starts_with("-")).then("-$" + thousands).otherwise("$" + thousands)
    return value.replace("0000", "no group") if field == "GROUP" else value


def _labelled(code: pl.Expr, table: str, column: str = "label") -> pl.Expr:
    return code.replace_strict(bundled(table)["code"], bundled(table)[column], default=None, return_dtype=pl.String)


KINDS = {
    "exemption": ("SUBSECTION", "FOUNDATION", "DEDUCTIBILITY", "STATUS", "AFFILIATION", "GROUP", "RULING"),
    "name": ("NAME", "SORT_NAME"),
    "address": ("STREET", "CITY", "STATE", "ZIP"),
    "classification": ("CLASSIFICATION", "ACTIVITY", "NTEE_CD", "ORGANIZATION"),
    "filing": (
        "TAX_PERIOD", "ASSET_CD", "INCOME_CD", "FILING_REQ_CD", "PF_FILING_REQ_CD", "ACCT_PD", "ASSET_AMT",
        "INCOME_AMT", "REVENUE_AMT",
    ),
    "minor": ("ICO",),
}  # fmt: skip
KIND_OF = {field: kind for kind, fields in KINDS.items() for field in fields}
NEW = "_new"
CHANGES = pl.Schema(dict.fromkeys(("ein", "field", "old", "new", "kind", "description"), pl.String))


class Comparison:
    """Works on a table that has a row for each EIN, with the old columns and the new ones under the suffix NEW."""

    def __init__(self, old: Manifest, new: Manifest) -> None:
        legacy = [manifest.layout == Layout.LEGACY for manifest in (old, new)]
        self._zip_digits = 5 if any(legacy) else 10
        self.fields = [
            field for field in IRS_COLUMNS if field in KIND_OF and field in old.fields and field in new.fields
        ]
        if any(legacy) and not all(legacy):  # legacy revenue is NCCS's own figure
            self.fields = [field for field in self.fields if field != "REVENUE_AMT"]
        self.columns = [FILED_COLUMNS[field] for field in self.fields]

    def differs(self, field: str, digits: int | None = None) -> pl.Expr:
        old, new = pl.col(FILED_COLUMNS[field]), pl.col(FILED_COLUMNS[field] + NEW)
        if field == "ZIP":
            old, new = (side.str.head(digits or self._zip_digits).str.strip_suffix("-0000") for side in (old, new))
        return old.ne_missing(new)

    def any_differs(self) -> pl.Expr:
        return pl.any_horizontal(False, *map(self.differs, self.fields))

    def changes(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """A row for each EIN and field that differs, the weightiest kinds first."""
        found = [
            pairs.lazy()
            .filter(self.differs(field))
            .select(
                "ein",
                field=pl.lit(field),
                old=in_filed_form(field, pl.col(FILED_COLUMNS[field])),
                new=in_filed_form(field, pl.col(FILED_COLUMNS[field] + NEW)),
                kind=self._kind(field),
            )
            .with_columns(description=description(field))
            for field in self.fields
        ]
        changes = pl.concat([pl.LazyFrame(schema=CHANGES), *found])
        return changes.sort(pl.col("kind").cast(pl.Enum(list(KINDS))), "ein", maintain_order=True).collect()

    def _kind(self, field: str) -> pl.Expr:
        if field != "ZIP":
            return pl.lit(KIND_OF[field])
        moved = pl.any_horizontal(self.differs(part, digits=5) for part in KINDS["address"] if part in self.fields)
        return pl.when(moved).then(pl.lit("address")).otherwise(pl.lit("minor"))  # the ZIP+4 alone is no move
