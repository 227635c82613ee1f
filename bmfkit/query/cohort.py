"""A repeatable study list, from a small spec."""

import tomllib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from bmfkit.core.arguments import as_list
from bmfkit.core.errors import DataError, UsageError, unknown_value
from bmfkit.core.files import PathLike
from bmfkit.core.parquet import rows_at
from bmfkit.core.wording import listed
from bmfkit.formats.write import write_table
from bmfkit.query.fields import field, select
from bmfkit.query.filters import Filters, parse_eins
from bmfkit.query.load import checked_conditions, choose_vintage
from bmfkit.query.output import check_output, save
from bmfkit.transforms.identity.names import transform_organization_name
from bmfkit.workspace import catalog
from bmfkit.workspace.manifest import Manifest
from bmfkit.workspace.paths import Workspace

AREA_KEYS = ("state", "county", "metro", "city", "zip")
KEYS: dict[str, tuple[type, ...]] = {
    "name": (str,), "vintage": (str,), "min_rows": (int,), "require": (list, str), "one_per": (str,),
    "columns": (list, str), "area": (dict,), "filters": (dict,), "exclude": (dict,),
}  # fmt: skip
TABLE_KEYS = {"area": AREA_KEYS, "filters": tuple(Filters.__annotations__), "exclude": ("eins", "names")}
ONE_PER = {
    "address": pl.when(pl.col("org_addr_street").is_not_null()).then(
        pl.struct("org_addr_street", "org_addr_city", "org_addr_state", "org_addr_zip5")
    ),
    "parent": pl.col("group_exemption_number"),
}
Spec = PathLike | Mapping[str, Any]
CohortStep = Callable[[pl.LazyFrame], pl.LazyFrame]


def cohort(
    spec: Spec, *, root: PathLike | None = None, output: PathLike | None = None, verbatim: bool = False
) -> pl.DataFrame:
    """The organizations that a spec describes. Fewer than its `min_rows` is an error.

    Args:
        spec: A TOML file, or a dict like it. docs/analysis.md has the keys.
        root: The workspace.
        output: Also write the list here, and beside it the table of `cohort_steps`.
        verbatim: In a CSV, put no apostrophe before text that a spreadsheet would run as a formula.
    """
    return build_cohort(spec, root, output, verbatim)[0]


def cohort_steps(spec: Spec, *, root: PathLike | None = None) -> pl.DataFrame:
    """How many rows each step of a cohort removes and leaves. Unlike `cohort`, it does not mind too few.

    Args:
        spec: A TOML file, or a dict like it. docs/analysis.md has the keys.
        root: The workspace.
    """
    return _narrow(_read(spec), root)[1]


def steps_path(output: Path) -> Path:
    return output.with_name(f"{output.stem}_steps.csv")


def build_cohort(
    spec: Spec, root: PathLike | None, output: PathLike | None, verbatim: bool
) -> tuple[pl.DataFrame, pl.DataFrame]:
    settings = _read(spec)
    for target in (Path(output), steps_path(Path(output))) if output else ():
        check_output(Workspace.at(root), target, None if isinstance(spec, Mapping) else Path(spec))
    table, steps = _narrow(settings, root)
    if (left := steps["left"][-1]) < (least := settings.get("min_rows", 1)):
        trail = "".join(f"\n  {count:>9,} left after {step}" for step, count in steps.select("step", "left").rows())
        raise DataError(f"The cohort has {left:,} rows, fewer than its min_rows of {least:,}. Loosen a step:{trail}")
    rows = select(table, settings.get("columns")).collect()
    if output:
        save(rows, Path(output), Workspace.at(root), verbatim=verbatim)
        write_table(steps, steps_path(Path(output)))
    return rows, steps


