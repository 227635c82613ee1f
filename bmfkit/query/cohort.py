"""Building a repeatable study list from a small spec."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from bmfkit.core.arguments import as_list
from bmfkit.core.errors import DataError, UsageError, unknown_value
from bmfkit.core.files import PathLike
from bmfkit.core.parquet import rows_at
from bmfkit.core.provenance import current_provenance, recorded
from bmfkit.core.wording import listed
from bmfkit.formats.write import write_table
from bmfkit.query.fields import field, select
from bmfkit.query.filter_spec import FILTER_TYPES, clean_filters
from bmfkit.query.load import checked_conditions
from bmfkit.query.named_places import areas_asked
from bmfkit.query.output import check_output, output_path, save
from bmfkit.query.records import parse_eins
from bmfkit.transforms.identity.names import transform_organization_name
from bmfkit.workspace import catalog
from bmfkit.workspace.paths import Workspace

Spec: TypeAlias = PathLike | Mapping[str, Any]

#: The keys of a spec, and the types that each accepts.
SPEC_KEYS: dict[str, tuple[type, ...]] = {
    "name": (str,),
    "vintage": (str,),
    "min_rows": (int,),
    "require": (list, str),
    "one_per": (str,),
    "columns": (list, str),
    "area": (dict,),
    "filters": (dict,),
    "exclude": (dict,),
}
#: The keys under each of a spec's tables.
TABLE_KEYS = {
    "area": ("state", "county", "metro", "city", "zip"),
    "filters": tuple(FILTER_TYPES),
    "exclude": ("eins", "names"),
}
#: For each value of `one_per`, what makes two rows duplicates. A row whose key is null is never a duplicate.
DUPLICATE_KEYS = {
    "address": pl.when(pl.col("org_addr_street").is_not_null()).then(
        pl.struct("org_addr_street", "org_addr_city", "org_addr_state", "org_addr_zip5")
    ),
    "parent": pl.col("group_exemption_number"),
}
PARENT_AFFILIATION_CODES = [6, 8]


@recorded
def cohort(
    spec: Spec, *, root: PathLike | None = None, output: PathLike | None = None, verbatim: bool = False
) -> pl.DataFrame:
    """Build the study list that a spec describes.

    Args:
        spec: A TOML file, or a dict with the same keys. Every key is optional: name, vintage, min_rows, require,
            one_per, columns, and the tables area, filters and exclude. The manual explains each key.
        root: The workspace. The default is $BMFKIT_ROOT, or else the current folder.
        output: Also write the list to this file, and the table of `cohort_steps` beside it, as NAME_steps.csv.
        verbatim: In a CSV, do not put an apostrophe before text that a spreadsheet would run as a formula.

    Returns:
        A DataFrame of the organizations that are left after every step.

    Raises:
        UsageError: The spec cannot be read or has an unknown key or value, or the output file is protected.
        NotFoundError: The vintage has not been built, or does not cover the area.
        DataError: Fewer rows are left than the spec's `min_rows`, which is 1 by default.

    Example:
        >>> spec = {"filters": {"group": 928}, "one_per": "parent", "columns": ["ein", "org_name_display"]}
        >>> bmfkit.cohort(spec).rows()
        [('07-0000001', 'Made-Up Order of the Sample')]
    """
    rows, _ = build_cohort(spec, root, output, verbatim)
    return rows


def cohort_steps(spec: Spec, *, root: PathLike | None = None) -> pl.DataFrame:
    """Count the rows that each step of a cohort removes and leaves. Unlike `cohort`, this ignores `min_rows`.

    Args:
        spec: A TOML file, or a dict with the same keys, as in `cohort`.
        root: The workspace. The default is $BMFKIT_ROOT, or else the current folder.

    Returns:
        A DataFrame with the columns `step`, `removed` and `left`. The first step is the whole vintage.

    Raises:
        UsageError: The spec cannot be read, or has an unknown key or value.
        NotFoundError: The vintage has not been built, or does not cover the area.

    Example:
        >>> bmfkit.cohort_steps({"area": {"state": "WY"}, "require": ["revenue"]}).rows()
        [('vintage 2026-04', 0, 900), ('state: WY', 850, 50), ('require revenue', 3, 47)]
    """
    _, steps = _run_steps(_read_spec(spec), Workspace.at(root))
    return steps


def steps_path(output: Path) -> Path:
    """Return the file that holds the steps of the cohort in `output`."""
    return output.with_name(f"{output.stem}_steps.csv")


def build_cohort(
    spec: Spec, root: PathLike | None, output: PathLike | None, verbatim: bool
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return a cohort's rows and its steps, and write both if there is an `output`."""
    settings = _read_spec(spec)
    current_provenance().arguments.update(settings)
    workspace = Workspace.at(root)
    target = output_path(output) if output else None
    if target:
        spec_file = None if isinstance(spec, Mapping) else Path(spec)
        check_output(workspace, target, spec_file)
        check_output(workspace, steps_path(target), spec_file)

    table, steps = _run_steps(settings, workspace)
    size = steps["left"][-1]
    min_rows = settings.get("min_rows", 1)
    if size < min_rows:
        trail = "".join(f"\n  {left:>9,} left after {step}" for step, left in steps.select("step", "left").rows())
        raise DataError(f"The cohort has {size:,} rows, fewer than its min_rows of {min_rows:,}. Loosen a step:{trail}")

    rows = select(table, settings.get("columns")).collect()
    if target:
        save(rows, target, workspace, verbatim=verbatim)
        write_table(steps, steps_path(target))
    return rows, steps


