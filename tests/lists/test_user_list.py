"""What match, enrich and check promise about any list: its columns are kept, and so is its type."""

import os
import subprocess
import sys

import jedi
import openpyxl
import polars as pl
import pytest
from factory import write
from named_organizations import LISTED, ein, raw_rows

import bmfkit
from bmfkit.core.files import PACKAGE

#: Names that bmfkit might give to a temporary column, and that a user's transform may add.
TRANSFORM_NAMES = [
    "rank", "key", "scores", "n", "id", "month", "is_former", "identity", "name_hash", "term", "word", "match",
    "reason", "candidates", "label", "sheet", "given", "number", "legal", "secondary", "place", "pair", "typed",
    "listed", "by", "points", "lead", "similarity", "rule", "code", "due", "seen", "in_bmf", "is_open",
]  # fmt: skip
#: A list can also have the names that a transform is not allowed to add.
LIKELY_NAMES = [*TRANSFORM_NAMES, "row", "index", "score", "count", "entry", "name", "street", "city", "state", "zip"]
TRANSFORM = f"""
import polars as pl

from bmfkit.transforms.columns import Column
from bmfkit.transforms.recipe import code_transform


@code_transform
def transform_likely_names(recipe):
    "Copy the state to many columns."
    return [Column(name, pl.String, pl.col("org_addr_state"), "A copy of the state.") for name in {TRANSFORM_NAMES}]
"""
GRANTEES = pl.DataFrame(
    [
        (ein(2), LISTED[1][0]),
        (ein(1), "Briargate Clinic"),
        (ein(1), "Full Plates"),
        (None, LISTED[0][0]),
        (None, "First Otterwick Church"),
        (ein(99), None),
    ],
    ["Tax ID", "Grantee"],
    orient="row",
)
TYPED_USAGE = """
from pathlib import Path
from typing import Any, assert_type

import polars as pl

import bmfkit


class PandasFrame:  # as pandas-stubs types it
    columns: list[str]


def use(eager: pl.DataFrame, lazy: pl.LazyFrame, pandas: PandasFrame, untyped: Any) -> None:
    assert_type(bmfkit.check(["04-2104327"]), pl.DataFrame)
    assert_type(bmfkit.check(42104327), pl.DataFrame)
    assert_type(bmfkit.check(eager["ein"]), pl.DataFrame)
"""
for call in ("match", "enrich", "check"):
    TYPED_USAGE += f"""
    assert_type(bmfkit.{call}(eager, name="Grantee"), pl.DataFrame)
    assert_type(bmfkit.{call}(lazy), pl.LazyFrame)
    assert_type(bmfkit.{call}(pandas), PandasFrame)
    assert_type(bmfkit.{call}(untyped), Any)
    assert_type(bmfkit.{call}("list.csv"), pl.DataFrame)
    assert_type(bmfkit.{call}(Path("list.csv")), pl.DataFrame)
"""


@pytest.fixture(scope="module")
def workspaces(tmp_path_factory):
    """The same two months, without and with a user's transform that adds TRANSFORM_NAMES."""
    plain = tmp_path_factory.mktemp("plain")
    extended = tmp_path_factory.mktemp("extended")
    (extended / "mine.py").write_text(TRANSFORM)
    (extended / "bmfkit.toml").write_text('transforms = ["mine.py"]')
    for root in (plain, extended):
        renamed = raw_rows([("FULL PLATES", None, "CASPER", "3"), *LISTED[1:]])
        bmfkit.run(source=write(raw_rows(), root / "2026-03.csv"), root=root)
        bmfkit.run(source=write(renamed, root / "2026-04.csv"), root=root)
    assert set(TRANSFORM_NAMES) <= set(bmfkit.load(root=extended).columns)
    return plain, extended


def call_with(kind, call, table, **options):
    """Pass the table to a call as this kind of input, and return the result in polars."""
    function = getattr(bmfkit, call)
    if kind == "polars":
        return function(table, **options)
    if kind == "pandas":
        return pl.from_pandas(function(table.to_pandas(), **options))
    book = openpyxl.Workbook()
    for row in [table.columns, *table.rows()]:
        book.active.append(row)
    book.save("in.xlsx")
    return function("in.xlsx", output="out.xlsx", **options)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Nobody can be cleared:bmfkit.BmfWarning")
@pytest.mark.filterwarnings("ignore:.* not found in 2026-04:bmfkit.BmfWarning")
@pytest.mark.parametrize("kind", ["polars", "pandas", "workbook"])
@pytest.mark.parametrize(
    ("call", "options"),
    [
        ("match", {"last_known": True}),
        ("enrich", {"on": "Tax ID", "last_known": True, "columns": "org_name_display"}),
        ("check", {"on": "Tax ID", "as_of": "2026-04-30"}),
        ("check", {"on": "Tax ID", "as_of": "2026-04-30", "since": "previous"}),
    ],
)
def test_column_names_in_the_list_or_the_workspace_change_nothing(workspaces, call, options, kind):
    plain, extended = workspaces
    options = options | {"name": "Grantee"}
    if call != "enrich":
        options |= dict.fromkeys(["street", "city", "state", "zip"], "")
    expected = call_with(kind, call, GRANTEES, root=plain, **options)
    assert expected.height > 0

    crowded = GRANTEES.with_columns(pl.lit("mine").alias(name) for name in LIKELY_NAMES)
    result = call_with(kind, call, crowded, root=extended, **options)
    assert result.select(LIKELY_NAMES).unique().rows() == [("mine",) * len(LIKELY_NAMES)]
    assert result.drop(LIKELY_NAMES).to_dicts() == expected.to_dicts()


@pytest.mark.slow
def test_enrich_adds_the_columns_of_a_transform_beside_the_same_names_in_the_list(workspaces):
    _, extended = workspaces
    table = pl.DataFrame({"Tax ID": [ein(2)], "Grantee": LISTED[1][0]} | dict.fromkeys(LIKELY_NAMES, "mine"))
    row = bmfkit.enrich(table, "Tax ID", name="Grantee", root=extended).row(0, named=True)
    assert {row[name] for name in LIKELY_NAMES} == {"mine"}
    assert {row[f"{name}_bmf"] for name in TRANSFORM_NAMES} == {"WY"}


@pytest.mark.parametrize("call", ["match", "enrich", "check"])
def test_a_lazy_frame_comes_back_lazy(sample, call):
    table = bmfkit.load(columns=["ein", "org_name_display"], limit=2).rename({"org_name_display": "name"})
    assert isinstance(getattr(bmfkit, call)(table.lazy()), pl.LazyFrame)


@pytest.mark.slow
def test_mypy_infers_the_type_of_the_result(root):
    (root / "usage.py").write_text(TYPED_USAGE)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "usage.py"]
    done = subprocess.run(command, env=os.environ | {"MYPYPATH": str(PACKAGE.parent)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("call", ["match", "enrich", "check"])
def test_tab_completion_offers_the_keywords(call, jedi_cache):
    completions = jedi.Interpreter(f"bmfkit.{call}(table, verb", [{"bmfkit": bmfkit}]).complete()
    assert "verbatim=" in [completion.name for completion in completions]
