"""The untouched copies in data/raw. The IRS keeps no archive, so nothing here is ever overwritten or deleted.

A vintage's first copy is in its folder, and later ones in copy-2, copy-3 and so on inside it. A receipt beside the
folder says where each came from.
"""

import datetime as dt
import json
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from bmfkit.errors import DataError
from bmfkit.fetch.offers import Offer, combined_hash
from bmfkit.files import flush, sha256, write_json
from bmfkit.progress import Progress
from bmfkit.store.manifest import FORMAT_VERSION, StoredFile
from bmfkit.store.workspace import Workspace
from bmfkit.tables.unpacking import is_data_name

NATIONAL_FILES = ["eo1", "eo2", "eo3", "eo4"]


@dataclass(frozen=True)
class Capture:
    """One copy of a vintage's source."""

    vintage: str
    kind: str
    locations: list[str]
    stamps: list[str | None]
    release_date: str | None
    captured_at: str
    files: list[StoredFile]

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Capture":
        return replace(cls(**fields), files=[StoredFile(**file) for file in fields["files"]])

    @property
    def sha256(self) -> str:
        return combined_hash([file.sha256 for file in self.files])

    @property
    def is_national(self) -> bool:
        return self.kind == "nccs" or is_the_nation(Path(file.path).name for file in self.files)

    def paths(self, workspace: Workspace) -> list[Path]:
        return [workspace.root / file.path for file in self.files]

    def is_intact(self, workspace: Workspace) -> bool:
        return all(file.is_intact(workspace.root, _receipt(workspace, self.vintage)) for file in self.files)

    def as_it_stands(self, workspace: Workspace) -> "Capture":
        """This capture with the hashes that its files have now, in case someone has edited them."""
        return replace(self, files=[_describe(workspace, path, sha256(path)) for path in self.paths(workspace)])


def is_the_nation(file_names: Iterable[str]) -> bool:
    return {name.lower().partition(".")[0] for name in file_names}.issuperset(NATIONAL_FILES)


def _receipt(workspace: Workspace, vintage: str) -> Path:
    return workspace.raw(vintage).with_suffix(".json")


def _describe(workspace: Workspace, path: Path, content_hash: str) -> StoredFile:
    return StoredFile(path.relative_to(workspace.root).as_posix(), content_hash, path.stat().st_size)


def captures(workspace: Workspace, vintage: str) -> list[Capture]:
    """The recorded copies, oldest first."""
    receipt = _receipt(workspace, vintage)
    if not receipt.exists():
        return []
    try:
        return [Capture.from_json(fields) for fields in json.loads(receipt.read_text(encoding="utf-8"))["captures"]]
    except (ValueError, KeyError, TypeError) as error:
        raise DataError(f"{receipt} is damaged ({error}). Delete it; the raw files beside it are kept.") from error


def unrecorded_files(workspace: Workspace, vintage: str) -> list[Path]:
    """Files put into the vintage's raw folder by hand."""
    return sorted(path for path in workspace.raw(vintage).glob("*") if path.is_file() and is_data_name(path.name))


def already_held(workspace: Workspace, offer: Offer) -> Capture | None:
    """The intact copy of exactly what is on offer, if there is one."""
    for capture in reversed(captures(workspace, offer.vintage)):
        is_same = (capture.locations, capture.stamps) == (offer.locations, offer.stamps)
        if is_same and all(offer.stamps) and capture.is_intact(workspace):
            return capture
    return None


def store(workspace: Workspace, offer: Offer, progress: Progress) -> Capture:
    """Fetch the files side by side, and keep them only if all arrive whole. The caller holds the vintage's lock."""
    home = workspace.raw(offer.vintage)
    incoming = home.with_name(f".{home.name}.incoming")
    shutil.rmtree(incoming, ignore_errors=True)
    incoming.mkdir(parents=True)
    given = [file.name for file in offer.files]
    names = [name if name not in given[:index] else f"{index + 1}_{name}" for index, name in enumerate(given)]

    def fetch(index: int) -> str:
        offer.files[index].fetch(incoming / names[index], progress)
        flush(incoming / names[index])
        return sha256(incoming / names[index])

    try:
        with ThreadPoolExecutor(4) as pool:
            hashes = dict(zip(names, pool.map(fetch, range(len(names))), strict=True))
        folder = _settle(incoming, home, hashes)
    finally:
        shutil.rmtree(incoming, ignore_errors=True)
    files = [_describe(workspace, folder / name, hashes[name]) for name in names]
    now = dt.datetime.now(dt.UTC).isoformat(timespec="seconds")
    capture = Capture(offer.vintage, offer.kind, offer.locations, offer.stamps, offer.release_date, now, files)
    recorded = [asdict(each) for each in (*captures(workspace, offer.vintage), capture)]
    write_json(_receipt(workspace, offer.vintage), {"format_version": FORMAT_VERSION, "captures": recorded})
    return capture


def _settle(incoming: Path, home: Path, hashes: dict[str, str]) -> Path:
    """Move the files to the first free folder, unless one already holds the same bytes."""
    for number in count(1):
        folder = home if number == 1 else home / f"copy-{number}"
        if not folder.exists() or not any(folder.iterdir()):
            return incoming.replace(folder)
        if all((folder / name).is_file() and sha256(folder / name) == expected for name, expected in hashes.items()):
            break
    return folder
