"""Listing the tables in a file, and streaming each table as blocks of UTF-8 lines.

The file can be text, gzip, zip, parquet or a workbook. Sheets and parquet files are converted to CSV text, so that one
reader serves every format.
"""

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

from bmfkit.core.errors import DataError, UsageError
from bmfkit.core.files import PathLike
from bmfkit.formats.excel_reader import OLD_EXCEL_MAGIC, open_workbook, sheet_as_csv, workbook_format
from bmfkit.formats.excel_writer import ABOUT_SHEET

MIB = 1 << 20
CHUNK_BYTES = MIB  # read and decoded at a time
BLOCK_BYTES = 16 * MIB  # given to the CSV reader at a time
PEEK_BYTES = MIB // 4  # enough to find the header

# These limits stop a damaged file or a zip bomb from using up memory or time.
MAX_LINE_BYTES = 4 * MIB
MAX_UNPACKED_BYTES = 8192 * MIB
MAX_EXPANSION = 100  # real files unpack to about four times their size
ALWAYS_ALLOWED_BYTES = 256 * MIB  # MAX_EXPANSION does not apply below this size

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".gz")
DATA_SUFFIXES = (*TEXT_SUFFIXES, ".zip", ".xlsx", ".parquet")
IGNORED_PREFIXES = (".", "~$", "readme", "license", "notes")  # "~$" starts the name of an Excel lock file

# The first bytes of each format. An xlsx file is a zip.
GZIP_MAGIC = b"\x1f\x8b"
ZIP_MAGIC = b"PK\x03\x04"
PARQUET_MAGIC = b"PAR1"
#: Stata 13 and later start with a tag. Earlier versions start with their number, the byte order, 1 and 0.
STATA_MAGIC = re.compile(rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\x00")
DEFLATE_64 = 9  # the zip compression method that Windows uses for large files

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
#: What Excel's "CSV (Macintosh)" and "CSV (MS-DOS)" write.
OLDER_ENCODINGS = ["mac-roman", "cp437", "cp850"]
#: Signs that text is not Windows-1252. With few accents to go on, chardet would otherwise misread some that is.
UNLIKE_WINDOWS = re.compile(
    rb"[\x81\x8d\x8f\x90\x9d]"  # no character
    rb"|[A-Za-z][\x82-\x84\x86-\x8c\x8e\x98\x9f\xa1-\xa5]"  # a rare sign after a letter
    rb"|[a-z][\xd0-\xd5]"  # an accented capital inside a word
    rb"|\r[^\r\n]"  # a Macintosh line ending
)
#: UTF-8's accented letters and punctuation. These byte sequences are very unlikely in real Windows-1252 text.
UTF_8_SEQUENCE = re.compile(rb"[\xc2\xc3\xc5][\x80-\xbf]|[\xe1-\xef][\x80-\xbf]{2}")


@dataclass(frozen=True)
class TableLocation:
    """Where one table is: a whole file, a file inside a zip, or a sheet of a workbook."""

    path: Path
    kind: Literal["text", "gzip", "zip", "xlsx", "parquet"]  # "xlsx" stands for a workbook in any format
    inner: str | None = None  # the name of the sheet, or of the file inside the zip
    skip_reason: str | None = None  # if set, the table is read only when the user asks for it by name

    @property
    def name(self) -> str:
        return f"{self.path.name}/{self.inner}" if self.inner else self.path.name

    @property
    def is_editable(self) -> bool:
        """Whether the table is in a workbook that can be copied with its formulas and formatting."""
        return self.kind == "xlsx" and workbook_format(self.path) == "xlsx"


def is_data_name(name: str) -> bool:
    """Return whether a file in a folder or zip should be read. Notes, hidden files and lock files should not."""
    lowercase = PurePosixPath(name).name.lower()
    return lowercase.endswith(DATA_SUFFIXES) and not lowercase.startswith(IGNORED_PREFIXES)


def data_files(folder: Path) -> list[Path]:
    """Return the data files directly inside a folder, in name order."""
    return sorted(file for file in folder.iterdir() if file.is_file() and is_data_name(file.name))


def list_files(source: PathLike | Sequence[PathLike]) -> list[Path]:
    """Return the given files, with each folder replaced by its data files."""
    if isinstance(source, str) or not isinstance(source, Sequence):
        source = [source]
    files = []
    for given in source:
        path = Path(given).expanduser()
        if not path.exists():
            raise UsageError(f"No such file or folder: {path}")
        found = data_files(path) if path.is_dir() else [path]
        if not found:
            raise UsageError(f"{path} holds no data file ({', '.join(DATA_SUFFIXES)}). Subfolders are not searched.")
        files += found
    if not files:
        raise UsageError("No source was given. Name a file or a folder.")
    return files


def list_tables(path: Path) -> list[TableLocation]:
    """Return the tables in a file. The format is detected from the first bytes, because the suffix can be wrong."""
    if not path.is_file():
        raise UsageError(f"No such file: {path}")
    with path.open("rb") as file:
        start = file.read(16)
    if STATA_MAGIC.match(start):
        raise DataError(f"{path.name} is a Stata file, which bmfkit cannot read. Export it as CSV, xlsx or parquet.")
    magic = start[:4]
    if magic == OLD_EXCEL_MAGIC:
        return _sheets_in_workbook(path)
    if magic == ZIP_MAGIC:
        return _tables_in_zip(path)
    if magic == PARQUET_MAGIC:
        return [TableLocation(path, "parquet")]
    if magic.startswith(GZIP_MAGIC):
        return [TableLocation(path, "gzip")]
    return [TableLocation(path, "text")]


def _sheets_in_workbook(path: Path) -> list[TableLocation]:
    with open_workbook(path) as workbook:
        sheets = workbook.sheets()
    if not sheets:
        raise DataError(f"{path.name} has no worksheets. Check that it is the right file.")
    data_sheets = [(name, is_hidden) for name, is_hidden in sheets if name != ABOUT_SHEET] or sheets
    return [TableLocation(path, "xlsx", name, "hidden" if is_hidden else None) for name, is_hidden in data_sheets]


def _tables_in_zip(path: Path) -> list[TableLocation]:
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
    except zipfile.BadZipFile as error:
        raise DataError(f"{path.name} is a damaged or truncated zip file. Get the file again.") from error
    _check_unpacked_size(path, sum(entry.file_size for entry in entries))

    if workbook_format(path):
        return _sheets_in_workbook(path)

    names = sorted(entry.filename for entry in entries)
    tables = []
    for name in filter(is_data_name, names):
        skip_reason = None if name.lower().endswith(TEXT_SUFFIXES) else "it must be unpacked first"
        tables.append(TableLocation(path, "zip", name, skip_reason))
    if all(table.skip_reason for table in tables):
        raise DataError(f"{path.name} holds no CSV file. Unpack it, and give the file that is inside.")
    return tables


def text_blocks(table: TableLocation, *, peek: bool = False) -> Iterator[bytes]:
    """Yield a table as UTF-8 blocks of whole lines. Only the last block can lack a final line ending.

    With `peek`, the blocks are small, for a caller that needs only the header.
    """
    chunks = _size_checked(table.path, _utf8_chunks(table))
    try:
        yield from _group_into_blocks(table.name, _cleaned(table.name, chunks), PEEK_BYTES if peek else BLOCK_BYTES)
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, pl.exceptions.PolarsError) as error:
        raise DataError(f"{table.name} is damaged or cut short ({error}). Get the file again.") from error


