"""What a workbook can hold beside a table."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

GREEN, YELLOW, RED, GREY = "C6EFCE", "FFEB9C", "FFC7CE", "E0E0E0"


@dataclass(frozen=True)
class Extras:
    sheets: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    #: By heading, a fill for each value.
    colours: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def colours_of(self, heading: str) -> Mapping[str, str]:
        return self.colours.get(heading.replace("_bmf", ""), {})


NO_EXTRAS = Extras()
