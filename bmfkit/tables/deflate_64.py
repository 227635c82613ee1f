"""A file in a zip that Python's own zipfile cannot unpack. Some of the IRS's are reported to be packed so."""

import io
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from stream_unzip import UnzipError, stream_unzip


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._held = filter(None, chunks), b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        held = self._held or next(self._chunks, b"")
        size = min(len(buffer), len(held))
        buffer[:size], self._held = held[:size], held[size:]
        return size


def opened(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    return io.BufferedReader(_Chunks(_chunks(archive, entry)))


def _chunks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    assert archive.fp, "it is open"
    archive.fp.seek(entry.header_offset)
    try:
        _, _, chunks = next(stream_unzip(iter(partial(archive.fp.read, 1 << 16), b"")))
        yield from chunks
    except (UnzipError, ValueError) as error:
        raise zipfile.BadZipFile(type(error).__name__) from error
