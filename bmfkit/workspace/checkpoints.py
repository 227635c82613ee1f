"""Checkpoint files. Each is plain parquet, with a JSON label beside it that says what made it, and has its checksum."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import polars as pl
import xxhash

from bmfkit.core.errors import DataError, NotFoundError, unknown_value, warn
from bmfkit.core.files import digest
from bmfkit.core.parquet import SplitTable, row_count, scan_file
from bmfkit.core.vintage import parse_vintage
from bmfkit.workspace import catalog, documents, migrations, raw_copies
from bmfkit.workspace.paths import ANY_MONTH, BMF, VintagePaths, Workspace
from bmfkit.workspace.raw_copies import RawCopy

POLARS_FAULTS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
RAW = "01_raw"
MISSING, DAMAGED, FOREIGN = "it is missing", "it is damaged", "it is another workspace's"


@dataclass(frozen=True)
class Fingerprint:
    """What a checkpoint was made from, hashed part by part, so that a stale one can say why it is stale."""

    input: str
    reader: str
    code: str
    lookups: dict[str, str]
    polars: str
    #: The key of each earlier stage whose columns it read.
    upstream: dict[str, str] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return digest(vars(self))

    def has_same_rows(self, other: "Fingerprint") -> bool:
        return (self.input, self.reader) == (other.input, other.reader)

    def changes_to(self, wanted: "Fingerprint") -> str | None:
        """Why a checkpoint with this fingerprint will not do; None if it will."""
        edited = [name for name, content in wanted.lookups.items() if self.lookups.get(name) != content]
        redone = [name for name, key in wanted.upstream.items() if self.upstream.get(name) != key]
        if self.input != wanted.input:
            return "the input changed"
        reasons = {
            "the reader's code or options changed": self.reader != wanted.reader,
            "the stage's code changed": self.code != wanted.code,
            f"the lookup table {', '.join(edited)} changed": bool(edited),
            f"it reads {', '.join(redone)}, which changed": bool(redone),
            f"polars changed from {self.polars} to {wanted.polars}": self.polars != wanted.polars,
        }
        return "; ".join(reason for reason, applies in reasons.items() if applies) or None


@dataclass(frozen=True)
class ReadSummary:
    """What only the reading of a source can tell."""

    capture: RawCopy
    reading: documents.Fields
    exclusions: bytes  # a table, in Arrow's file format
    sound_fields: list[str] = field(default_factory=list)  # see `Reader`


@dataclass(frozen=True, kw_only=True)
class CheckpointMetadata:
    fingerprint: Fingerprint
    version: str  # of the rules that made it
    rows: int
    checksum: str
    owner: str | None  # None in format 1
    notes: ReadSummary | None = None
    #: Columns that are only a raw field under another name are not stored again. These are they, and all in order.
    carried: dict[str, str] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    label: CheckpointMetadata

    def scan(self) -> pl.LazyFrame:
        return scan_file(self.path)

    @property
    def columns(self) -> list[str]:
        return self.label.columns or self.scan().collect_schema().names()

    @property
    def notes(self) -> ReadSummary:
        assert self.label.notes, "only the raw checkpoint has notes"
        return self.label.notes

    def is_whole(self) -> bool:
        if self.label.owner is None:
            return migrations.has_its_seal(self.path, self.label.checksum)
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest() == self.label.checksum


@dataclass(frozen=True)
class CheckpointStore:
    """One vintage's checkpoints, in a folder that other workspaces may share."""

    paths: VintagePaths
    folder: Path

    def path(self, name: str) -> Path:
        return self.folder / f"{self.paths.stem}_{name}.parquet"

    def names(self) -> list[str]:
        paths = self.folder.glob(f"{self.paths.stem}_[0-9][0-9]_*.parquet")
        return sorted(path.stem.removeprefix(f"{self.paths.stem}_") for path in paths)

    @property
    def owner(self) -> str:
        """Blank inside the root, so that a workspace can be moved with its checkpoints."""
        root = self.paths.workspace.root
        return "" if self.folder.resolve().is_relative_to(root) else digest(str(root))

    def find(self, name: str) -> Checkpoint | str:
        """The checkpoint as its label has it, or the reason why it cannot be used. Its content is not looked at."""
        path = self.path(name)
        if not path.exists():
            return MISSING
        try:
            if _label_of(path).exists():
                label = documents.read(_label_of(path), CheckpointMetadata, if_damaged="")
            else:
                label = msgspec.convert(migrations.checkpoint_label(path), CheckpointMetadata)
        except (DataError, ValueError, KeyError, OSError, msgspec.MsgspecError, *POLARS_FAULTS):
            return DAMAGED
        return Checkpoint(path, label) if self._owns(label) else FOREIGN

    def usable(self, names: Sequence[str], *, thorough: bool = True) -> list[Checkpoint]:
        """These checkpoints, fresh or not, provided that they are whole and hold the same rows."""
        usable: list[Checkpoint] = []
        advice = f"Rebuild it with `{self.paths.run_command}`."
        for name in names:
            found = self.find(name)
            if isinstance(found, str) or (thorough and not found.is_whole()):
                problem = found if isinstance(found, str) else DAMAGED
                kind = NotFoundError if problem == MISSING else DataError
                raise kind(f"Checkpoint {self.path(name)} cannot be used: {problem}. {advice}")
            if usable and not found.label.fingerprint.has_same_rows(usable[0].label.fingerprint):
                raise DataError(f"Checkpoint {name} is stale: it is from another input than {RAW}. {advice}")
            usable.append(found)
        return usable

    def _owns(self, label: CheckpointMetadata) -> bool:
        if label.owner is not None or not self.owner:
            return (label.owner or "") == self.owner
        return any(capture.sha256 == label.fingerprint.input for capture in raw_copies.list_copies(self.paths))

    def label(self, name: str, checksum: str, fingerprint: Fingerprint, version: str, **details: Any) -> Checkpoint:
        path = self.path(name)
        label = CheckpointMetadata(
            fingerprint=fingerprint,
            version=version,
            rows=row_count(path),
            checksum=checksum,
            owner=self.owner,
            **details,
        )
        documents.write(_label_of(path), label)
        return Checkpoint(path, label)

    def files(self, name: str) -> list[Path]:
        return [path for path in (self.path(name), _label_of(self.path(name))) if path.exists()]


