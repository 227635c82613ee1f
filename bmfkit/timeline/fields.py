"""Comparing the IRS's own fields between two vintages."""

import polars as pl

from bmfkit.layout import IRS_COLUMNS, Layout
from bmfkit.store.manifest import Manifest
from bmfkit.timeline.descriptions import description
from bmfkit.transforms.as_filed import CARRIERS, in_filed_form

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
        self.columns = [CARRIERS[field] for field in self.fields]

    def differs(self, field: str, digits: int | None = None) -> pl.Expr:
        old, new = pl.col(CARRIERS[field]), pl.col(CARRIERS[field] + NEW)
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
                old=in_filed_form(field, pl.col(CARRIERS[field])),
                new=in_filed_form(field, pl.col(CARRIERS[field] + NEW)),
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
