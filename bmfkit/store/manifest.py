"""The record of a built vintage. A vintage exists when its manifest does."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bmfkit.files import sha256
from bmfkit.scope import Scope
from bmfkit.store import documents, format_1
from bmfkit.store.rules import Rules
from bmfkit.store.workspace import Workspace

FORMAT_VERSION = documents.FORMAT_VERSION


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
        if recorded_in and file.stat().st_mtime_ns <= recorded_in.stat().st_mtime_ns:
            return True
        return sha256(file) == self.sha256


@dataclass(frozen=True)
class Manifest:
    format_version: int
    bmfkit_version: str
    vintage: str
    release: str  # the IRS release that it holds, which for NCCS's mirror is the month before its name
    release_date: str
    built_at: str
    rows: int
    rows_by_area: dict[str, int]
    scope: Scope
    layout: str
    fields: list[str]  # the IRS columns that the source has
    source: dict[str, Any]
    rules: Rules
    build: str  # a hash of everything that decides the outputs
    verdict: str
    accepted: list[str]
    outputs: dict[str, StoredFile]

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        advice = "Delete it and run that month again."
        return documents.read(path, cls, if_damaged=advice, from_format_1=format_1.manifest)

    def has_intact(self, workspace: Workspace, *names: str) -> bool:
        recorded_in = workspace.output(self.vintage, "manifest.json")
        return all(name in self.outputs and self.outputs[name].is_intact(workspace.root, recorded_in) for name in names)
