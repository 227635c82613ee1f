"""Expressions that parse the fields made of digits, and undo the changes that Excel, pandas and R make to them."""

import polars as pl

from bmfkit.core.layout import AMOUNTS, DIGIT_COLUMNS, WIDTHS
from bmfkit.transforms.text import blank_as_null, filed, only

# This does not match ".000", because 1.000 means one thousand in much of the world.
ZERO_FRACTION = r"(?:[.,]00?|\.0{4,})?"
WHOLE_NUMBER = "(?:0|-?[1-9][0-9]*)"
EXCEL_GUARD = r"""^(?:="|')|"$"""  # People write ="042" or '042 to keep leading zeros in Excel.


def is_canonical(name: str, text: pl.Expr) -> pl.Expr:
    """Check whether each value is spelled as the IRS spells the field `name`."""
    if name == "ZIP":
        return text.str.contains("^[0-9]{5}-[0-9]{4}$")
    if name in AMOUNTS:
        return text.str.contains(f"^{WHOLE_NUMBER}$")
    # A cast is three times as fast as a pattern, but it also accepts a plus sign.
    is_number = text.cast(pl.UInt32, strict=False).is_not_null() & ~text.str.starts_with("+")
    return (text.str.len_bytes() == WIDTHS[name]) & (is_number | text.is_null())


def spelled(name: str) -> pl.Expr:
    """Return any raw field as `read_raw` gives it: trimmed text with its leading zeros, or null if it is blank."""
    return restored(name) if name in DIGIT_COLUMNS else filed(name)


def restored(name: str, values: pl.Expr | None = None) -> pl.Expr:
    """Restore a field of digits to the IRS's spelling. A value that cannot be restored for certain is only trimmed.

    `values` defaults to the column `name`.
    """
    if values is None:
        values = pl.col(name)
    text = values.cast(pl.String)
    trimmed = blank_as_null(text.str.strip_chars())
    repaired = _repaired(name, trimmed.str.replace_all(EXCEL_GUARD, ""))
    respelled = pl.coalesce(repaired.cast(pl.String), trimmed)
    if name != "ZIP":
        # Lost zeros and the ".0" from pandas affect every row of a file, so they skip the slower repairs.
        width = WIDTHS.get(name, 0)
        plain = f"[0-9]{{1,{width}}}" if width else WHOLE_NUMBER
        is_plain = text.str.contains(rf"^{plain}(?:\.0)?$")
        respelled = pl.when(is_plain).then(text.str.strip_suffix(".0").str.zfill(width)).otherwise(respelled)
    return pl.when(~is_canonical(name, text)).then(respelled).otherwise(text)


def _repaired(name: str, text: pl.Expr) -> pl.Expr:
    """Parse any known spelling of the field, or return null."""
    if name == "EIN":
        return _ein_digits(text)
    if name == "ZIP":
        return _zip_code(text)
    number = _whole_number(text)
    if name in AMOUNTS:
        return number
    return only(number >= 0, number).cast(pl.String).str.zfill(WIDTHS[name])


def _ein_digits(text: pl.Expr) -> pl.Expr:
    """Return the nine digits of an EIN in any spelling. An EIN that was rounded, like 5.3E+08, gives null."""
    text = text.str.replace(r"(?i)^(?:US-|F)?EIN[-:# ]*", "")  # EIN: 530196605
    text = text.str.replace(r"^([0-9]{1,2})[- \u2010-\u2015]([0-9]{7})$", "$1$2")  # 53-0196605
    text = text.str.replace(r"^([0-9])\.([0-9]{8})[eE]\+?0?8$", "$1$2")  # 5.30196605E+08
    text = text.str.extract(rf"^([0-9]{{1,9}}|[0-9]{{1,3}}(?:[,\s][0-9]{{3}}){{1,2}}){ZERO_FRACTION}$")  # 530,196,605
    return text.str.replace_all(r"[,\s]", "").str.zfill(9)


def _zip_code(text: pl.Expr) -> pl.Expr:
    """Return a ZIP code as 02139 or 02139-4307."""
    text = text.str.replace(rf"^([0-9]+){ZERO_FRACTION}$", "$1").str.replace("^0$", "000000000")
    five = text.str.extract(r"^([0-9]{3,5})-?$").str.zfill(5)
    nine = text.str.extract(r"^([0-9]{8,9}|[0-9]{3,5} ?[- ] ?[0-9]{4})$").str.replace_all("[- ]", "").str.zfill(9)
    return pl.coalesce(five, nine.str.replace("^(.{5})", "$1-"))


def _whole_number(text: pl.Expr) -> pl.Expr:
    """Parse a whole number that may be written like $1,200, (1,200) for a negative, 1200.00 or 1e+05."""
    signed = text.str.replace_all(r"\s*\$\s*", "").str.replace(r"^\((.*)\)$", "-$1").str.replace("^\u2212", "-")
    plain = signed.str.extract(rf"^([-+]?(?:[0-9]+|[0-9]{{1,3}}(?:[,'\s][0-9]{{3}})+)){ZERO_FRACTION}$")
    # R writes 1e+05 only when that is exact. Excel's 1.02E+11 is rounded, unless it shows every digit.
    parts = signed.str.extract_groups(r"^-?[0-9](?:\.(?<shown>[0-9]+))?(?<e>[eE])\+?(?<power>0?[0-9]|1[0-4])$").struct
    is_from_r = parts["e"] == "e"
    shows_every_digit = parts["shown"].str.len_bytes() >= parts["power"].cast(pl.UInt32)
    scientific = only(is_from_r | shows_every_digit, signed).cast(pl.Float64, strict=False)
    return pl.coalesce(
        plain.str.replace_all(r"[,'\s]", "").cast(pl.Int64, strict=False),
        only(scientific == scientific.floor(), scientific).cast(pl.Int64),
    )


def digits(name: str, text: pl.Expr) -> pl.Expr:
    """Keep the values that have the right number of digits for the field `name`, and make the others null."""
    return only(is_canonical(name, text), text)


def unless_zeros(text: pl.Expr) -> pl.Expr:
    """Replace text that is all zeros, which the IRS writes for "none", with null."""
    return only(text.str.strip_chars_start("0") != "", text)


def year_month(text: pl.Expr) -> pl.Expr:
    """Parse YYYYMM text as the first day of that month. Anything but a month from 1600 to 2199 gives null.

    Example:
        >>> pl.DataFrame({"RULING": ["199507", "000000"]}).select(year_month(pl.col("RULING")))["RULING"].to_list()
        [datetime.date(1995, 7, 1), None]
    """
    return (text.str.extract("^((?:1[6-9]|2[0-1])[0-9]{4})$") + "01").str.to_date("%Y%m%d", strict=False)
