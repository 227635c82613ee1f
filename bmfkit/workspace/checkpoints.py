"""Checkpoints. Each is a plain parquet file, with a JSON file beside it that has its checksum and says what made it."""

import hashlib
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import polars as pl
import xxhash
from filelock import FileLock, Timeout

from bmfkit.core.errors import DataError, NotFoundError, unknown_value, warn
from bmfkit.core.files import clear_temporary_files, digest
from bmfkit.core.parquet import SplitTable, row_count, scan_file
from bmfkit.core.progress import Progress
from bmfkit.core.vintage import parse_vintage
from bmfkit.workspace import catalog, documents, migrations, raw_copies, swap
from bmfkit.workspace.paths import ANY_MONTH, BMF, VintagePaths, Workspace
from bmfkit.workspace.raw_copies import RawCopy

RAW = "01_raw"
MISSING = "it is missing"
DAMAGED = "it is damaged"
FOREIGN = "it belongs to another workspace"
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


class UnusableCheckpoint(Exception):
    """A checkpoint cannot be opened. The `reason` is MISSING, DAMAGED or FOREIGN."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True)
class Fingerprint:
    """What a checkpoint was made from. Each part has its own hash, so that a stale checkpoint can say what changed."""

    input: str
    reader: str
    code: str
    lookups: dict[str, str]
    polars: str
    #: The key of each earlier checkpoint whose columns the stage read.
    upstream: dict[str, str] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return digest(vars(self))

    def has_same_rows(self, other: "Fingerprint") -> bool:
        return self.input == other.input and self.reader == other.reader

    def changes_to(self, current: "Fingerprint") -> str | None:
        """Say how the `current` fingerprint differs from this one, or return None if the checkpoint is fresh."""
        if self.input != current.input:
            return "the input changed"
        reasons = []
        if self.reader != current.reader:
            reasons.append("the shared code or the reader's options changed")
        elif self.code != current.code:
            reasons.append("the stage's code changed")
        if tables := [name for name, content in current.lookups.items() if self.lookups.get(name) != content]:
            reasons.append(f"the lookup table {', '.join(tables)} changed")
        if stages := [name for name, key in current.upstream.items() if self.upstream.get(name) != key]:
            reasons.append(f"it reads {', '.join(stages)}, which changed")
        if self.polars != current.polars:
            reasons.append(f"polars changed from {self.polars} to {current.polars}")
        return "; ".join(reasons) or None


@dataclass(frozen=True)
class ReadSummary:
    """What was learned while reading the source. The raw checkpoint keeps it, so that a resumed run needs no source."""

    capture: RawCopy  # the copy that was read
    reading: documents.Fields  # a quality.measurements.Reading
    exclusions: bytes  # the excluded lines, as a table in Arrow's file format


@dataclass(frozen=True, kw_only=True)
class CheckpointMetadata:
    fingerprint: Fingerprint
    version: str  # the rule version of the stage or the reader
    rows: int
    checksum: str
    owner: str
    notes: ReadSummary | None = None  # only for the raw checkpoint
    #: A column that only renames a raw field is not stored again. This maps each such column to its raw field.
    carried: dict[str, str] = field(default_factory=dict)
    #: All of the stage's columns in order, including the carried ones.
    columns: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    metadata: CheckpointMetadata

    def scan(self) -> pl.LazyFrame:
        return scan_file(self.path)

    @property
    def fingerprint(self) -> Fingerprint:
        return self.metadata.fingerprint

    @property
    def columns(self) -> list[str]:
        return self.metadata.columns or self.scan().collect_schema().names()

    @property
    def read_summary(self) -> ReadSummary:
        assert self.metadata.notes, "only the raw checkpoint has a read summary"
        return self.metadata.notes

    def is_intact(self) -> bool:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest() == self.metadata.checksum


@dataclass(frozen=True)
class CheckpointStore:
    """One vintage's checkpoints, in a folder that other workspaces may share."""

    paths: VintagePaths
    folder: Path

    def path(self, name: str) -> Path:
        return self.folder / f"{self.paths.stem}_{name}.parquet"

    def _metadata_path(self, name: str) -> Path:
        return self.path(name).with_suffix(".json")

    def files(self, name: str) -> list[Path]:
        return [path for path in (self.path(name), self._metadata_path(name)) if path.exists()]

    def names(self) -> list[str]:
        files = self.folder.glob(f"{self.paths.stem}_[0-9][0-9]_*.parquet")
        return sorted(file.stem.removeprefix(f"{self.paths.stem}_") for file in files)

    @property
    def owner(self) -> str:
        """Identifies the workspace. It is blank for a folder inside the root, so that a workspace can be moved."""
        root = self.paths.workspace.root
        return "" if self.folder.resolve().is_relative_to(root) else digest(str(root))

    @contextmanager
    def lock_month(self, progress: Progress) -> Iterator[None]:
        """Keep other runs away from the month. Clear what an interrupted run left, both before and after."""
        locks = [FileLock(self.paths.lock)]
        if self.folder not in (self.paths.scratch, self.paths.workspace.checkpoints()) or self.owner:
            locks.append(FileLock(self.folder / f".{self.paths.stem}.lock"))  # other workspaces may share the folder
        with ExitStack() as stack:
            for lock in locks:
                try:
                    stack.enter_context(lock.acquire(timeout=0))
                except Timeout:
                    progress.say(f"Another run is building {self.paths.vintage}. Waiting for it.")
                    stack.enter_context(lock.acquire())
            self._clear_leftovers()
            stack.callback(self._clear_leftovers)
            yield

    def _clear_leftovers(self) -> None:
        shutil.rmtree(self.paths.scratch, ignore_errors=True)
        clear_temporary_files(self.paths.workspace.raw, self.paths.stem)
        clear_temporary_files(self.folder, self.paths.stem)
        swap.clear_leftovers(self.paths)

    def open(self, name: str) -> Checkpoint:
        """Read a checkpoint's metadata, or raise UnusableCheckpoint. The checksum is not verified."""
        if not self.path(name).exists():
            raise UnusableCheckpoint(MISSING)
        try:
            metadata = self._read_metadata(name)
        except (DataError, ValueError, KeyError, OSError, msgspec.MsgspecError, *POLARS_ERRORS) as error:
            raise UnusableCheckpoint(DAMAGED) from error
        if metadata.owner != self.owner:
            raise UnusableCheckpoint(FOREIGN)
        return Checkpoint(self.path(name), metadata)

    def _read_metadata(self, name: str) -> CheckpointMetadata:
        if self._metadata_path(name).exists():
            return documents.read(self._metadata_path(name), CheckpointMetadata, if_damaged="")
        own_inputs = [copy.sha256 for copy in raw_copies.list_copies(self.paths)]
        fields = migrations.checkpoint_metadata(self.path(name), self.owner, own_inputs)
        return msgspec.convert(fields, CheckpointMetadata)

    def is_foreign(self, name: str) -> bool:
        try:
            self.open(name)
        except UnusableCheckpoint as error:
            return error.reason == FOREIGN
        return False

    def require(self, names: Sequence[str], *, verify: bool = True) -> list[Checkpoint]:
        """Open these checkpoints, even if they are stale. Raise unless they are intact and hold the same rows."""
        found: list[Checkpoint] = []
        advice = f"Rebuild it with `{self.paths.run_command}`."
        for name in names:
            try:
                checkpoint = self.open(name)
                if verify and not checkpoint.is_intact():
                    raise UnusableCheckpoint(DAMAGED)
            except UnusableCheckpoint as error:
                kind = NotFoundError if error.reason == MISSING else DataError
                raise kind(f"Checkpoint {self.path(name)} cannot be used: {error.reason}. {advice}") from error
            if found and not checkpoint.fingerprint.has_same_rows(found[0].fingerprint):
                raise DataError(f"Checkpoint {name} is stale: it was made from a different input than {RAW}. {advice}")
            found.append(checkpoint)
        return found

    def record(self, name: str, checksum: str, fingerprint: Fingerprint, version: str, **details: Any) -> Checkpoint:
        """Write the metadata of the parquet file that has just been written to `path(name)`."""
        path = self.path(name)
        metadata = CheckpointMetadata(
            fingerprint=fingerprint,
            version=version,
            rows=row_count(path),
            checksum=checksum,
            owner=self.owner,
            **details,
        )
        documents.write(self._metadata_path(name), metadata)
        return Checkpoint(path, metadata)


