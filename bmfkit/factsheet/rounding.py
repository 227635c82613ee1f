"""Rounding numbers as a reader of a fact sheet expects to see them."""

MISSING = "\N{EN DASH}"
MINUS = "\N{MINUS SIGN}"


def dollars(amount: int | None) -> str:
    """Return an amount with three significant digits, like "$12.3 billion" or "$45,600"."""
    if amount is None:
        return MISSING
    sign = MINUS if amount < 0 else ""
    rounded = float(f"{abs(amount):.3g}")  # rounding comes first, so that $999,900 is "$1 million"
    for unit, word in ((1e12, "trillion"), (1e9, "billion"), (1e6, "million")):
        if rounded >= unit:
            return f"{sign}${rounded / unit:,g} {word}"
    return f"{sign}${rounded:,.0f}"


def percent(share: float) -> str:
    """Return a whole percentage, without rounding a few to none or most to all."""
    if 0 < share < 0.01:
        return "<1%"
    if 0.99 < share < 1:
        return ">99%"
    return f"{share:.0%}"


def number(count: int) -> str:
    return f"{count:,}"


def rate(per_10000: float, count: int) -> str:
    """Return a rate with one decimal, without rounding a few organizations to none."""
    return "<0.1" if count and not per_10000 else f"{per_10000:,.1f}"


def signed(change: int) -> str:
    """Return a change with its sign, like "+12"."""
    return f"{change:+,}".replace("-", MINUS) if change else "0"
