"""Checking that a download is complete and not too large.

Only the end of a gzip or zip file shows whether the file is complete, and a check of the header never reads that far.
"""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

from bmfkit.core.errors import DataError
from bmfkit.formats.archive import CHUNK_BYTES, MAX_UNPACKED_BYTES, list_tables


class TooLargeError(DataError):
    """A download is over the size limit. Unlike other bad content, this is not retried."""


def check_size(name: str, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise TooLargeError(f"{name} is larger than the limit of {MAX_UNPACKED_BYTES >> 30} GiB.")


def check_complete(path: Path) -> None:
    """Raise DataError for a truncated gzip or zip file."""
    tables = list_tables(path)  # for a zip, this reads the directory at the end of the file
    if tables[0].kind == "gzip":
        for _ in _gunzip_chunks(path):
            pass


def gunzip(path: Path) -> None:
    """Replace a gzip file with its content. Raise DataError if the file is truncated."""
    packed = path.replace(path.with_name(f".{path.name}.packed"))
    try:
        with path.open("wb") as file:
            file.writelines(_gunzip_chunks(packed))
    finally:
        packed.unlink()


def _gunzip_chunks(path: Path) -> Iterator[bytes]:
    try:
        with gzip.open(path) as file:
            while chunk := file.read(CHUNK_BYTES):
                check_size("The unpacked download", file.tell())
                yield chunk
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"The gzip stream is damaged or cut short ({error}).") from error
