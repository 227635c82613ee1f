"""A user's transform can add columns with the names that the timeline calls use themselves."""

import polars as pl
import pytest
from factory import edit, write
from timeline_data import only

import bmfkit
from bmfkit.transforms.user_stages import RESERVED

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("collisions")]

CANDIDATES = """
    net rank key change added removed changed entry n len row row_new new_row index old new field description
    given label sheet revocation_date effective_date is_reinstated posting_date date event births exits
    is_listed starts_spell last_vintage exit_vintage prior_vintage flow passes
    months end best best_count amount_count passes_filters is_covered new_state new_subsection
    org_name_raw_new ein_new ein_right net_bmf area literal
"""
#: A transform may not use a reserved name at all.
NAMES = [name for name in CANDIDATES.split() if not RESERVED.fullmatch(name)]
TRANSFORMS = f"""
import polars as pl
from bmfkit.transforms.columns import Column
from bmfkit.transforms.recipe import transform

@transform
def transform_mine(recipe):
    return [Column(name, pl.String, pl.lit("my " + name), "Mine.") for name in {NAMES}]
"""


def build_workspace(root):
    bmfkit.run(source=write(only(1, 2, 3), root / "2025-06.csv"), root=root)
    bmfkit.unify(root=root)  # The next vintage then extends the stored table.
    bmfkit.run(source=write(edit(only(2, 3, 4), [0], NAME="RENAMED"), root / "2026-04.csv"), root=root)
    return root


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return build_workspace(tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def custom(tmp_path_factory):
    root = tmp_path_factory.mktemp("custom")
    (root / "mine.py").write_text(TRANSFORMS)
    (root / "bmfkit.toml").write_text('transforms = ["mine.py"]')
    return build_workspace(root)


def custom_columns(table):
    """Find each of the user's columns in a result by its value, and map it to its name there."""
    found = {}
    for column in table.select(pl.col(pl.String)):
        for value in column.drop_nulls().unique():
            if value.startswith("my "):
                assert found.setdefault(value.removeprefix("my "), column.name) == column.name
    assert sorted(found) == sorted(NAMES)
    return found


def renamed_columns(table):
    return {name: in_result for name, in_result in custom_columns(table).items() if name != in_result}


def without_custom_columns(table):
    return table.drop(custom_columns(table).values())


@pytest.mark.filterwarnings("ignore:Not every vintage covers the nation")
@pytest.mark.parametrize(
    "call",
    [
        lambda root: bmfkit.diff(root=root).to_frame(),
        lambda root: bmfkit.diff(root=root, by="state", city="Casper").counts,
        lambda root: bmfkit.diff(root=root, ein=[70000001, 70000002, 70000003, 70000004]).watched,
        lambda root: bmfkit.history(70000002, root=root),
        lambda root: bmfkit.spells(root=root, city="Casper"),
        lambda root: bmfkit.panel(root=root),
        lambda root: bmfkit.panel("tax_year", root=root),
        lambda root: bmfkit.unified(root=root).drop(NAMES, strict=False),
        lambda root: bmfkit.births_and_exits("county", root=root),
        lambda root: bmfkit.sql("from bmf_all order by vintage, ein", root=root).drop(NAMES, strict=False),
    ],
)
def test_columns_that_are_not_requested_change_nothing(plain, custom, call):
    assert call(custom).equals(call(plain))


def test_requested_columns_keep_their_names_where_nothing_conflicts(custom):
    assert not renamed_columns(bmfkit.panel(root=custom, columns=NAMES))
    assert not renamed_columns(bmfkit.panel("tax_year", root=custom, columns=NAMES))
    assert not renamed_columns(bmfkit.unified(root=custom, columns=NAMES))
    assert not renamed_columns(bmfkit.sql("from bmf_all", root=custom))
    assert not renamed_columns(bmfkit.sql("from unified", root=custom))


@pytest.mark.filterwarnings("ignore:1 of the watch list's 4 rows could not be checked")
def test_diff_suffixes_requested_columns_that_conflict(plain, custom):
    watch = pl.DataFrame({"ein": [70000001, 70000002, 70000004, 70000009]})
    result = bmfkit.diff(root=custom, columns=NAMES, watch=watch)
    expected = bmfkit.diff(root=plain, columns="ein", watch=watch)

    always = {name: f"{name}_bmf" for name in ("change", "entry", "revocation_date") if name in NAMES}
    in_changed = always | {name: f"{name}_bmf" for name in ("field", "old", "new", "description")}
    in_stacked = in_changed | {name: f"{name}_bmf" for name in ("given", "row") if name in NAMES}
    assert renamed_columns(result.added) == always
    assert renamed_columns(result.removed) == always
    assert renamed_columns(result.changed) == in_changed
    assert renamed_columns(result.to_frame()) == in_stacked
    assert without_custom_columns(result.to_frame()).equals(expected.to_frame())
    assert result.summary.equals(expected.summary)


def test_spells_suffixes_requested_columns_that_conflict(plain, custom):
    spells = bmfkit.spells(root=custom, columns=NAMES)
    assert set(renamed_columns(spells)) == {"last_vintage", "exit_vintage", "prior_vintage", "months", "entry"}
    assert without_custom_columns(spells).equals(bmfkit.spells(root=plain))


def test_diff_suffixes_groupings_that_conflict(custom):
    counts = bmfkit.diff(root=custom, by=NAMES).counts
    assert renamed_columns(counts) == {
        "added": "added_bmf",
        "removed": "removed_bmf",
        "changed": "changed_bmf",
        "net": "net_bmf_bmf",  # The user also has net_bmf.
    }
    assert without_custom_columns(counts).rows(named=True) == [
        {"added": 1, "removed": 1, "changed": 1, "moved": 0, "net": 0}
    ]
    assert bmfkit.diff(root=custom, by="net").counts.columns == [
        "net_bmf",
        "added",
        "removed",
        "changed",
        "moved",
        "net",
    ]


@pytest.mark.filterwarnings("ignore:Not every vintage covers the nation")
def test_births_and_exits_suffixes_groupings_that_conflict(plain, custom):
    counts = bmfkit.births_and_exits(NAMES, root=custom)
    assert set(renamed_columns(counts)) == {"end", "births", "exits", "net", "months"}
    assert without_custom_columns(counts).equals(bmfkit.births_and_exits(root=plain))
