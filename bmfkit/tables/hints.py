"""What a user says about a source that bmfkit cannot tell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bmfkit.arguments import as_list


@dataclass(frozen=True)
class Hints:
    sheets: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)  # a heading in the file, and the field that it holds

    @classmethod
    def of(cls, sheet: str | Sequence[str] | None, columns: Mapping[str, str] | None) -> "Hints":
        return cls(as_list(sheet), dict(columns or {}))

    def __bool__(self) -> bool:
        return bool(self.sheets or self.columns)