def _read(spec: Spec) -> Mapping[str, Any]:
    if not isinstance(spec, Mapping):
        try:
            spec = tomllib.loads(Path(spec).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise UsageError(f"Cannot read the cohort spec {spec}: {error}") from error
    for key, value in spec.items():
        if key not in KEYS:
            raise unknown_value("cohort key", key, KEYS)
        if not isinstance(value, KEYS[key]):
            raise UsageError(f"The cohort's {key} must be a {KEYS[key][0].__name__}, not {value!r}.")
        for inner in spec[key] if key in TABLE_KEYS else ():
            if inner not in TABLE_KEYS[key]:
                raise unknown_value(f"key under [{key}]", inner, TABLE_KEYS[key])
    if twice := set(spec.get("area", ())) & set(spec.get("filters", ())):
        raise UsageError(f"The cohort gives {twice.pop()} under both [area] and [filters]. Keep one.")
    if spec.get("one_per", "address") not in ONE_PER:
        raise unknown_value("one_per", spec["one_per"], ONE_PER)
    return spec


def _narrow(spec: Mapping[str, Any], root: PathLike | None) -> tuple[pl.LazyFrame, pl.DataFrame]:
    workspace = Workspace.at(root)
    manifest = choose_vintage(workspace, spec.get("vintage"), None, spec.get("area", {}) | spec.get("filters", {}))
    table = catalog.scan_processed(workspace, manifest)
    counts = [(f"vintage {manifest.vintage}", 0, manifest.rows)]
    for name, step in list(_steps(spec, table, manifest)):
        table = step(table)
        left = table.select(pl.len()).collect().item()
        counts.append((name, counts[-1][2] - left, left))
    return table, pl.DataFrame(counts, ["step", "removed", "left"], orient="row")


def _steps(spec: Mapping[str, Any], table: pl.LazyFrame, manifest: Manifest) -> Iterator[tuple[str, CohortStep]]:
    def keep(condition: pl.Expr) -> CohortStep:
        return lambda rows: rows.filter(condition)

    filters = spec.get("area", {}) | spec.get("filters", {})
    for name, condition in checked_conditions(table, filters, manifest).items():
        yield f"{name}: {listed(as_list(filters[name]), most=20)}", keep(condition)
    for name in as_list(spec.get("require")):
        yield f"require {name}", keep(field(table, name, "required field").is_not_null())
    exclude = spec.get("exclude", {})
    if eins := parse_eins(as_list(exclude.get("eins"))):
        yield "exclude EINs", keep(~pl.col("ein").is_in(eins).fill_null(False))
    if names := as_list(exclude.get("names")):
        yield "exclude names", keep(~_is_named(names))
    if "one_per" in spec:
        yield f"one per {spec['one_per']}", partial(_one_per, spec["one_per"])


def _is_named(phrases: list[str]) -> pl.Expr:
    """Whether the name holds one of the phrases as whole words, both in the form for joining."""
    typed = pl.DataFrame({"NAME": [str(phrase).replace("'", "") for phrase in phrases]})
    blanks = dict.fromkeys(("EIN", "CITY", "STATE", "GROUP", "AFFILIATION"), pl.lit(None, pl.String))
    keys = transform_organization_name(typed.with_columns(**blanks))["org_name_join"].drop_nulls()
    spaced = [f" {key} " for key in keys]
    names = (pl.format(" {} ", name) for name in ("org_name_join", "org_name_raw"))
    return pl.any_horizontal(name.str.contains_any(spaced) for name in names).fill_null(False)


def _one_per(unit: str, table: pl.LazyFrame) -> pl.LazyFrame:
    """Keeps the parent, else the largest revenue, else the first. A row with no address or group stands alone."""
    is_parent = pl.col("affiliation_code").is_in([6, 8]).fill_null(False) & (unit == "parent")
    ranked = table.with_row_index("row").select("row", "revenue_amount", key=ONE_PER[unit], is_parent=is_parent)
    best_first = ranked.sort(
        "is_parent", "revenue_amount", "row", descending=[True, True, False], nulls_last=True
    ).collect()
    kept = best_first.filter(pl.col("key").is_null() | pl.col("key").is_first_distinct())["row"]
    return rows_at(table, kept)
