"""Whatever the container and the encoding, a file comes out of here as blocks of UTF-8 lines."""

import codecs
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal

import polars as pl
from stream_unzip import UnzipError, stream_unzip

from bmfkit.core.errors import DataError, UsageError
from bmfkit.core.files import PathLike

# A file in a zip that Python's own zipfile cannot unpack. Some of the IRS's are reported to be packed so.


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


def open_deflate64(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    return io.BufferedReader(_Chunks(_deflate64_chunks(archive, entry)))


def _deflate64_chunks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    assert archive.fp, "it is open"
    archive.fp.seek(entry.header_offset)
    try:
        _, _, chunks = next(stream_unzip(iter(partial(archive.fp.read, 1 << 16), b"")))
        yield from chunks
    except (UnzipError, ValueError) as error:
        raise zipfile.BadZipFile(type(error).__name__) from error


MIB = 1 << 20
MAX_LINE_BYTES = 4 * MIB
MAX_UNPACKED_BYTES = 8192 * MIB
MAX_EXPANSION = 100  # real files unpack to about four times their size
ALWAYS_ALLOWED_BYTES = 256 * MIB
CHUNK_BYTES = MIB
BLOCK_BYTES = 16 * MIB
DEFLATE_64 = 9  # the zip method that Windows uses for large files
PEEK_BYTES = MIB // 4  # enough to find the header
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".gz")
DATA_SUFFIXES = (*TEXT_SUFFIXES, ".zip", ".xlsx", ".parquet")

#: In text that is taken for Windows-1252, these bytes are UTF-8's accented letters and punctuation.
UTF_8_SIGN = re.compile(rb"[\xc2\xc3\xc5][\x80-\xbf]|[\xe1-\xef][\x80-\xbf]{2}")

Kind = Literal["text", "gzip", "zip", "xlsx", "parquet"]


@dataclass(frozen=True)
class Member:
    """One table: a file, a file inside a zip, or a sheet of a workbook."""

    path: Path
    kind: Kind
    inner: str | None = None
    obstacle: str | None = None  # why it is not read unless it is asked for

    @property
    def name(self) -> str:
        return f"{self.path.name}/{self.inner}" if self.inner else self.path.name


def is_data_name(name: str) -> bool:
    """Whether a file in a folder or zip should be read. Notes, hidden files and Excel's lock files are not."""
    lower = PurePosixPath(name).name.lower()
    return lower.endswith(DATA_SUFFIXES) and not lower.startswith((".", "~$", "readme", "license", "notes"))


def data_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.is_file() and is_data_name(file.name))


def list_files(source: PathLike | Sequence[PathLike]) -> list[Path]:
    """The files, and for a folder its data files in name order."""
    paths = [Path(source)] if isinstance(source, str) or not isinstance(source, Sequence) else list(map(Path, source))
    files = []
    for path in map(Path.expanduser, paths):
        if not path.exists():
            raise UsageError(f"No such file or folder: {path}")
        if not (found := data_files(path) if path.is_dir() else [path]):
            raise UsageError(f"{path} holds no data file ({', '.join(DATA_SUFFIXES)}). Subfolders are not searched.")
        files += found
    if not files:
        raise UsageError("No source was given. Name a file or a folder.")
    return files


def members(path: Path) -> list[Member]:
    """The tables in a file, known by its first bytes, since names lie."""
    if not path.is_file():
        raise UsageError(f"No such file: {path}")
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"\xd0\xcf\x11\xe0":
        raise DataError(f"{path.name} is an old or password-protected Excel file. Save it as .xlsx or CSV.")
    if magic != b"PK\x03\x04":
        return [Member(path, "gzip" if magic[:2] == b"\x1f\x8b" else "parquet" if magic == b"PAR1" else "text")]
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
    except zipfile.BadZipFile as error:
        raise DataError(f"{path.name} is a damaged or cut zip. Get the file again.") from error
    _check_size(path, sum(entry.file_size for entry in entries))
    names = sorted(entry.filename for entry in entries)
    if "xl/workbook.xml" in names:
        return [Member(path, "xlsx", name, "hidden" if is_hidden else None) for name, is_hidden in _sheets(path)]
    found = [
        Member(path, "zip", name, None if name.lower().endswith(TEXT_SUFFIXES) else "it must be unpacked first")
        for name in names
        if is_data_name(name)
    ]
    if all(member.obstacle for member in found):
        raise DataError(f"{path.name} holds no CSV file. Unpack it, and give the file that is inside.")
    return found


def _sheets(path: Path) -> list[tuple[str, bool]]:
    from bmfkit.formats.excel_reader import opened

    with opened(path) as book:
        return book.sheets()


def text_blocks(member: Member, *, peek: bool = False) -> Iterator[bytes]:
    """Blocks of whole lines. Only the last can lack its line end. To `peek` at the header, they are small."""
    try:
        yield from _whole_lines(member, _limited(member.path, _chunks(member)), PEEK_BYTES if peek else BLOCK_BYTES)
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, pl.exceptions.PolarsError) as error:
        raise DataError(f"{member.name} is damaged or cut short ({error}). Get the file again.") from error


