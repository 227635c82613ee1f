"""Whole-file writes and hashes."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]
PACKAGE = Path(__file__).parent


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Give a path to write to, which becomes `target` in one step if the block ends well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name.lstrip('.')}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield draft
        flush(draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Without this, a power cut can leave a renamed file empty."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def write_text(target: Path, text: str) -> None:
    with atomic(target) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(target: Path, value: Any) -> None:
    write_text(target, json.dumps(value, indent=1, default=str) + "\n")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class HashingWriter:
    """Hashes what is written to a file, which spares reading gigabytes back."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.hash = hashlib.sha256()

    def write(self, chunk: bytes) -> int:
        self.hash.update(chunk)
        return self._file.write(chunk)

    def flush(self) -> None:
        self._file.flush()


def digest(value: Any, length: int = 16) -> str:
    """A stable hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:length]


def code_digest(*patterns: str) -> str:
    """Hash the package's files that match. Call it at import, since a notebook runs old code over newer files."""
    paths = []
    for pattern in patterns:
        if not (found := sorted(PACKAGE.glob(pattern))):
            raise FileNotFoundError(f"No file of bmfkit matches {pattern}. Was it moved?")
        paths += found
    return digest([path.read_text(encoding="utf-8") for path in paths])