def _utf8_chunks(table: TableLocation) -> Iterator[bytes]:
    """Yield a table as UTF-8 text, in chunks that can end in the middle of a line."""
    if table.kind == "xlsx":
        yield from sheet_as_csv(table.path, str(table.inner))
    elif table.kind == "parquet":
        yield from _parquet_as_csv(table.path)
    elif table.kind == "zip":
        with zipfile.ZipFile(table.path) as archive:
            entry = _open_zip_entry(archive, table)
            is_gzipped = str(table.inner).lower().endswith(".gz")
            with gzip.open(entry) if is_gzipped else entry as file:
                yield from _decode(table.name, file)
    else:
        with gzip.open(table.path) if table.kind == "gzip" else table.path.open("rb") as file:
            yield from _decode(table.name, file)


def _parquet_as_csv(path: Path) -> Iterator[bytes]:
    unsupported_in_csv = pl.selectors.nested() | pl.selectors.binary() | pl.selectors.duration()
    table = pl.scan_parquet(path, glob=False).select(~unsupported_in_csv)
    table = table.with_columns(pl.selectors.float().fill_nan(None))
    yield table.clear().collect().write_csv().encode()
    for batch in table.collect_batches(chunk_size=20_000):
        yield batch.write_csv(include_header=False, float_scientific=False).encode()


def _open_zip_entry(archive: zipfile.ZipFile, table: TableLocation) -> IO[bytes]:
    entry = archive.getinfo(str(table.inner))
    if entry.compress_type == DEFLATE_64:
        return io.BufferedReader(_ChunkStream(_deflate64_chunks(archive, entry)))
    try:
        return archive.open(entry)
    except (RuntimeError, NotImplementedError) as error:  # a password, or an unknown compression method
        raise DataError(f"{table.name} cannot be unpacked ({error}). Unpack it yourself.") from error


def _deflate64_chunks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    """Unpack a Deflate64 entry, which zipfile cannot do. Some IRS zips are reported to use this method."""
    from stream_unzip import UnzipError, stream_unzip

    assert archive.fp, "the archive is open"
    archive.fp.seek(entry.header_offset)
    packed = iter(partial(archive.fp.read, 1 << 16), b"")
    try:
        _name, _size, chunks = next(stream_unzip(packed))
        yield from chunks
    except (UnzipError, ValueError) as error:
        raise zipfile.BadZipFile(type(error).__name__) from error