def _read_spec(spec: Spec) -> Mapping[str, Any]:
    if not isinstance(spec, Mapping):
        try:
            spec = tomllib.loads(Path(spec).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise UsageError(f"Cannot read the cohort spec {spec}: {error}") from error
    for key, value in spec.items():
        if key not in SPEC_KEYS:
            raise unknown_value("cohort key", key, SPEC_KEYS)
        if not isinstance(value, SPEC_KEYS[key]):
            raise UsageError(f"The cohort's {key} must be a {SPEC_KEYS[key][0].__name__}, not {value!r}.")
    for table, valid_keys in TABLE_KEYS.items():
        for key in spec.get(table, {}):
            if key not in valid_keys:
                raise unknown_value(f"key under [{table}]", key, valid_keys)
    if repeated := set(spec.get("area", {})) & set(spec.get("filters", {})):
        raise UsageError(f"The cohort gives {repeated.pop()} under both [area] and [filters]. Keep one.")
    if "one_per" in spec and spec["one_per"] not in DUPLICATE_KEYS:
        raise unknown_value("one_per", spec["one_per"], DUPLICATE_KEYS)
    return spec


def _run_steps(spec: Mapping[str, Any], workspace: Workspace) -> tuple[pl.LazyFrame, pl.DataFrame]:
    """Return the rows that are left after every step, and the count of rows that each step removes and leaves."""
    filters = clean_filters(spec.get("area", {}) | spec.get("filters", {}))
    manifest = catalog.select_vintage(workspace, spec.get("vintage"), areas=areas_asked(filters))
    table = catalog.scan_processed(workspace, manifest)
    conditions = {}
    for name, condition in checked_conditions(table, filters, manifest).items():
        conditions[f"{name}: {listed(as_list(filters[name]), most=20)}"] = condition
    conditions.update(_requirements_and_exclusions(spec, table))

    left_after = {f"vintage {manifest.vintage}": manifest.rows}
    for step, condition in conditions.items():
        table = table.filter(condition)
        left_after[step] = table.select(pl.len()).collect().item()
    if "one_per" in spec:
        table = _drop_duplicates(table, spec["one_per"])
        left_after[f"one per {spec['one_per']}"] = table.select(pl.len()).collect().item()

    steps = pl.DataFrame({"step": list(left_after), "left": list(left_after.values())})
    removed = (pl.col("left").shift() - pl.col("left")).fill_null(0)
    return table, steps.select("step", removed.alias("removed"), "left")


def _requirements_and_exclusions(spec: Mapping[str, Any], table: pl.LazyFrame) -> Iterator[tuple[str, pl.Expr]]:
    """Yield the name of each step that follows the filters, with the condition for the rows that the step keeps."""
    for name in as_list(spec.get("require")):
        yield f"require {name}", field(table, name, "required field").is_not_null()
    exclude = spec.get("exclude", {})
    if eins := parse_eins(as_list(exclude.get("eins"))):
        yield "exclude EINs", ~pl.col("ein").is_in(eins).fill_null(False)
    if phrases := as_list(exclude.get("names")):
        yield "exclude names", ~_name_contains_any(phrases)


def _name_contains_any(phrases: list[str]) -> pl.Expr:
    """Say whether the name contains any of the phrases as whole words. Phrases are normalized like `org_name_join`."""
    as_names = pl.DataFrame({"NAME": [str(phrase).replace("'", "") for phrase in phrases]})
    other_inputs = dict.fromkeys(("EIN", "CITY", "STATE", "GROUP", "AFFILIATION"), pl.lit(None, pl.String))
    normalized = transform_organization_name(as_names.with_columns(**other_inputs))["org_name_join"].drop_nulls()
    padded_phrases = [f" {phrase} " for phrase in normalized]
    padded_names = [pl.format(" {} ", column) for column in ("org_name_join", "org_name_raw")]
    return pl.any_horizontal(name.str.contains_any(padded_phrases) for name in padded_names).fill_null(False)


def _drop_duplicates(table: pl.LazyFrame, one_per: str) -> pl.LazyFrame:
    """Keep one row for each address or group: the group's parent, or else the largest revenue, or else the first."""
    is_parent = pl.col("affiliation_code").is_in(PARENT_AFFILIATION_CODES).fill_null(False)
    rows = table.select("revenue_amount", key=DUPLICATE_KEYS[one_per], is_parent=is_parent).with_row_index("row")
    priority = ["is_parent", "revenue_amount"] if one_per == "parent" else ["revenue_amount"]
    best_first = rows.sort(priority, descending=True, nulls_last=True, maintain_order=True).collect()
    kept = best_first.filter(pl.col("key").is_null() | pl.col("key").is_first_distinct())
    return rows_at(table, kept["row"])
