"""Expressions for the fields made of digits, however a spreadsheet, pandas or R has respelled them."""

import polars as pl

from bmfkit.core.layout import AMOUNTS, DIGIT_COLUMNS, WIDTHS
from bmfkit.transforms.text import blank_as_null, filed, only

# ".000" is left out on purpose: 1.000 is a thousand in much of the world.
ZERO_FRACTION = r"(?:[.,]00?|\.0{4,})?"
WHOLE_NUMBER = "(?:0|-?[1-9][0-9]*)"
EXCEL_GUARD = r"""^(?:="|')|"$"""  # ="042" and '042 are how people keep zeros in Excel


def is_canonical(name: str, text: pl.Expr) -> pl.Expr:
    """Whether a value is spelled as the IRS spells it."""
    if name == "ZIP":
        return text.str.contains("^[0-9]{5}-[0-9]{4}$")
    if name in AMOUNTS:
        return text.str.contains(f"^{WHOLE_NUMBER}$")
    # Three times as fast as a pattern. The cast would take a plus sign.
    is_number = text.cast(pl.UInt32, strict=False).is_not_null() & ~text.str.starts_with("+")
    return (text.str.len_bytes() == WIDTHS[name]) & (is_number | text.is_null())


def spelled(name: str) -> pl.Expr:
    """Any raw field as `read_raw` gives it: text, trimmed, with its zeros, and null if blank."""
    return restored(name) if name in DIGIT_COLUMNS else filed(name)


def restored(name: str, values: pl.Expr | None = None) -> pl.Expr:
    """A field of digits in the IRS's spelling. What cannot be restored for certain stays as it is."""
    text = (pl.col(name) if values is None else values).cast(pl.String)
    trimmed = blank_as_null(text.str.strip_chars())
    odd = trimmed.str.replace_all(EXCEL_GUARD, "")
    if name == "EIN":
        mended = ein_digits(odd)
    elif name == "ZIP":
        mended = _zip_code(odd)
    else:
        number = _whole_number(odd)
        mended = number if name in AMOUNTS else only(number >= 0, number).cast(pl.String).str.zfill(WIDTHS[name])
    respelled = pl.coalesce(mended.cast(pl.String), trimmed)
    if name != "ZIP":  # Lost zeros and pandas's .0 come in every row of a file, so they get a quick way.
        width = WIDTHS.get(name, 0)
        plain = f"[0-9]{{1,{width}}}" if width else WHOLE_NUMBER
        is_plain = text.str.contains(rf"^{plain}(?:\.0)?$")
        respelled = pl.when(is_plain).then(text.str.strip_suffix(".0").str.zfill(width)).otherwise(respelled)
    return pl.when(~is_canonical(name, text)).then(respelled).otherwise(text)


def ein_digits(text: pl.Expr) -> pl.Expr:
    """Nine digits from any spelling of an EIN. One that was rounded, like 5.3E+08, gives null."""
    bare = text.str.replace(r"(?i)^(?:US-|F)?EIN[-:# ]*", "").str.replace(
        r"^([0-9]{1,2})[- \u2010-\u2015]([0-9]{7})$", "$1$2"
    )
    whole = bare.str.replace(r"^([0-9])\.([0-9]{8})[eE]\+?0?8$", "$1$2")
    grouped = whole.str.extract(rf"^([0-9]{{1,9}}|[0-9]{{1,3}}(?:[,\s][0-9]{{3}}){{1,2}}){ZERO_FRACTION}$")
    return grouped.str.replace_all(r"[,\s]", "").str.zfill(9)


def _zip_code(text: pl.Expr) -> pl.Expr:
    digits = text.str.replace(rf"^([0-9]+){ZERO_FRACTION}$", "$1").str.replace("^0$", "000000000")
    five = digits.str.extract(r"^([0-9]{3,5})-?$").str.zfill(5)
    nine = digits.str.extract(r"^([0-9]{8,9}|[0-9]{3,5} ?[- ] ?[0-9]{4})$").str.replace_all("[- ]", "").str.zfill(9)
    return pl.coalesce(five, nine.str.replace("^(.{5})", "$1-"))


def _whole_number(text: pl.Expr) -> pl.Expr:
    signed = text.str.replace_all(r"\s*\$\s*", "").str.replace(r"^\((.*)\)$", "-$1").str.replace("^\u2212", "-")
    plain = signed.str.extract(rf"^([-+]?(?:[0-9]+|[0-9]{{1,3}}(?:[,'\s][0-9]{{3}})+)){ZERO_FRACTION}$")
    # R writes 1e+05 only when that is exact. Excel's 1.02E+11 is rounded, unless it shows every digit.
    power = signed.str.extract_groups(r"^-?[0-9](?:\.(?<shown>[0-9]+))?(?<e>[eE])\+?(?<power>0?[0-9]|1[0-4])$").struct
    shows_all = power["shown"].str.len_bytes() >= power["power"].cast(pl.UInt32)
    exact = only((power["e"] == "e") | shows_all, signed).cast(pl.Float64, strict=False)
    return pl.coalesce(
        plain.str.replace_all(r"[,'\s]", "").cast(pl.Int64, strict=False),
        only(exact == exact.floor(), exact).cast(pl.Int64),
    )


def digits(name: str, text: pl.Expr) -> pl.Expr:
    """A restored field, or null if it is not the right number of digits."""
    return only(is_canonical(name, text), text)


def unless_zeros(text: pl.Expr) -> pl.Expr:
    """Null for all zeros, the IRS's way of saying "none"."""
    return only(text.str.strip_chars_start("0") != "", text)


def year_month(text: pl.Expr) -> pl.Expr:
    """The first day of a YYYYMM month; null if there is no such month."""
    return (text.str.extract("^((?:1[6-9]|2[0-1])[0-9]{4})$") + "01").str.to_date("%Y%m%d", strict=False)