class _ChunkStream(io.RawIOBase):
    """A readable file over an iterator of bytes."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)  # an empty chunk would look like the end of the file
        self._unread = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._unread or next(self._chunks, b"")
        size = min(len(buffer), len(chunk))
        buffer[:size] = chunk[:size]
        self._unread = chunk[size:]
        return size


def _decode(name: str, file: IO[bytes] | gzip.GzipFile) -> Iterator[bytes]:
    """Yield a text file as UTF-8. The encoding is detected from the first chunk that is not pure ASCII.

    Almost any bytes are valid Windows-1252, so a UTF-8 file with one stray byte is detected as Windows-1252. Decoding
    it that way would garble every accented letter, so the file is refused, with the number of the line at fault.
    """
    decoder = None
    encoding = ""
    lines_done = 0

    def encoding_error(bytes_before: bytes, problem: str) -> DataError:
        line = lines_done + _count_lines(bytes_before) + 1
        return DataError(f"{name}, line {line:,}, {problem}. Fix that line, or save the file as UTF-8 CSV.")

    try:
        for chunk in iter(partial(file.read, CHUNK_BYTES), b""):
            if not chunk[-1:].isascii():  # half of a UTF-8 character would be mistaken for Windows-1252
                chunk += file.readline(1024)
            if decoder is None and not chunk.isascii():
                encoding = _detect_encoding(chunk)
                decoder = codecs.getincrementaldecoder(encoding)()
            if decoder and not encoding.startswith("utf") and (utf8 := UTF_8_SEQUENCE.search(chunk)):
                codecs.getincrementaldecoder("utf-8")().decode(chunk)  # raises if the stray byte is in this chunk
                raise encoding_error(chunk[: utf8.start()], "is UTF-8, but an earlier line is not")
            text = decoder.decode(chunk).encode() if decoder else chunk
            yield text
            lines_done += _count_lines(text)
        if decoder:
            yield decoder.decode(b"", final=True).encode()
    except UnicodeDecodeError as error:
        problem = (
            f"has the byte {error.object[error.start]:#x}, which is not valid in the encoding of the rest of the file"
        )
        raise encoding_error(error.object[: error.start], problem) from error


def _detect_encoding(chunk: bytes) -> str:
    import chardet

    candidates = ENCODINGS
    is_unicode = chunk.startswith(codecs.BOM_UTF8) or b"\0" in chunk
    if not is_unicode and UNLIKE_WINDOWS.search(chunk):
        candidates = ENCODINGS + OLDER_ENCODINGS
        accented = [cell for cell in re.split(rb"[\r\n,;\t|]", chunk) if not cell.isascii()]
        chunk = b" ".join([b"", *accented, b""])  # the other cells would drown out the few that can decide
    detected = chardet.detect(chunk, max_bytes=CHUNK_BYTES, include_encodings=candidates)["encoding"]
    return codecs.lookup(detected or "utf-8").name


def _count_lines(text: bytes) -> int:
    return text.count(b"\n") or text.count(b"\r")


def _size_checked(path: Path, chunks: Iterable[bytes]) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        size += len(chunk)
        _check_unpacked_size(path, size)
        yield chunk


def _check_unpacked_size(path: Path, unpacked: int) -> None:
    packed = path.stat().st_size
    limit = min(MAX_UNPACKED_BYTES, max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * packed))
    if max(unpacked, packed) > limit:
        raise DataError(
            f"{path.name} unpacks to more than {limit // MIB:,} MiB, the limit for a file of its size. "
            "The whole nation is about 350 MiB. Check that it is the right file, or split it."
        )


def _cleaned(name: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Remove zero bytes, and convert line endings to LF if the first line ends with a bare CR."""
    uses_cr = None
    for chunk in chunks:
        if b"\0" in chunk:
            # The IRS has padded fields with zero bytes, but a long run of them is a hole in a broken copy.
            if b"\0" * 128 in chunk:
                raise DataError(
                    f"{name} contains a long run of zero bytes, so it is damaged or is not a text file. "
                    "Get the file again."
                )
            chunk = chunk.replace(b"\0", b"")
        if uses_cr is None and (first_ending := re.search(rb"\r\n?|\n", chunk)):
            uses_cr = first_ending[0] == b"\r"
        if uses_cr:
            chunk = re.sub(rb"\r+\n|\r", b"\n", chunk)
        yield chunk


def _group_into_blocks(name: str, chunks: Iterable[bytes], block_bytes: int) -> Iterator[bytes]:
    """Join chunks into blocks of about `block_bytes` that end at the end of a line."""
    pending: list[bytes] = []
    pending_bytes = 0
    open_line_bytes = 0  # the length so far of the line that has not ended yet
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1  # 0 if no line ends in this chunk
        open_line_bytes += chunk.find(b"\n") if end else len(chunk)
        if open_line_bytes > MAX_LINE_BYTES:
            raise DataError(f"{name} has a line longer than {MAX_LINE_BYTES // MIB} MiB, the limit.")
        if end:
            open_line_bytes = len(chunk) - end
        pending_bytes += len(chunk)
        if end and pending_bytes >= block_bytes:
            yield b"".join([*pending, chunk[:end]])
            pending = [chunk[end:]]
            pending_bytes = open_line_bytes
        else:
            pending.append(chunk)
    if last := b"".join(pending):
        yield last
