"""The account of what was read from a source, and of what was left out."""

import polars as pl

from bmfkit.datasets.bmf.reader import RawReader
from bmfkit.layout import IRS_COLUMNS, Layout
from bmfkit.quality.profiles import Finding, Reading
from bmfkit.quality.repeats import EXACT_REPEAT

EXCLUSIONS = pl.Schema(
    {"file": pl.String, "line": pl.Int64, "reason": pl.String, "detail": pl.String, "text": pl.String}
)


def account_of(reader: RawReader, repeats: pl.DataFrame) -> tuple[Reading, pl.DataFrame]:
    """The account of a finished reader, and a row for each excluded line."""
    exclusions = pl.DataFrame(reader.exclusions, EXCLUSIONS, orient="row")
    if repeats.height:
        detail = "an earlier row of EIN " + repeats["EIN"].fill_null("(blank)") + " is the same in every column"
        repeated = reader.places(repeats["row"]).with_columns(reason=pl.lit(EXACT_REPEAT), detail=detail)
        exclusions = pl.concat([exclusions, repeated], how="diagonal")
    excluded: dict[str, Finding] = {
        str(reason): {"count": lines.height, "examples": lines.head(5).drop("reason").to_dicts()}
        for (reason,), lines in exclusions.group_by("reason", maintain_order=True)
    }
    left_out = dict(exclusions.group_by("file").len().rows())
    layouts = [account.layout for account in reader.accounts]
    reading: Reading = {
        "layout": Layout.LEGACY if Layout.LEGACY in layouts else layouts[0],
        "fields": [name for name in IRS_COLUMNS if all(name in account.fields for account in reader.accounts)],
        "files": [
            {
                "name": each.name,
                "layout": each.layout,
                "lines": each.lines,
                "rows": each.lines - left_out.get(each.name, 0),
            }
            for each in reader.accounts
        ],
        "lines_read": sum(account.lines for account in reader.accounts),
        "rows": sum(account.rows for account in reader.accounts) - repeats.height,
        "excluded": excluded,
    }
    return reading, exclusions
