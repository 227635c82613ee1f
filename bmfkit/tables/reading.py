"""A user's own table, read whole and left as it is."""

from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

import polars as pl

from bmfkit.errors import DataError
from bmfkit.tables.records import LINE, Records, refuse_malformed
from bmfkit.tables.unpacking import members


def read_table(path: Path, expect: Collection[str] = (), sheet: str | None = None) -> pl.DataFrame:
    """Text files give text columns; parquet and xlsx keep their types. `expect` names columns that mark the header."""
    member, *others = members(path)
    if others:
        raise DataError(f"{path.name} holds {len(others) + 1} tables. Unpack it, and give one of them.")
    if member.kind == "parquet":
        try:
            return pl.read_parquet(path, glob=False)
        except pl.exceptions.ComputeError as error:
            raise DataError(f"{path.name} is damaged or cut short ({error}). Get the file again.") from error
    if member.kind == "xlsx":
        from bmfkit.tables.spreadsheets import sheet_columns

        names, columns = sheet_columns(path, expect, sheet)
        return pl.DataFrame([column.alias(name) for name, column in zip(_unique(names), columns, strict=True)])
    records = Records(member, expect)
    names = _unique(records.header.names)
    batches = [batch.drop(LINE) for batch in records.batches(range(len(names)))]
    refuse_malformed(records.exclusions)
    if not batches:
        return pl.DataFrame(schema=dict.fromkeys(names, pl.String))
    table = pl.concat(batches).with_columns(pl.all().replace("", None))
    return table.rename(dict(zip(table.columns, names, strict=True)))


def _unique(names: Iterable[str]) -> list[str]:
    """A frame cannot have two columns of one name, so later ones are numbered."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique
