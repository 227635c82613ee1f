"""What can only be decided for a file as a whole: how it writes a blank, and which legacy forms it uses."""

import polars as pl

from bmfkit.datasets.bmf.header import LEGACY_ACTIVITIES
from bmfkit.layout import AMOUNTS, NUMERIC_COLUMNS
from bmfkit.transforms.numbers import restored
from bmfkit.transforms.text import filed, only

NULL_MARKERS = ["NA", "NaN", "nan", "NULL", "null", "None", "<NA>", "N/A", "#N/A", "\\N"]


def null_markers(batch: pl.DataFrame) -> list[str] | None:
    """The words that mean null, or None if these rows cannot tell.

    NA is real text in IRS files, so it means null only where it also stands in for a number.
    """
    numbers = [batch[name] for name in NUMERIC_COLUMNS if name in batch.columns]
    found = {marker for column in numbers for marker in column.filter(column.is_in(NULL_MARKERS)).unique()}
    leaves_blanks = any(column.has_nulls() for column in numbers if column.name in AMOUNTS)
    return sorted(found) if found or leaves_blanks else None


def legacy_fields(batch: pl.DataFrame) -> dict[str, pl.Expr]:
    """Expressions that give legacy fields the IRS's form."""
    fields = {}
    if "TAX_PERIOD" in batch.columns:  # YYMM before 1997
        fields["TAX_PERIOD"] = filed("TAX_PERIOD").str.replace(r"^([6-9][0-9](?:0[1-9]|1[0-2]))(?:\.0)?$", "19$1")
    if "RULING" in batch.columns:  # YYMM throughout the files of 1995 and 1996, where 0312 may have lost its zero
        ruling = _digits("RULING")
        short = only(ruling.str.len_bytes() <= 4, ruling.str.zfill(4)).str.extract("^([0-9]{2}(?:0[1-9]|1[0-2]))$")
        if batch.select(short.count() > ruling.str.contains("^[0-9]{6}$").sum()).item():
            fields["RULING"] = pl.coalesce("19" + short, "RULING")
    if parts := [_digits(name).str.zfill(3) for name in LEGACY_ACTIVITIES if name in batch.columns]:
        packed = pl.concat_str(part.fill_null("000") for part in parts).str.pad_end(9, "0")
        fields["ACTIVITY"] = only(pl.any_horizontal(part.is_not_null() for part in parts), packed)
    if "FILING_REQ_CD" in batch.columns and "PF_FILING_REQ_CD" not in batch.columns and _packs_pf_digit(batch):
        code = _digits("FILING_REQ_CD").str.zfill(3)
        fields |= {"FILING_REQ_CD": code.str.head(-1), "PF_FILING_REQ_CD": code.str.tail(1)}
    return fields


def _digits(name: str) -> pl.Expr:
    return filed(name).str.strip_suffix(".0")


def _packs_pf_digit(batch: pl.DataFrame) -> bool:
    """Whether FRCD ends in a third digit for the 990-PF. Zeros may be lost, so the values vote."""
    code = _digits("FILING_REQ_CD")
    for_three = code.str.contains("^(?:[0-9]{3}|[1-9]0)$")
    for_two = code.str.contains("^(?:0[0-9]|[4-9]|1[34])$")
    if "FOUNDATION" in batch.columns:  # a bare 1 or 2 is the 990-PF digit only for a private foundation
        is_private = restored("FOUNDATION").is_in(["02", "03", "04"])
        for_three |= code.is_in(["1", "2", "3"]) & is_private
        for_two |= code.is_in(["1", "2", "3"]) & ~is_private
    return bool(batch.select(for_three.sum() > for_two.sum()).item())
