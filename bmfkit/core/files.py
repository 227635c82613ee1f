"""Whole-file writes and hashes."""

import hashlib
import json
import os
import shutil
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]
SECONDS_BETWEEN_FLUSHES = 0.2
PACKAGE = Path(__file__).parent.parent


def temporary_path(target: Path) -> Path:
    """A hidden name beside the target, which no other writer has."""
    target.parent.mkdir(parents=True, exist_ok=True)
    return target.with_name(f".{target.name.lstrip('.')}.{uuid.uuid4().hex[:8]}.tmp")


def clear_temporary_files(folder: Path, start: str) -> None:
    """Delete what interrupted writers left of the files whose names start so. The caller keeps other writers away."""
    for draft in folder.glob(f".{start}*.tmp"):
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        else:
            draft.unlink(missing_ok=True)


@contextmanager
def atomic(target: Path, *, durable: bool = True) -> Iterator[Path]:
    """Give a path to write to, which becomes `target` in one step if the block ends well.

    A file that has a checksum and can be made again need not be `durable`, which spares the wait for the disk.
    """
    draft = temporary_path(target)
    try:
        yield draft
        if durable:
            flush(draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Without this, a power cut can leave a renamed file empty."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def flushing(paths: Iterable[Path]) -> Iterator[None]:
    """Keep the disk busy while these files are written, so that little is left for the final `flush` to wait for."""
    paths, is_done = list(paths), threading.Event()
    failures: list[OSError] = []

    def keep_up() -> None:
        try:
            while not is_done.wait(SECONDS_BETWEEN_FLUSHES):
                for path in paths:
                    flush(path)
        except OSError as error:  # the system tells of a failed write only once
            failures.append(error)

    thread = threading.Thread(target=keep_up, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()
    if failures:
        raise failures[0]


def write_text(target: Path, text: str) -> None:
    with atomic(target) as draft:
        draft.write_text(text, encoding="utf-8")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _GuardedWriter:
    def __init__(self, file: BinaryIO, observe: Callable[[bytes], object] | None) -> None:
        self._file, self._observe = file, observe
        self.failure: OSError | None = None

    def write(self, chunk: bytes) -> int:
        if self._observe:
            self._observe(chunk)
        try:
            written = self._file.write(chunk)
            self._file.flush()
        except OSError as error:
            self.failure = error
            raise
        return written

    def flush(self) -> None:
        """Each write has been flushed."""


@contextmanager
def guarded_writer(file: BinaryIO, observe: Callable[[bytes], object] | None = None) -> Iterator[Any]:
    """A file for polars to write to. `observe` sees each chunk, so a hash need not read gigabytes back.

    polars reports a full disk or a closed pipe as an error of its own. This raises the OSError behind it.
    """
    wrapped = _GuardedWriter(file, observe)
    try:
        yield wrapped
    except Exception:
        if wrapped.failure:
            raise wrapped.failure from None
        raise


def digest(value: Any, length: int = 16) -> str:
    """A stable hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:length]
