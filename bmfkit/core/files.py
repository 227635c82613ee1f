"""Writing files so that a crash never leaves a partial one, and hashing files, values and bmfkit's own source."""

import hashlib
import itertools
import json
import os
import shutil
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from bmfkit.core.errors import LockedFileError

PathLike: TypeAlias = str | os.PathLike[str]
SECONDS_BETWEEN_FLUSHES = 0.2
#: How long to wait for an antivirus program or OneDrive to let go of a file.
SECONDS_TO_WAIT_FOR_FILE = 5.0
PACKAGE = Path(__file__).parent.parent


def temporary_path(target: Path) -> Path:
    """Return a unique hidden path beside the target, and create the folder if it is missing."""
    target.parent.mkdir(parents=True, exist_ok=True)
    return target.with_name(f".{target.name.lstrip('.')}.{uuid.uuid4().hex[:8]}.tmp")


def clear_temporary_files(folder: Path, start: str) -> None:
    """Delete the temporary files that interrupted writes left, for targets whose names begin with `start`.

    The caller must hold a lock that keeps other writers out.
    """
    for path in folder.glob(f".{start}*.tmp"):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


@contextmanager
def atomic(target: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename it to `target` if the block succeeds.

    If another program has the target open, the finished file is kept under a new name, which the error gives.
    `durable=False` skips that, and the wait for the disk. Use it for a file that has a checksum and can be rebuilt.
    """
    temporary = temporary_path(target)
    try:
        yield temporary
        if durable:
            flush(temporary)
            _replace_or_keep_both(temporary, target)
        else:
            replace_file(temporary, target)
    finally:
        with suppress(OSError):  # a failed cleanup must not hide the error that caused it
            temporary.unlink()


def _replace_or_keep_both(finished: Path, target: Path) -> None:
    try:
        replace_file(finished, target)
    except PermissionError as error:
        numbered = (target.with_stem(f"{target.stem} ({number})") for number in itertools.count(2))
        kept = next(path for path in numbered if not path.exists())
        replace_file(finished, kept)
        raise LockedFileError(f"{error} The new file was saved as {kept}.") from error


def replace_file(source: Path, target: Path) -> Path:
    """Rename a file or a folder to `target`, and return `target`. A file replaces any file of that name."""
    _wait_until_allowed(lambda: source.replace(target), f"replace {target}")
    return target


def delete_file(path: Path) -> None:
    """Delete a file, if it exists."""
    _wait_until_allowed(lambda: path.unlink(missing_ok=True), f"delete {path}")


def _wait_until_allowed(action: Callable[[], object], description: str) -> None:
    """Retry an action that Windows refuses while another program has the file open."""
    from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_exponential

    retrying = Retrying(
        retry=retry_if_exception_type(PermissionError),
        wait=wait_exponential(multiplier=0.02, max=0.5),
        stop=stop_after_delay(SECONDS_TO_WAIT_FOR_FILE),
        reraise=True,
    )
    try:
        retrying(action)
    except PermissionError as error:
        raise LockedFileError(
            f"Cannot {description}: it is open in another program, such as Excel, or it is read-only."
        ) from error


def flush(path: Path) -> None:
    """Force a file onto the disk. Otherwise a power failure can leave a renamed file empty."""

    def sync() -> None:
        with path.open("rb+") as file:
            os.fsync(file.fileno())

    _wait_until_allowed(sync, f"write {path}")


@contextmanager
def flushing(paths: Iterable[Path]) -> Iterator[None]:
    """Flush these files in the background while the block writes them, so that the final `flush` is quick."""
    paths = list(paths)
    is_done = threading.Event()
    failures: list[OSError] = []

    def flush_until_done() -> None:
        try:
            while not is_done.wait(SECONDS_BETWEEN_FLUSHES):
                for path in paths:
                    flush(path)
        except OSError as error:  # The system reports a failed write only once, so the error must not be lost.
            failures.append(error)

    thread = threading.Thread(target=flush_until_done, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()
    if failures:
        raise failures[0]


def write_text(target: Path, text: str) -> None:
    """Write a UTF-8 text file atomically, with the same bytes on every system."""
    with atomic(target) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def text_sha256(path: Path) -> str:
    """Hash a small text file as if its lines ended with LF, because git on Windows converts them to CRLF."""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


class _GuardedWriter:
    def __init__(self, file: BinaryIO, observe: Callable[[bytes], object] | None) -> None:
        self._file = file
        self._observe = observe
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
        """Do nothing, because `write` has already flushed."""


@contextmanager
def guarded_writer(file: BinaryIO, observe: Callable[[bytes], object] | None = None) -> Iterator[Any]:
    """Wrap a file for polars to write to, so that a full disk or a closed pipe raises OSError and not a polars error.

    `observe` is called with each chunk, so that the caller can hash a large file without reading it back.
    """
    wrapped = _GuardedWriter(file, observe)
    try:
        yield wrapped
    except Exception:
        if wrapped.failure:
            raise wrapped.failure from None
        raise


def digest(value: Any, length: int = 16) -> str:
    """Return a hash of any value that JSON can hold. The hash is the same in every process."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:length]


# Hashes of bmfkit's own source key everything that is cached: checkpoints, indexes and report pages. The files are read
# once, at import, because a notebook keeps running old code after the files on disk have changed.

#: A bundled stage owns transforms/NAME.py or transforms/NAME/. No stage imports another, and `make lint` checks that.
STAGE_NAMES = ("identity", "classification", "activity", "temporal", "financial", "filing")


def _read_sources() -> dict[str, str]:
    """Hash each source file. The files are read as text, so that git's conversion of line endings changes no hash."""
    paths = [*PACKAGE.rglob("[!.]*.py"), *PACKAGE.rglob("[!.]*.html")]
    return {path.relative_to(PACKAGE).as_posix(): digest(path.read_text(encoding="utf-8")) for path in paths}


def _owning_stage(file: str) -> str | None:
    for name in STAGE_NAMES:
        if file == f"transforms/{name}.py" or file.startswith(f"transforms/{name}/"):
            return name
    return None


def _hash_of_files_owned_by(stage: str | None) -> str:
    return digest({file: content for file, content in _SOURCES.items() if _owning_stage(file) == stage})


def stage_hash(name: str) -> str:
    """Hash a bundled stage's own files, plus the shared code."""
    return digest([_hash_of_files_owned_by(name), SHARED_HASH])


_SOURCES = _read_sources()
#: The hash of the whole package.
PACKAGE_HASH = digest(_SOURCES)
#: The hash of every file that no stage owns.
SHARED_HASH = _hash_of_files_owned_by(None)
