"""What a checkpoint was made from, hashed part by part, so that a stale one can say why it is stale."""

from dataclasses import dataclass

import polars as pl

from bmfkit.datasets.bmf import reader
from bmfkit.errors import unknown
from bmfkit.files import digest
from bmfkit.layout import Layout
from bmfkit.lookups import BUNDLED, Lookups
from bmfkit.store.manifest import FORMAT_VERSION
from bmfkit.store.rules import Rules
from bmfkit.transforms.stages import STAGES

RAW = "01_raw"
STAGE_BY_CHECKPOINT = {f"{number:02}_{stage.name}": stage for number, stage in enumerate(STAGES, 2)}
CHECKPOINTS = (RAW, *STAGE_BY_CHECKPOINT)


def checkpoint_name(text: str | int) -> str:
    """The full name, from 03_classification, classification or 3."""
    for name in CHECKPOINTS:
        number, stage = name.split("_")
        if str(text).strip().lower() in (name, stage, number, number[1]):
            return name
    raise unknown("stage", text, CHECKPOINTS)


@dataclass(frozen=True)
class Fingerprint:
    input: str
    reader: str
    code: str
    lookups: dict[str, str]
    polars: str
    format: int

    @classmethod
    def of(cls, name: str, input_sha256: str, lookups: Lookups) -> "Fingerprint":
        stage = STAGE_BY_CHECKPOINT.get(name)
        tables = {table: lookups.digest(table) for table in (stage.tables() if stage else ())}
        reading = digest([reader.CODE, BUNDLED.digest("legacy_column")])
        return cls(input_sha256, reading, stage.code if stage else "", tables, pl.__version__, FORMAT_VERSION)

    def changes_to(self, wanted: "Fingerprint") -> str | None:
        """Why a checkpoint with this fingerprint will not do; None if it will."""
        edited = [name for name, content in wanted.lookups.items() if self.lookups.get(name) != content]
        reasons = {
            "the input changed": self.input != wanted.input,
            "the reader's code changed": self.reader != wanted.reader,
            "the stage's code changed": self.code != wanted.code,
            f"the lookup table {', '.join(edited)} changed": bool(edited),
            f"polars changed from {self.polars} to {wanted.polars}": self.polars != wanted.polars,
            "the checkpoint format changed": self.format != wanted.format,
        }
        return "; ".join(reason for reason, applies in reasons.items() if applies) or None

    def has_same_rows(self, other: "Fingerprint") -> bool:
        return (self.input, self.reader) == (other.input, other.reader)


def current_rules(lookups: Lookups, layout: str) -> Rules:
    versions = {f"{layout} reader": reader.VERSIONS[Layout(layout)]} | {stage.name: stage.version for stage in STAGES}
    tables = {table: lookups.digest(table) for stage in STAGES for table in stage.tables()}
    return Rules({name: str(version) for name, version in versions.items()}, tables)
