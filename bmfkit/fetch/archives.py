"""Compressed downloads. Only its end shows whether one is whole, and a reader of the header never gets that far."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

from bmfkit.errors import DataError
from bmfkit.tables.unpacking import CHUNK_BYTES, MAX_UNPACKED_BYTES, members


class TooLarge(DataError):
    """Getting the file again would not help."""


def check_size(name: str, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise TooLarge(f"{name} is larger than the limit of {MAX_UNPACKED_BYTES >> 30} GiB.")


def check_complete(path: Path) -> None:
    """Raise DataError for a cut gzip or zip file."""
    if members(path)[0].kind == "gzip":  # members() reads a zip's directory, which is at its end
        for _ in _gunzipped(path):
            pass


def gunzip(path: Path) -> None:
    """Replace a gzip file with its content. Raise DataError if it is cut."""
    packed = path.replace(path.with_name(f".{path.name}.packed"))
    try:
        with path.open("wb") as file:
            file.writelines(_gunzipped(packed))
    finally:
        packed.unlink()


def _gunzipped(path: Path) -> Iterator[bytes]:
    try:
        with gzip.open(path) as file:
            while chunk := file.read(CHUNK_BYTES):
                check_size("The unpacked download", file.tell())
                yield chunk
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"The gzip stream is damaged or cut short ({error}).") from error
