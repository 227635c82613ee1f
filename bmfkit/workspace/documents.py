"""The JSON files of a workspace: manifests, receipts and reports. Each says which format it is in."""

import datetime as dt
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from bmfkit.core.errors import DataError
from bmfkit.core.files import atomic

FORMAT_VERSION = 2

T = TypeVar("T")
Fields = dict[str, Any]
Migration = Callable[[Fields], Fields]


class _Versioned(msgspec.Struct):
    format_version: int


def read(path: Path, kind: type[T], *, if_damaged: str) -> T:
    """The file as a `kind`, in today's format. Keys that this release does not know are ignored."""
    return decode(path.read_bytes(), str(path), kind, if_damaged=if_damaged)


def decode(content: bytes, name: str, kind: type[T], *, if_damaged: str, from_format_1: Migration | None = None) -> T:
    try:
        version = msgspec.json.decode(content, type=_Versioned).format_version
        if version == 1 and from_format_1:
            return msgspec.convert(from_format_1(msgspec.json.decode(content)), kind)
        if version <= FORMAT_VERSION:
            return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, KeyError, TypeError) as error:
        raise DataError(f"{name} is damaged ({error}). {if_damaged}") from error
    raise DataError(f"{name} was written by a newer bmfkit (format {version}). Upgrade bmfkit.")


def now() -> str:
    return dt.datetime.now(dt.UTC).isoformat(timespec="seconds")


def fields_of(value: object) -> Fields:
    fields: Fields = msgspec.to_builtins(value, enc_hook=str)
    return {"format_version": FORMAT_VERSION} | fields


def encode(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(fields_of(value)), indent=1) + b"\n"


def write(path: Path, value: object) -> None:
    with atomic(path) as draft:
        draft.write_bytes(encode(value))
