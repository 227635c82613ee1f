"""The lookup tables: code labels and word lists, one for each CSV file in lookups/.

`bundled` reads a table as it is shipped. `load_lookups` checks a user's own versions, and returns a `Lookups` in which
they override the bundled tables. Every column is text.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeAlias

import polars as pl

from bmfkit.core.errors import DataError, unknown_value, warn
from bmfkit.core.files import PACKAGE, PathLike, digest

# A wheel has the tables inside the package, and a checkout has them beside it.
FOLDER = PACKAGE / "_lookups" if (PACKAGE / "_lookups").is_dir() else PACKAGE.parent / "lookups"
NAMES = tuple(sorted(path.stem for path in FOLDER.glob("[!.]*.csv")))

#: A user's rows are added to these tables. A user's version of any other table replaces the bundled one.
WORD_LISTS = frozenset({
    "city_name", "legal_suffix", "name_abbreviation", "name_context", "name_override", "name_phrase", "name_vocabulary",
    "name_word", "number_word", "numbered_road", "placeholder", "state_alias", "street_word", "undefined_code",
    "usps_directional", "usps_street_suffix", "usps_unit",
})  # fmt: skip

#: A user cannot override these tables, which control reading and searching and do not supply column values.
FIXED = (
    "grantee_class", "header_alias", "legacy_column", "list_heading", "match_evidence", "match_word",
    "national_row_floor", "nccs_month", "search_synonym", "word_weight",
)  # fmt: skip
#: The key of these tables is their first two columns. The key of any other table is its first column.
TWO_COLUMN_KEYS = frozenset({
    "match_word", "name_context", "name_phrase", "placeholder", "subsection_classification_code", "undefined_code",
    "zip_prefix",
})  # fmt: skip

#: The value of `lookups` that asks for the bundled tables alone.
ONLY_BUNDLED = "bundled"

#: pandas reads these as missing values, although some tables use them as text.
PANDAS_BLANKS = ["NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "None", "<NA>", "#N/A", "#NA"]
CELL_SEPARATOR = "\x1f"


@cache
def bundled(name: str) -> pl.DataFrame:
    """Read a table as it is shipped."""
    if name not in NAMES:
        raise unknown_value("lookup table", name, NAMES)
    return pl.read_csv(FOLDER / f"{name}.csv", infer_schema=False, glob=False)


def key_columns(name: str) -> list[str]:
    """Return the columns that identify a row of the table."""
    count = 2 if name in TWO_COLUMN_KEYS else 1
    return bundled(name).columns[:count]


def state_spellings(table: Callable[[str], pl.DataFrame] = bundled) -> dict[str, str]:
    """Map each state's code, name and aliases, in upper case, to its USPS code.

    `table` returns a lookup table by name. A transform passes `recipe.table`, so that the user's overrides apply.
    """
    spellings = {}
    for code, name in table("usps_state").select("code", pl.col("name").str.to_uppercase()).rows():
        spellings[code] = code
        spellings[name] = code
    return spellings | dict(table("state_alias").rows())


def state_code(text: object) -> str | None:
    """Return the USPS code of a state that a person typed, or None. Case, spaces and punctuation are ignored."""
    return _states_by_key().get(_letters_and_digits(text))


@cache
def _states_by_key() -> dict[str, str]:
    return {_letters_and_digits(spelling): code for spelling, code in state_spellings().items()}


def _letters_and_digits(text: object) -> str:
    return re.sub("[^A-Z0-9]", "", str(text).upper())


@dataclass(frozen=True, eq=False)
class Lookups:
    """Every lookup table by name: the user's version if there is one, or else the bundled one. See `load_lookups`."""

    overrides: Mapping[str, pl.DataFrame]

    def __getitem__(self, name: str) -> pl.DataFrame:
        return self.overrides[name] if name in self.overrides else bundled(name)

    def digest(self, name: str) -> str:
        """Hash a table's content. Saving the file again or reordering its rows does not change the hash."""
        return _digest(name, self.overrides[name]) if name in self.overrides else _bundled_digest(name)

    def own_rows(self, name: str) -> pl.DataFrame:
        """Return the rows that must be saved to restore the user's version of a table.

        These are no rows for an unchanged table, the added or changed rows of a word list, and otherwise all rows.
        """
        table = self[name]
        if self.digest(name) == _bundled_digest(name):
            return table.clear()
        if name in WORD_LISTS:
            return table.join(bundled(name), on=table.columns, how="anti", nulls_equal=True, maintain_order="left")
        return table


def _digest(name: str, table: pl.DataFrame) -> str:
    return digest(table.sort(key_columns(name)).write_csv())


@cache
def _bundled_digest(name: str) -> str:
    return _digest(name, bundled(name))


BUNDLED = Lookups({})
LookupSource: TypeAlias = Lookups | Mapping[str, pl.DataFrame] | PathLike | None


def load_lookups(source: LookupSource = None) -> Lookups:
    """Return the bundled tables, overridden by a workbook, a folder of CSV files, or a dict of frames by table name."""
    if source is None or source == ONLY_BUNDLED:
        return BUNDLED
    if isinstance(source, Lookups):
        return source
    tables = source if isinstance(source, Mapping) else _read_tables(Path(source).expanduser())
    edited = [name for name in FIXED if name in tables and _is_edited(name, tables[name])]
    if edited:
        warn(f"Lookups cannot change {', '.join(edited)}, so the edits there have no effect.")
    return Lookups({name: _as_override(name, table) for name, table in tables.items() if name not in FIXED})


