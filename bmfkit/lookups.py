"""The code tables and word lists: bundled, with any of the user's on top."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeAlias

import polars as pl

from bmfkit.core.errors import DataError, unknown_value, warn
from bmfkit.core.files import PACKAGE, PathLike, digest

FOLDER = PACKAGE / "_lookups" if (PACKAGE / "_lookups").is_dir() else PACKAGE.parent / "lookups"
NAMES = tuple(sorted(path.stem for path in FOLDER.glob("*.csv")))

# A user's rows are added to these. Any other table is replaced whole.
WORD_LISTS = frozenset({
    "city_name", "legal_suffix", "name_abbreviation", "name_context", "name_override", "name_phrase", "name_vocabulary",
    "name_word", "number_word", "numbered_road", "placeholder", "state_alias", "street_word", "undefined_code",
    "usps_directional", "usps_street_suffix", "usps_unit",
})  # fmt: skip

# These describe sources and queries, not values.
FIXED = (
    "grantee_class", "header_alias", "legacy_column", "list_heading", "match_evidence", "match_word",
    "national_row_floor", "nccs_month", "search_synonym", "word_weight",
)  # fmt: skip
#: What pandas reads as missing, though it is text in some tables.
PANDAS_BLANKS = ["NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "None", "<NA>", "#N/A", "#NA"]

#: A row as pandas leaves it: numbers respelled, and words like NA blank.
AS_PANDAS_SAVES = pl.concat_str(
    pl.all().replace(PANDAS_BLANKS, None).str.replace(r"^0*([0-9]+)(?:\.0)?$", "$1").fill_null(""), separator="\x1f"
).alias("worn")

# The key is the first column, except here.
TWO_COLUMN_KEYS = frozenset(
    {
        *("match_word", "name_context", "name_phrase", "placeholder"),
        *("subsection_classification_code", "undefined_code", "zip_prefix"),
    }
)


@cache
def bundled(name: str) -> pl.DataFrame:
    if name not in NAMES:
        raise unknown_value("lookup table", name, NAMES)
    return pl.read_csv(FOLDER / f"{name}.csv", infer_schema=False, glob=False)


def key_columns(name: str) -> list[str]:
    return bundled(name).columns[: 2 if name in TWO_COLUMN_KEYS else 1]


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
    if not isinstance(source, Mapping):
        from bmfkit.formats.tables import read_named

        source = read_named(Path(source).expanduser(), {name: bundled(name).columns for name in NAMES}, "lookup table")
    if edited := [name for name in FIXED if name in source and _is_edited(name, source[name])]:
        warn(f"Lookups cannot change {', '.join(edited)}, so the edits there have no effect.")
    return Lookups({name: _checked(name, table) for name, table in source.items() if name not in FIXED})


def _is_edited(name: str, table: pl.DataFrame) -> bool:
    theirs, ours = (
        pl.DataFrame(list(map(_as_text, each))).select(AS_PANDAS_SAVES).to_series() for each in (table, bundled(name))
    )
    return set(theirs.filter(theirs.str.contains("[^\x1f]"))) != set(ours)


def _checked(name: str, table: pl.DataFrame) -> pl.DataFrame:
    """The user's table in the bundled one's shape."""
    columns, key = bundled(name).columns, key_columns(name)
    headings = {heading.strip().lower(): heading for heading in reversed(table.columns)}
    if missing := [column for column in columns if column not in headings]:
        raise DataError(f"Lookup table {name} lacks the column {', '.join(missing)}. It needs {', '.join(columns)}.")
    table = pl.DataFrame({column: _as_text(table[headings[column]]) for column in columns})
    table = _as_exported(name, table).filter(pl.any_horizontal(pl.all().is_not_null()))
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


def _as_text(column: pl.Series) -> pl.Series:
    text = column.cast(pl.String).str.strip_chars().replace("", None)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def _as_exported(name: str, table: pl.DataFrame) -> pl.DataFrame:
    """Put back each bundled row that differs only as pandas leaves it."""
    originals = bundled(name).with_columns(AS_PANDAS_SAVES).unique("worn", keep="first")
    is_bundled = pl.struct(table.columns).is_in(bundled(name).to_struct().implode())
    both = table.with_columns(AS_PANDAS_SAVES, is_bundled=is_bundled).join(
        originals, "worn", "left", suffix="_was", maintain_order="left"
    )
    is_worn = pl.col("worn").is_in(originals["worn"].implode()) & ~pl.col("is_bundled")
    if name in WORD_LISTS:  # the bundled rows are added anyway
        return both.filter(~is_worn).select(table.columns)
    return both.select(pl.when(is_worn).then(f"{each}_was").otherwise(each).alias(each) for each in table.columns)


def _as_bundled(name: str, column: str) -> pl.Expr:
    """Spell a key as the bundled table does. Excel turns 03 into 3."""
    keys, key = bundled(name)[column], pl.col(column)
    if column == "ein":
        return key.str.replace("-", "").str.extract(r"^([0-9]{1,9})(?:\.0+)?$").str.zfill(9)
    if keys.str.contains("^[0-9]+$").all():
        return key.str.extract(r"^0*([0-9]{1,9})(?:\.0+)?$").str.zfill(len(keys[0]))
    return key.str.to_uppercase() if keys.str.to_uppercase().equals(keys) else key
