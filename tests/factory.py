"""Made-up raw rows."""

from pathlib import Path

import polars as pl

from bmfkit.core.layout import IRS_COLUMNS
from bmfkit.datasets.bmf.sources import SAMPLE_FILE

TESTS = Path(__file__).parent
SAMPLE = pl.read_csv(SAMPLE_FILE, infer_schema=False)
RAW_SCHEMA = dict.fromkeys(IRS_COLUMNS, pl.String)


def rows(*records):
    """Rows with only the given fields filled."""
    return pl.DataFrame([dict.fromkeys(IRS_COLUMNS) | record for record in records], RAW_SCHEMA)


def organizations(count=40, state="WY", first=1):
    """Sound rows of one state, with consecutive EINs."""
    independent = SAMPLE.filter(pl.col("STATE").is_not_null(), GROUP="0000")
    independent = independent.with_columns(RULING=pl.min_horizontal("RULING", pl.lit("198812")))  # fit for any vintage
    table = independent[[number % independent.height for number in range(first, first + count)]]
    eins = pl.Series([f"07{number:07}" for number in range(first, first + count)], dtype=pl.String)
    return table.with_columns(EIN=eins, STATE=pl.lit(state), ZIP=pl.lit("82601-1234"))


def several_states(states, count):
    return pl.concat(organizations(count, state, 1 + 10_000 * index) for index, state in enumerate(states))


def edit(frame, where, **values):
    """Set fields in the rows of these numbers, or where the condition holds."""
    chosen = where if isinstance(where, pl.Expr) else pl.row_index().is_in(list(where))
    return frame.with_columns(
        pl.when(chosen).then(pl.lit(value, pl.String)).otherwise(name).alias(name) for name, value in values.items()
    )


def as_bytes(frame):
    return frame.write_csv(line_terminator="\r\n").encode()


def write(content, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else as_bytes(content))
    return path


def as_mirror(frame):
    """As R writes it for NCCS: zeros lost, NA for blanks, three more columns."""
    numbers = [name for name in IRS_COLUMNS if frame[name].str.contains("^-?[0-9]+$").all()]
    table = frame.with_columns(pl.col(numbers).cast(pl.Int64), REGION=1, RYEAR=2020, ID=pl.row_index())
    return table.write_csv(null_value="NA", quote_style="non_numeric").encode()


def as_legacy(frame):
    return frame.select(
        "EIN", "NAME", "CITY", "STATE", ZIP5=pl.col("ZIP").str.head(5), SUBSECCD="SUBSECTION", NTEECC="NTEE_CD",
        FNDNCD="FOUNDATION", RULEDATE="RULING", TAXPER="TAX_PERIOD", ADDRESS="STREET", CTOTREV="REVENUE_AMT",
        FRCD=pl.col("FILING_REQ_CD") + pl.col("PF_FILING_REQ_CD"),
    )  # fmt: skip
