"""Telling what a person has done to the result of an earlier `match`."""

import polars as pl

from bmfkit.core.errors import UsageError
from bmfkit.formats.cells import column_as_text
from bmfkit.lists.roles import MATCH, MATCHED_EIN
from bmfkit.query.records import normalize_eins

#: The outcome of a row whose match a person has cleared.
REJECTED = "rejected"
#: The outcomes that match and enrich give to a row with no EIN. Beside an empty bmf_ein, any other word rejects.
UNMATCHED = ("review", "not_found", "invalid_ein")
#: Is found in every bmf_reason but that of a match.
OBJECTION = ", but |no name|is not a known state|does not cover"
EDIT_COLUMNS = (MATCH, MATCHED_EIN, "bmf_candidates", "bmf_reason")


def read_earlier_match(table: pl.DataFrame) -> pl.DataFrame:
    """Read the EIN that an earlier `match` had `written` in each row, and the `current` one in that cell.

    The two differ where a person has typed an EIN or has cleared one. `written` is "" for a cleared EIN that is no
    longer on record. `is_unattributed` marks a matched row that has lost its candidates, so that its EIN could be
    either a person's or the match.
    """
    nulls = pl.repeat(None, table.height, dtype=pl.String, eager=True)
    if MATCHED_EIN not in table or not (MATCH in table or "bmf_reason" in table):
        return pl.DataFrame({"written": nulls, "current": nulls, "is_unattributed": nulls.is_not_null()})
    # The candidates are a list in a frame and are joined by commas in a file. The best one comes first.
    candidates = table.get_column("bmf_candidates", default=nulls)
    best = pl.Series([str(cell) for cell in candidates.to_list()], dtype=pl.String).str.extract("([0-9]{2}-[0-9]{7})")
    current = normalize_eins(table[MATCHED_EIN])
    reason = column_as_text(table.get_column("bmf_reason", default=nulls)).replace("", None)
    was_sure = ~reason.str.contains(OBJECTION)
    if MATCH in table:
        outcome = column_as_text(table[MATCH]).str.strip_chars().str.to_lowercase().replace("", None)
    else:
        is_match = was_sure & ~reason.str.starts_with("kept as you typed")
        outcome = pl.select(pl.when(is_match).then(pl.lit("matched"))).to_series()

    contradicted = current.filter((outcome == REJECTED) & (current == best))
    if len(contradicted):
        raise UsageError(
            f"The row with {contradicted[0]} in {MATCHED_EIN} says {REJECTED} in {MATCH}. "
            f"Clear {MATCHED_EIN} to reject that EIN, or type matched in {MATCH} to use it."
        )
    is_matched = outcome == "matched"
    is_cleared = current.is_null() & outcome.is_not_null() & (~outcome.is_in(UNMATCHED) | was_sure)
    return pl.select(
        written=pl.when(is_cleared).then(best.fill_null("")).when(is_matched).then(best),
        current=current,
        is_unattributed=(is_matched & current.is_not_null() & best.is_null()).fill_null(False),
    )
