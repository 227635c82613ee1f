"""Grow benchmark inputs from real rows. The organizations are made up; only the mix of values is real."""

from pathlib import Path

import numpy as np
import polars as pl

from bmfkit.core.layout import AMOUNTS
from bmfkit.core.vintage import shift

#: The shares of organizations that are replaced, file a return and move each month.
MONTHLY_TURNOVER = 0.006
MONTHLY_FILERS = 0.08
MONTHLY_MOVERS = 0.02


def population(real: pl.DataFrame, rows: int, seed: int, first_ein: int | None = None) -> pl.DataFrame:
    """Sample real rows with replacement, and vary them to get about as many distinct values as the nation has."""
    rng = np.random.default_rng(seed)
    table = real[rng.integers(real.height, size=rows)]

    is_chapter = table["AFFILIATION"] == "9"  # Real chapters share their names, so theirs are not varied.
    is_varied = pl.Series(rng.random(rows) < 0.9) & ~is_chapter

    def with_another_first_word(name: str) -> pl.Expr:
        parts = pl.col(name).str.extract_groups("^(% )?([A-Z]+)(.*)$").struct
        varied = parts[0].fill_null("") + parts[1].forward_fill().shuffle(seed) + parts[2]
        return pl.coalesce(pl.when(is_varied).then(varied), name).alias(name)

    first_ein = first_ein or 1_000_000_000 - rows * 20  # a sorted file that ends before the prefix 99 looks truncated
    eins = first_ein + np.sort(rng.choice(rows * 20, rows, replace=False))
    table = table.with_columns(
        *map(with_another_first_word, ("NAME", "ICO", "SORT_NAME")),
        EIN=pl.Series(eins).cast(pl.String).str.zfill(9),
    )
    return refile(move(table, 0.85, rng), 0.85, rng)


def move(table: pl.DataFrame, share: float, rng: np.random.Generator) -> pl.DataFrame:
    """Give a share of the organizations a new street number and ZIP+4."""
    number = pl.Series(rng.integers(1000, 9999, table.height)).cast(pl.String)
    moves = pl.Series(rng.random(table.height) < share) & table["STATE"].is_not_null()
    parts = pl.col("STREET").str.extract_groups("^([^0-9]*)[0-9]+(.*)$").struct
    return table.with_columns(
        STREET=pl.coalesce(pl.when(moves).then(parts[0] + number + parts[1]), "STREET"),
        ZIP=pl.when(moves).then(pl.col("ZIP").str.head(6) + number.reverse()).otherwise("ZIP"),
    )


def refile(table: pl.DataFrame, share: float, rng: np.random.Generator) -> pl.DataFrame:
    """Change the amounts of a share of the organizations by up to 3%."""
    factor = pl.Series(np.where(rng.random(table.height) < share, rng.uniform(0.97, 1.03, table.height), 1))
    return table.with_columns((pl.col(AMOUNTS).cast(pl.Int64) * factor).cast(pl.Int64).cast(pl.String))


def write_months(real: pl.DataFrame, rows: int, seed: int, vintages: list[str], folder: Path) -> None:
    """Write a file for each vintage. Each month some organizations leave, join, file and move."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    step = int(rows * MONTHLY_TURNOVER)
    everyone = population(real, rows + step * len(vintages), seed).sample(fraction=1, shuffle=True, seed=seed)
    # A ruling date after the first month would fail a gate, so it is moved back ten years.
    ruling = pl.col("RULING")
    earlier = (ruling.cast(pl.Int32) - 1000).cast(pl.String)
    everyone = everyone.with_columns(pl.when(ruling >= vintages[0].replace("-", "")).then(earlier).otherwise(ruling))
    for number, vintage in enumerate(vintages):
        # Newcomers have the previous month's ruling, as real ones do. Otherwise the month would be dated as an old one.
        is_new = pl.int_range(pl.len()).is_between(rows + (number - 1) * step, rows + number * step, closed="left")
        new_ruling = pl.lit(shift(vintage, -1).replace("-", ""))
        everyone = everyone.with_columns(RULING=pl.when(is_new).then(new_ruling).otherwise(ruling))
        everyone.slice(number * step, rows).sort("EIN").write_csv(folder / f"{vintage}.csv", line_terminator="\r\n")
        everyone = refile(move(everyone, MONTHLY_MOVERS, rng), MONTHLY_FILERS, rng)


def write_tenfold(real: pl.DataFrame, rows: int, seed: int, path: Path) -> None:
    with path.open("wb") as file:
        for part in range(10):
            table = population(real, rows, seed + part, first_ein=1_000_000_000 - (10 - part) * rows * 20)
            table.write_csv(file, include_header=part == 0, line_terminator="\r\n")


def write_lists(bmf: pl.DataFrame, seed: int, folder: Path) -> dict[str, Path]:
    """Write Publication 78 and the revocation list, in the same proportion to this BMF as the real lists have."""

    def sample(share: float) -> pl.DataFrame:
        return bmf.filter(pl.col("STATE").is_not_null()).sample(fraction=share, seed=seed).sort("EIN")

    def with_year(text: str) -> pl.Expr:
        return pl.lit(text) + (pl.col("EIN").cast(pl.Int64) % 14 + 2011).cast(pl.String)

    donees = sample(0.73).select(
        "EIN", pl.col("NAME", "CITY").str.to_titlecase(), "STATE", country=pl.lit("United States"), code=pl.lit("PC")
    )
    # One in ten is reinstated. The rest get an EIN that is not in the BMF, as if they had been removed.
    is_reinstated = pl.col("EIN").str.ends_with("0")
    is_recent = pl.col("EIN").str.ends_with("1")  # with no recent posting, `check` would find the list too old
    revoked = sample(0.63).select(
        pl.when(is_reinstated).then("EIN").otherwise("8" + pl.col("EIN").str.slice(1)).alias("EIN"),
        pl.col("NAME", "SORT_NAME", "STREET", "CITY", "STATE", "ZIP"),
        pl.lit("US"),
        "SUBSECTION",
        revoked=with_year("15-MAY-"),
        posted=pl.when(is_recent).then(pl.lit("13-APR-2026")).otherwise(with_year("12-AUG-")),
        reinstated=pl.when(is_reinstated).then(with_year("15-MAY-")),
    )
    paths = {name: folder / f"{name}.txt" for name in ("pub78", "revocations")}
    for path, table in zip(paths.values(), (donees, revoked), strict=True):
        table.write_csv(path, separator="|", include_header=False, quote_style="never", line_terminator="\r\n")
    return paths


def typed_list(bmf: pl.DataFrame, rows: int, seed: int) -> pl.DataFrame:
    """Return lowercase names with their addresses. A third have two letters swapped, and a third lack the last word."""
    some = bmf.sample(min(rows, bmf.height), seed=seed, shuffle=True)
    name = pl.col("NAME").str.to_lowercase()
    kind = pl.int_range(pl.len()) % 3
    typed = pl.when(kind == 0).then(name.str.replace("^(...)(.)(.)", "$1$3$2"))
    typed = typed.when(kind == 1).then(name.str.replace(r" \S+$", "")).otherwise(name)
    return some.select(ein="EIN", name=typed, street="STREET", city="CITY", state="STATE", zip="ZIP")