def _label_of(path: Path) -> Path:
    return path.with_suffix(".json")


def vintages_in(folder: Path, dataset: str) -> list[str]:
    """Those that have any checkpoint in the folder."""
    named = (
        re.match(rf"{dataset}_([0-9_]{{7}}(?:_nccs)?)_", path.name)
        for path in folder.glob(f"{dataset}_{ANY_MONTH}.parquet")
    )
    return sorted({parse_vintage(found[1]) for found in named if found})


def default_vintage(workspace: Workspace, folder: Path, dataset: str = BMF) -> str:
    """Of those with checkpoints of the workspace's own, the default, unless a later one has yet to be built."""
    found = [
        name
        for name in vintages_in(folder, dataset)
        if CheckpointStore(workspace.paths(name, dataset), folder).find(RAW) != FOREIGN
    ]
    if not found:
        raise NotFoundError(f"This workspace has no checkpoints in {folder}. Make them with `bmfkit run`.")
    manifests = catalog.manifests(workspace, dataset)
    built = [manifest for manifest in manifests if manifest.vintage in found]
    unbuilt = set(found).difference(manifest.vintage for manifest in built)
    chosen = max([*unbuilt, *([catalog.default(built).vintage] if built else [])])
    if manifests and (usual := catalog.default(manifests).vintage) > chosen:
        warn(f"{usual} has no checkpoints, so these are of {chosen}. `bmfkit run` makes them again.")
    return chosen


def checkpoint_name(text: str | int, names: Sequence[str]) -> str:
    """The full name, from 03_classification, classification or 3."""
    for name in names:
        number, _, stage = name.partition("_")
        if str(text).strip().lower() in (name, stage, number, number.lstrip("0")):
            return name
    raise unknown_value("stage", text, names)


def combine_checkpoints(checkpoints: Sequence[Checkpoint]) -> SplitTable:
    """The raw columns, then each stage's. Repetitive text is Enum here; `as_strings` gives the declared types."""
    raw, *stages = checkpoints
    key = raw.columns[0]  # each stage repeats it, so that its file can be read alone
    carried = {name: field for stage in stages for name, field in stage.label.carried.items()}
    order = [*raw.columns, *(name for stage in stages for name in stage.columns if name != key)]
    return SplitTable(raw.scan().with_columns(**carried), *(stage.scan().drop(key) for stage in stages), order=order)
