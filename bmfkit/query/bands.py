"""The bands of size and age. Each is an ordered polars Enum, so it sorts and plots from lowest to highest."""

from dataclasses import dataclass

import polars as pl

from bmfkit.transforms.financial import NOT_REPORTED


@dataclass(frozen=True)
class Band:
    label: str
    shorthand: str  # what a filter also accepts; it needs no quotes in a shell
    below: int | None = None  # the band holds the values from the previous band's limit up to, but not including, this


@dataclass(frozen=True)
class Bands:
    """Bands in ascending order, and the label of the rows that have no value."""

    bands: tuple[Band, ...]
    unknown: str

    @property
    def labels(self) -> list[str]:
        return [*(band.label for band in self.bands), self.unknown]

    @property
    def shorthands(self) -> list[str]:
        return [*(band.shorthand for band in self.bands), self.unknown.lower().replace(" ", "-")]

    def of(self, value: pl.Expr) -> pl.Expr:
        """Return the band that each value falls in."""
        limits_reached = [(value >= band.below).cast(pl.UInt8) for band in self.bands if band.below is not None]
        position = pl.sum_horizontal(limits_reached, ignore_nulls=False).fill_null(len(self.bands))
        return position.replace_strict(range(len(self.labels)), self.labels, return_dtype=pl.Enum(self.labels))


#: Gross receipts in dollars. Below $50,000 an organization may file Form 990-N, which reports no amounts.
SIZES = Bands(
    (
        Band("Under $50K", "under-50k", below=50_000),
        Band("$50K to $100K", "50k-100k", below=100_000),
        Band("$100K to $500K", "100k-500k", below=500_000),
        Band("$500K to $1M", "500k-1m", below=1_000_000),
        Band("$1M to $5M", "1m-5m", below=5_000_000),
        Band("$5M to $10M", "5m-10m", below=10_000_000),
        Band("$10M or more", "10m+"),
    ),
    unknown=NOT_REPORTED,
)
#: Whole years since the ruling.
AGES = Bands(
    (
        Band("Under 5 years", "0-4", below=5),
        Band("5 to 9 years", "5-9", below=10),
        Band("10 to 19 years", "10-19", below=20),
        Band("20 to 49 years", "20-49", below=50),
        Band("50 years or more", "50+"),
    ),
    unknown="Unknown",
)