def vintages_in(folder: Path, dataset: str) -> list[str]:
    """List the vintages that have any checkpoint in the folder."""
    vintages = set()
    for path in folder.glob(f"{dataset}_{ANY_MONTH}.parquet"):
        if found := re.match(rf"{dataset}_([0-9_]{{7}}(?:_nccs)?)_", path.name):
            vintages.add(parse_vintage(found[1]))
    return sorted(vintages)


def default_vintage(workspace: Workspace, folder: Path, dataset: str = BMF) -> str:
    """Choose among the vintages that have checkpoints: the default one, or a later one that is not built yet."""
    candidates = set()
    for vintage in vintages_in(folder, dataset):
        if not CheckpointStore(workspace.paths(vintage, dataset), folder).is_foreign(RAW):
            candidates.add(vintage)
    if not candidates:
        raise NotFoundError(f"This workspace has no checkpoints in {folder}. Make them with `bmfkit run`.")

    manifests = catalog.manifests(workspace, dataset)
    built = [manifest for manifest in manifests if manifest.vintage in candidates]
    if built:
        candidates -= {manifest.vintage for manifest in built}
        candidates.add(catalog.default(built).vintage)
    chosen = max(candidates)
    if manifests and (usual := catalog.default(manifests).vintage) > chosen:
        warn(f"{usual} has no checkpoints, so those of {chosen} are used instead. To recreate them, run `bmfkit run`.")
    return chosen


def checkpoint_name(text: str | int, names: Sequence[str]) -> str:
    """Return the full name for any of "03_classification", "classification", "03" or 3."""
    for name in names:
        number, _, stage = name.partition("_")
        if str(text).strip().lower() in (name, stage, number, number.lstrip("0")):
            return name
    raise unknown_value("stage", text, names)


def combine_checkpoints(checkpoints: Sequence[Checkpoint]) -> SplitTable:
    """Combine the raw columns with each stage's. Repetitive text is Enum here; `as_strings` converts it."""
    raw, *stages = checkpoints
    key = raw.columns[0]  # each stage repeats the EIN, so that its file can be read alone
    carried: dict[str, str] = {}
    order = list(raw.columns)
    for stage in stages:
        carried |= stage.metadata.carried
        order += [name for name in stage.columns if name != key]
    return SplitTable(raw.scan().with_columns(**carried), *(stage.scan().drop(key) for stage in stages), order=order)
