"""Reading and writing the workspace's JSON files: manifests, receipts and reports. Each records its format version."""

import datetime as dt
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from bmfkit.core.errors import DataError
from bmfkit.core.files import atomic

#: Raise this when an earlier release would misread what is stored. That release then refuses the files.
FORMAT_VERSION = 3

T = TypeVar("T")
Fields = dict[str, Any]


class _Versioned(msgspec.Struct):
    format_version: int


def read(path: Path, kind: type[T], *, if_damaged: str, upgrade: Callable[[Fields], Fields] | None = None) -> T:
    """Read the file as the dataclass `kind`, ignoring unknown keys.

    `if_damaged` is the advice to give on an error. `upgrade` converts the fields of an older format to today's.
    """
    return decode(path.read_bytes(), str(path), kind, if_damaged=if_damaged, upgrade=upgrade)


def decode(
    content: bytes, name: str, kind: type[T], *, if_damaged: str, upgrade: Callable[[Fields], Fields] | None = None
) -> T:
    """Like `read`, for bytes."""
    try:
        version = msgspec.json.decode(content, type=_Versioned).format_version
        if version > FORMAT_VERSION:
            raise DataError(f"{name} was written by a newer bmfkit (format {version}). Upgrade bmfkit.")
        if upgrade:
            return msgspec.convert(upgrade(msgspec.json.decode(content)), kind)
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, KeyError, TypeError) as error:
        raise DataError(f"{name} is damaged ({error}). {if_damaged}") from error


def now() -> str:
    return dt.datetime.now(dt.UTC).isoformat(timespec="seconds")


def fields_of(value: object) -> Fields:
    """Convert a dataclass or a dict to plain JSON values, and add the format version."""
    fields: Fields = msgspec.to_builtins(value, enc_hook=str)
    return {"format_version": FORMAT_VERSION} | fields


def encode(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(fields_of(value)), indent=1) + b"\n"


def write(path: Path, value: object) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(encode(value))
