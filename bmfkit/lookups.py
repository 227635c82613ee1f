"""The code tables and word lists: bundled, with any of the user's on top."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeAlias

import polars as pl

from bmfkit.errors import DataError, UsageError, unknown
from bmfkit.files import PACKAGE, PathLike, digest

FOLDER = PACKAGE / "_lookups" if (PACKAGE / "_lookups").is_dir() else PACKAGE.parent / "lookups"
NAMES = tuple(sorted(path.stem for path in FOLDER.glob("*.csv")))

# A user's rows are added to these. Any other table is replaced whole.
WORD_LISTS = frozenset({
    "legal_suffix", "name_abbreviation", "name_override", "name_phrase", "name_vocabulary", "name_word",
    "number_word", "numbered_road", "placeholder", "state_alias", "street_word", "undefined_code",
    "usps_directional", "usps_street_suffix", "usps_unit",
})  # fmt: skip

# The key is the first column, except here.
TWO_COLUMN_KEYS = frozenset(
    {"name_phrase", "placeholder", "subsection_classification_code", "undefined_code", "zip_prefix"}
)


@cache
def bundled(name: str) -> pl.DataFrame:
    if name not in NAMES:
        raise unknown("lookup table", name, NAMES)
    return pl.read_csv(FOLDER / f"{name}.csv", infer_schema=False, glob=False)


def key_columns(name: str) -> list[str]:
    return bundled(name).columns[: 2 if name in TWO_COLUMN_KEYS else 1]


@dataclass(frozen=True, eq=False)
class Lookups:
    """Every table by name, all columns as text. Build one with `load_lookups`."""

    overrides: Mapping[str, pl.DataFrame]

    def __getitem__(self, name: str) -> pl.DataFrame:
        return self.overrides[name] if name in self.overrides else bundled(name)

    def digest(self, name: str) -> str:
        """A hash of the table's content, so that saving it again without an edit changes nothing."""
        return _digest(name, self.overrides[name]) if name in self.overrides else _bundled_digest(name)

    def own_rows(self, name: str) -> pl.DataFrame:
        """What the user has to keep of a table: nothing if it is as bundled, and of a word list only what is new."""
        if self.digest(name) == _bundled_digest(name):
            return self[name].clear()
        if name not in WORD_LISTS:
            return self[name]
        return self[name].join(bundled(name), bundled(name).columns, "anti", nulls_equal=True, maintain_order="left")


def _digest(name: str, table: pl.DataFrame) -> str:
    return digest(table.sort(key_columns(name)).write_csv())


@cache
def _bundled_digest(name: str) -> str:
    return _digest(name, bundled(name))


BUNDLED = Lookups({})
ONLY_BUNDLED = "bundled"
LookupSource: TypeAlias = Lookups | Mapping[str, pl.DataFrame] | PathLike | None


def load_lookups(source: LookupSource = None) -> Lookups:
    """The bundled tables, overridden by a workbook, a folder of CSV files, or frames by table name."""
    if source is None or source == ONLY_BUNDLED:
        return BUNDLED
    if isinstance(source, Lookups):
        return source
    tables = source.items() if isinstance(source, Mapping) else _read_tables(Path(source))
    return Lookups({name: _checked(name, table) for name, table in tables})


def _read_tables(path: Path) -> Iterator[tuple[str, pl.DataFrame]]:
    from bmfkit.tables.reading import read_table
    from bmfkit.tables.spreadsheets import sheet_names

    if not path.exists():
        raise UsageError(f"No lookups at {path}. Give an .xlsx workbook or a folder of CSV files.")
    if path.suffix.lower() == ".xlsx":
        places: list[tuple[str, Path, str | None]] = [(sheet, path, sheet) for sheet in sheet_names(path)]
    else:
        files = sorted(path.glob("[!.]*.[cC][sS][vV]")) if path.is_dir() else [path]
        places = [(file.stem, file, None) for file in files]
    if not places:
        raise UsageError(f"{path} holds no CSV file. Name each after its table, such as foundation_code.csv.")
    for name, file, sheet in places:
        yield name, read_table(file, expect=bundled(name).columns, sheet=sheet)


def _checked(name: str, table: pl.DataFrame) -> pl.DataFrame:
    """The user's table in the bundled one's shape."""
    columns, key = bundled(name).columns, key_columns(name)
    table = table.rename(lambda column: column.strip().lower())
    if missing := [column for column in columns if column not in table.columns]:
        raise DataError(f"Lookup table {name} lacks the column {', '.join(missing)}. It needs {', '.join(columns)}.")
    table = table.select(pl.col(columns).cast(pl.String).str.strip_chars().replace("", None))
    table = table.filter(pl.any_horizontal(pl.all().is_not_null()))
    table = table.with_columns(_as_bundled(name, column) for column in key)
    for column in columns:
        may_be_blank = column == "label" or bundled(name)[column].has_nulls()
        if table[column].has_nulls() and not may_be_blank:
            raise DataError(
                f"Lookup table {name} has a row whose {column} is blank or not valid. Fill it or remove it."
            )
    if (repeats := table.select(key).filter(table.select(key).is_duplicated())).height:
        raise DataError(f"Lookup table {name} has the duplicate key {'/'.join(repeats.row(0))}. Keep one row for it.")
    if name in WORD_LISTS:
        return pl.concat([table, bundled(name)]).unique(key, keep="first", maintain_order=True)
    if table.is_empty():
        raise DataError(f"Lookup table {name} has no rows. Fill it, or remove it to use the bundled one.")
    return table


def _as_bundled(name: str, column: str) -> pl.Expr:
    """Spell a key as the bundled table does. Excel turns 03 into 3."""
    keys, key = bundled(name)[column], pl.col(column)
    if column == "ein":
        return key.str.replace("-", "").str.extract(r"^([0-9]{1,9})(?:\.0+)?$").str.zfill(9)
    if keys.str.contains("^[0-9]+$").all():
        return key.str.extract(r"^0*([0-9]{1,9})(?:\.0+)?$").str.zfill(len(keys[0]))
    return key.str.to_uppercase() if keys.str.to_uppercase().equals(keys) else key