def _read_tables(path: Path) -> dict[str, pl.DataFrame]:
    # Imported here, so that importing bmfkit.transforms does not load the file readers.
    from bmfkit.formats.tables import read_named_tables

    return read_named_tables(path, {name: bundled(name).columns for name in NAMES}, "lookup table")


def _as_override(name: str, table: pl.DataFrame) -> pl.DataFrame:
    """Check a user's table, and give it the columns and the key spelling of the bundled table."""
    key = key_columns(name)
    table = _as_text(_bundled_columns(name, table))
    table = _undo_pandas_changes(name, table)
    table = table.filter(pl.any_horizontal(pl.all().is_not_null()))
    table = table.with_columns(_respelled_key(name, column) for column in key)
    _check_rows(name, table)
    if name in WORD_LISTS:
        return pl.concat([table, bundled(name)]).unique(key, keep="first", maintain_order=True)
    if table.is_empty():
        raise DataError(f"Lookup table {name} has no rows. Fill it, or remove it to use the bundled one.")
    return table


def _bundled_columns(name: str, table: pl.DataFrame) -> pl.DataFrame:
    """Select the columns that the bundled table has. Headings match in any case, and the first of two is used."""
    columns = bundled(name).columns
    headings = {heading.strip().lower(): heading for heading in reversed(table.columns)}
    missing = [column for column in columns if column not in headings]
    if missing:
        raise DataError(f"Lookup table {name} lacks the column {', '.join(missing)}. It needs {', '.join(columns)}.")
    return pl.DataFrame({column: table[headings[column]] for column in columns})


def _check_rows(name: str, table: pl.DataFrame) -> None:
    for column in table.columns:
        may_be_blank = column == "label" or bundled(name)[column].has_nulls()
        if table[column].has_nulls() and not may_be_blank:
            raise DataError(
                f"Lookup table {name} has a row whose {column} is blank or not valid. Fill it or remove it."
            )
    keys = table.select(key_columns(name))
    duplicates = keys.filter(keys.is_duplicated())
    if duplicates.height:
        first = "/".join(duplicates.row(0))
        raise DataError(f"Lookup table {name} has the duplicate key {first}. Keep one row for it.")


def _as_text(table: pl.DataFrame) -> pl.DataFrame:
    """Convert every column to trimmed text, with null for a blank cell."""
    from bmfkit.formats.cells import column_as_text  # Imported here for the same reason as in `_read_tables`.

    return pl.DataFrame([column_as_text(column).str.strip_chars().replace("", None) for column in table])


def _respelled_key(name: str, column: str) -> pl.Expr:
    """Spell a key column as the bundled table does: in upper case, or with the leading zeros that Excel drops."""
    key = pl.col(column)
    bundled_keys = bundled(name)[column]
    if column == "ein":
        return key.str.replace("-", "").str.extract(r"^([0-9]{1,9})(?:\.0+)?$").str.zfill(9)
    if bundled_keys.str.contains("^[0-9]+$").all():
        return key.str.extract(r"^0*([0-9]{1,9})(?:\.0+)?$").str.zfill(len(bundled_keys[0]))
    if bundled_keys.str.to_uppercase().equals(bundled_keys):
        return key.str.to_uppercase()
    return key


def _row_signatures(table: pl.DataFrame) -> pl.Series:
    """Return a string for each row, which stays the same when pandas reads the table and saves it again.

    pandas turns 03 into 3 or 3.0, and words such as NA into blanks. Those changes are not edits by the user.
    """
    cells = pl.all().replace(PANDAS_BLANKS, None).str.replace(r"^0*([0-9]+)(?:\.0)?$", "$1").fill_null("")
    return table.select(signature=pl.concat_str(cells, separator=CELL_SEPARATOR)).to_series()


def _is_edited(name: str, table: pl.DataFrame) -> bool:
    """Check whether a user's table differs from the bundled one, apart from blank rows and changes made by pandas."""
    signatures = {row for row in _row_signatures(_as_text(table)) if row.strip(CELL_SEPARATOR)}
    return signatures != set(_row_signatures(_as_text(bundled(name))))


def _undo_pandas_changes(name: str, table: pl.DataFrame) -> pl.DataFrame:
    """Restore each row that differs from a bundled row only by the changes that pandas makes."""
    originals = bundled(name).with_columns(_row_signatures(bundled(name))).unique("signature", keep="first")
    is_identical = pl.struct(table.columns).is_in(bundled(name).to_struct().implode())
    has_original = pl.col("signature").is_in(originals["signature"].implode())
    rows = table.with_columns(_row_signatures(table)).with_columns(is_changed=has_original & ~is_identical)
    if name in WORD_LISTS:  # The caller adds all the bundled rows, so the changed copies can be dropped.
        return rows.filter(~pl.col("is_changed")).select(table.columns)
    rows = rows.join(originals, on="signature", how="left", suffix="_original", maintain_order="left")
    return rows.select(
        pl.when("is_changed").then(f"{column}_original").otherwise(column).alias(column) for column in table.columns
    )
