"""The record of a built vintage. A vintage exists when its manifest does."""

from dataclasses import dataclass, field
from pathlib import Path

from bmfkit.core.files import sha256
from bmfkit.core.vintage import is_future
from bmfkit.formats.tables import ReadOptions
from bmfkit.transforms.columns import ColumnEntry
from bmfkit.workspace import documents, migrations
from bmfkit.workspace.paths import BMF, MANIFEST, VintagePaths, Workspace
from bmfkit.workspace.scope import Scope

# What decided a vintage's values. Unlike a checkpoint's key, it does not change with a comment or a moved file.


@dataclass(frozen=True)
class Rules:
    #: The rule version of the reader and of each stage. For a user's own stage, a hash of its code less comments.
    versions: dict[str, str]
    #: A digest of each lookup table that a stage read. None if they were not recorded.
    lookups: dict[str, str] | None

    def changes_to(self, other: "Rules") -> list[str]:
        """Why values under the other rules may differ from those under these; nothing if they will not."""
        # Each layout has its own reader, so only the same one can differ.
        ours, theirs = ({name for name in rules.versions if not name.endswith(" reader")} for rules in (self, other))
        changes = [f"the stage {name} is new" for name in sorted(theirs - ours)]
        changes += [f"the stage {name} is gone" for name in sorted(ours - theirs)]
        changes += [f"the rules of {name} changed" for name in _differing(self.versions, other.versions)]
        if self.lookups is None or other.lookups is None:
            return changes if self.lookups == other.lookups else [*changes, "its lookups were not recorded"]
        return changes + [f"the lookup table {name} changed" for name in _differing(self.lookups, other.lookups)]


def _differing(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return [name for name, value in old.items() if new.get(name, value) != value]


@dataclass(frozen=True)
class StoredFile:
    path: str  # from the root
    sha256: str
    bytes: int
    rows: int | None = None
    rebuildable: bool = False

    def is_intact(self, root: Path, recorded_in: Path | None = None) -> bool:
        """Compare the file with this record. One that is no newer than `recorded_in` is taken on its size alone."""
        file = root / self.path
        if not file.is_file() or file.stat().st_size != self.bytes:
            return False
        if recorded_in and recorded_in.exists() and file.stat().st_mtime_ns <= recorded_in.stat().st_mtime_ns:
            return True
        return sha256(file) == self.sha256


@dataclass(frozen=True)
class Origin:
    kind: str
    urls: list[str]  # a local path says something about its owner, and a manifest may be published
    sha256: str
    files: list[StoredFile]
    hints: ReadOptions = field(default_factory=ReadOptions)


@dataclass(frozen=True, kw_only=True)
class Manifest:
    bmfkit_version: str
    dataset: str = BMF
    vintage: str
    release: str  # the IRS release that it holds, which for NCCS's mirror is the month before its name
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
    verdict: str
    #: What the user has allowed this input: gates to pass, and tolerances.
    accepted: list[str]
    tolerances: dict[str, float] | None = None  # format 1 has them only in its report
    compared_with: str | None = None  # a hash of the earlier vintages that it was judged against
    outputs: dict[str, StoredFile]
    columns: list[ColumnEntry] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        return cls.decode(path.read_bytes(), str(path))

    @classmethod
    def decode(cls, content: bytes, name: str) -> "Manifest":
        advice = "Delete it and run that month again."
        return documents.decode(content, name, cls, if_damaged=advice, from_format_1=migrations.manifest)

    @property
    def order(self) -> tuple[str, str]:
        return self.release, self.vintage

    @property
    def caption(self) -> str:
        """For under a table."""
        scope = f"a made-up sample of {self.scope}" if self.source.kind == "sample" else self.scope
        name = "vintage" if self.dataset == BMF else self.dataset
        return f"{name} {self.vintage}, the IRS's release of {self.release_date}, covering {scope}"

    @property
    def is_trusted(self) -> bool:
        return self.verdict == "passed" and not is_future(self.vintage)

    def paths(self, workspace: Workspace) -> VintagePaths:
        return workspace.paths(self.vintage, self.dataset)

    def has_intact(self, workspace: Workspace, name: str) -> bool:
        recorded_in = self.paths(workspace).output(MANIFEST)
        return name in self.outputs and self.outputs[name].is_intact(workspace.root, recorded_in)
