"""The manifest: the record of a built vintage. A vintage exists when its manifest does."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bmfkit.core.files import sha256
from bmfkit.core.vintage import is_future
from bmfkit.formats.tables import ReadOptions
from bmfkit.transforms.columns import ColumnEntry
from bmfkit.workspace import documents, migrations
from bmfkit.workspace.paths import BMF, MANIFEST, VintagePaths, Workspace
from bmfkit.workspace.scope import Scope


@dataclass(frozen=True)
class Rules:
    """What decided a vintage's values. Unlike a checkpoint's key, this does not change with a comment in the code."""

    #: The rule version of the reader and of each stage. For a user's stage, a hash of its code without the comments.
    versions: dict[str, str]
    #: A digest of each lookup table that a stage read, or None if they were not recorded.
    lookups: dict[str, str] | None

    def changes_to(self, other: "Rules") -> list[str]:
        """List the reasons why the other rules may give different values. The list is empty if they cannot."""
        changes = [f"the stage {name} is new" for name in sorted(other._stages() - self._stages())]
        changes += [f"the stage {name} was removed" for name in sorted(self._stages() - other._stages())]
        changes += [f"the rules of {name} changed" for name in _changed_keys(self.versions, other.versions)]
        if self.lookups is not None and other.lookups is not None:
            changes += [f"the lookup table {name} changed" for name in _changed_keys(self.lookups, other.lookups)]
        elif self.lookups != other.lookups:
            changes.append("its lookups were not recorded")
        return changes

    def as_read(self) -> "Rules":
        """Return the rules that the table follows when a query reads it, which converts some older values."""
        return Rules(migrations.versions_after_upgrade(self.versions), self.lookups)

    def _stages(self) -> set[str]:
        """Readers are left out: a vintage uses only the reader of its own layout, so the others are not "new"."""
        return {name for name in self.versions if not name.endswith(" reader")}


def _changed_keys(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return [name for name in old if name in new and new[name] != old[name]]


@dataclass(frozen=True)
class StoredFile:
    path: str  # relative to the workspace's root
    sha256: str
    bytes: int
    rows: int | None = None
    rebuildable: bool = False  # True if `prune` may delete it

    def is_intact(self, root: Path, recorded_in: Path | None = None) -> bool:
        """Compare the file with this record. If the file is no newer than `recorded_in`, only its size is compared."""
        file = root / self.path
        if not file.is_file() or file.stat().st_size != self.bytes:
            return False
        if recorded_in and recorded_in.exists() and file.stat().st_mtime_ns <= recorded_in.stat().st_mtime_ns:
            return True
        return sha256(file) == self.sha256


@dataclass(frozen=True)
class Origin:
    """The raw files that a vintage was built from."""

    kind: str
    urls: list[str]  # local paths are left out, because they are private and a manifest may be published
    sha256: str
    files: list[StoredFile]
    hints: ReadOptions = field(default_factory=ReadOptions)  # how the files were read


@dataclass(frozen=True, kw_only=True)
class Manifest:
    bmfkit_version: str
    dataset: str = BMF
    vintage: str
    release: str  # the IRS release that the vintage contains; NCCS names each file one month later
    release_date: str
    built_at: str
    rows: int
    rows_by_area: dict[str, int]
    scope: Scope
    layout: str
    fields: list[str]  # the IRS columns that the source has
    source: Origin
    rules: Rules
    build: str  # a hash of the input and of all the code that made the outputs
    verdict: str  # "passed" or "failed"
    accepted: list[str]  # the gates that the user has accepted for this input
    tolerances: dict[str, float]  # the tolerances that the user has set for this input
    compared_with: str | None = None  # a hash of the earlier vintages that this one was judged against
    outputs: dict[str, StoredFile]
    columns: list[ColumnEntry] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path, workspace: Workspace) -> "Manifest":
        return cls.decode(path.read_bytes(), str(path), workspace.root)

    @classmethod
    def decode(cls, content: bytes, name: str, root: Path | None = None) -> "Manifest":
        upgrade = partial(migrations.upgrade_manifest, root=root)
        return documents.decode(
            content, name, cls, if_damaged="Delete the file, and run that month again.", upgrade=upgrade
        )

    @property
    def order(self) -> tuple[str, str]:
        """The key that sorts vintages from oldest to newest."""
        return self.release, self.vintage

    @property
    def caption(self) -> str:
        """A description of the vintage, to print under a table."""
        name = "vintage" if self.dataset == BMF else self.dataset
        return f"{name} {self.vintage}, the IRS's release of {self.release_date}, covering {self.coverage}"

    @property
    def coverage(self) -> str:
        return f"a made-up sample of {self.scope}" if self.source.kind == "sample" else str(self.scope)

    @property
    def is_trusted(self) -> bool:
        return self.verdict == "passed" and not is_future(self.vintage)

    def paths(self, workspace: Workspace) -> VintagePaths:
        return workspace.paths(self.vintage, self.dataset)

    def has_intact(self, workspace: Workspace, name: str) -> bool:
        """Say whether the vintage has this output, unchanged since it was written."""
        recorded_in = self.paths(workspace).output(MANIFEST)
        return name in self.outputs and self.outputs[name].is_intact(workspace.root, recorded_in)