def _chunks(member: Member) -> Iterator[bytes]:
    if member.kind == "xlsx":
        from bmfkit.formats.excel_reader import sheet_as_csv

        yield from sheet_as_csv(member.path, str(member.inner))
    elif member.kind == "parquet":
        yield from _parquet_as_csv(member.path)
    elif member.inner:
        with zipfile.ZipFile(member.path) as archive:
            try:
                inner = _packed(archive, archive.getinfo(member.inner))
            except (RuntimeError, NotImplementedError) as error:
                raise DataError(f"{member.name} cannot be unpacked ({error}). Unpack it yourself.") from error
            with gzip.open(inner) if member.inner.lower().endswith(".gz") else inner as file:
                yield from _as_utf8(member, file)
    else:
        with gzip.open(member.path) if member.kind == "gzip" else member.path.open("rb") as file:
            yield from _as_utf8(member, file)


def _packed(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    if entry.compress_type != DEFLATE_64:
        return archive.open(entry)

    return open_deflate64(archive, entry)


def _as_utf8(member: Member, file: IO[bytes] | gzip.GzipFile) -> Iterator[bytes]:
    """chardet names the encoding. It names Windows-1252 for any bytes at all, so UTF-8 among them is refused."""
    decoder, encoding, lines = None, "", 0

    def refusal(before: bytes, problem: str) -> DataError:
        line = lines + _line_ends(before) + 1
        return DataError(f"{member.name}, line {line:,}, {problem}. Mend that line, or save the file as UTF-8 CSV.")

    try:
        for chunk in iter(partial(file.read, CHUNK_BYTES), b""):
            if not chunk[-1:].isascii():  # half of a character would pass for Windows-1252
                chunk += file.readline(1024)
            if decoder is None and not chunk.isascii():
                import chardet

                named = chardet.detect(chunk, max_bytes=CHUNK_BYTES, include_encodings=ENCODINGS)["encoding"]
                encoding = codecs.lookup(named or "utf-8").name
                decoder = codecs.getincrementaldecoder(encoding)()
            if encoding == "cp1252" and (sign := UTF_8_SIGN.search(chunk)):
                codecs.getincrementaldecoder("utf-8")().decode(chunk)  # raises at the stray byte, if that is in here
                raise refusal(chunk[: sign.start()], "is UTF-8, but an earlier line is not")
            yield (text := decoder.decode(chunk).encode() if decoder else chunk)
            lines += _line_ends(text)
        if decoder:
            yield decoder.decode(b"", final=True).encode()
    except UnicodeDecodeError as error:
        stray = f"has the byte {error.object[error.start]:#x}, which is not in the encoding of the rest"
        raise refusal(error.object[: error.start], stray) from error


def _line_ends(text: bytes) -> int:
    return text.count(b"\n") or text.count(b"\r")


def _parquet_as_csv(path: Path) -> Iterator[bytes]:
    table = pl.scan_parquet(path, glob=False).select(
        ~(pl.selectors.nested() | pl.selectors.binary() | pl.selectors.duration())
    )
    table = table.with_columns(pl.selectors.float().fill_nan(None))
    yield table.clear().collect().write_csv().encode()
    for batch in table.collect_batches(chunk_size=20_000):
        yield batch.write_csv(include_header=False, float_scientific=False).encode()


def _limited(path: Path, chunks: Iterable[bytes]) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        size += len(chunk)
        _check_size(path, size)
        yield chunk


def _check_size(path: Path, unpacked: int) -> None:
    packed = path.stat().st_size
    limit = min(MAX_UNPACKED_BYTES, max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * packed))
    if max(unpacked, packed) > limit:
        raise DataError(
            f"{path.name} unpacks to more than {limit // MIB:,} MiB, the limit for a file of its size. "
            "The whole nation is about 350 MiB. Check that it is the right file, or split it."
        )


def _whole_lines(member: Member, chunks: Iterable[bytes], block_bytes: int) -> Iterator[bytes]:
    pending: list[bytes] = []
    size = open_line = 0
    ends_with_cr = None
    for chunk in chunks:
        if b"\0" in chunk:  # The IRS has padded fields with these. A long run is a hole in a broken copy.
            if b"\0" * 128 in chunk:
                raise DataError(f"{member.name} holds a run of zero bytes: it is damaged, or not text. Get it again.")
            chunk = chunk.replace(b"\0", b"")
        if ends_with_cr is None and (first_end := re.search(rb"\r\n?|\n", chunk)):
            ends_with_cr = first_end[0] == b"\r"
        if ends_with_cr:
            chunk = re.sub(rb"\r+\n|\r", b"\n", chunk)
        end = chunk.rfind(b"\n") + 1
        if open_line + (chunk.find(b"\n") if end else len(chunk)) > MAX_LINE_BYTES:
            raise DataError(f"{member.name} has a line longer than {MAX_LINE_BYTES // MIB} MiB, the limit.")
        open_line = len(chunk) - end if end else open_line + len(chunk)
        size += len(chunk)
        if end and size >= block_bytes:
            yield b"".join([*pending, chunk[:end]])
            pending, size = [chunk[end:]], open_line
        else:
            pending.append(chunk)
    if last := b"".join(pending):
        yield last
