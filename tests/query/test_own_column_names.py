"""A user's own columns do not collide with the columns that queries add for their own use."""

import polars as pl
import pytest
from factory import organizations, write
from polars.testing import assert_frame_equal

import bmfkit

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("collisions")]

#: A transforms file cannot add the IRS's names, like name and state, or the reserved names, like row and score.
OWN_NAMES = [
    "rank", "net", "key", "key_0", "n", "len", "position", "id", "typed", "listed", "short", "full", "has_zip",
    "is_parent", "is_partial", "former_name", "story", "left", "step", "path", "rows", "literal", "month", "row",
    "index", "size", "age", "share", "is_covered", "release_date",
]  # fmt: skip
TRANSFORMS = f"""
import polars as pl

from bmfkit.transforms.columns import Column
from bmfkit.transforms.recipe import transform


@transform
def transform_awkward_names(recipe):
    'Copy the EIN into columns with awkward names.'
    return [Column(name, pl.String, pl.col("EIN"), "A copy of the EIN.") for name in {OWN_NAMES}]
"""


@pytest.fixture(scope="module")
def workspaces(tmp_path_factory):
    """The same two months, without and with the user's own columns."""
    plain = tmp_path_factory.mktemp("plain")
    own = tmp_path_factory.mktemp("own")
    (own / "awkward.py").write_text(TRANSFORMS)
    (own / "bmfkit.toml").write_text('transforms = ["awkward.py"]')
    for root in (plain, own):
        for month, count in ((3, 41), (4, 40)):
            bmfkit.run(2026, month, write(organizations(count), root / f"{month}.csv"), root)
    return plain, own


NAME = organizations(1)["NAME"][0]
QUERIES = {
    "load": lambda root: bmfkit.load(root=root, state="WY", zip="826", sort=["city", "revenue"], limit=5),
    "count": lambda root: bmfkit.count(["county", "city"], root=root),
    "count with rates": lambda root: bmfkit.count("metro", root=root, county="Natrona"),
    "search": lambda root: bmfkit.search(NAME, root=root, columns="all", state="WY"),
    "cohort": lambda root: bmfkit.cohort({"one_per": "address", "exclude": {"names": ["fund"]}}, root=root),
    "cohort_steps": lambda root: bmfkit.cohort_steps({"one_per": "parent", "require": "revenue"}, root=root),
    "add_geography": lambda root: bmfkit.add_geography(bmfkit.load(root=root)),
    "export": lambda root: pl.read_parquet(bmfkit.export("a.parquet", root=root, by_state=True)["path"].item()),
}


@pytest.mark.parametrize("query", QUERIES)
def test_a_query_gives_the_same_result_and_keeps_the_users_values(workspaces, query):
    plain, own = map(QUERIES[query], workspaces)
    assert plain.height
    assert_frame_equal(own.select(plain.columns), plain)
    if "ein_raw" in own.columns:
        assert all(own[name].equals(own["ein_raw"]) for name in OWN_NAMES)


def test_show_and_explain_find_an_organization_that_has_left(workspaces):
    plain, own = (bmfkit.show(70000041, root=root, last_known=True) for root in workspaces)
    assert str(own) == str(plain)
    lineage = bmfkit.explain(70000041, root=workspaces[1], last_known=True)
    assert lineage.filter(pl.col("column").is_in(OWN_NAMES))["value"].to_list() == ["070000041"] * len(OWN_NAMES)


def test_an_added_column_gets_a_suffix_if_the_user_has_its_name(workspaces):
    found = bmfkit.search(NAME, root=workspaces[1], columns="former_name,rank", last_known=True, limit=1)
    assert found.columns == ["former_name", "rank", "score", "former_name_bmf", "bmf_vintage"]
    assert found["former_name"].item() == "070000001"
    counts = bmfkit.count(["metro", "is_partial", "has_zip", "len"], root=workspaces[1])
    assert counts["is_partial"].n_unique() == 40
    assert not counts["is_partial_bmf"].any()


def test_the_users_column_comes_before_a_short_name(workspaces):
    plain, own = workspaces
    rows = bmfkit.load(root=own, columns="ein_raw,size,age,size_bmf", sort="-size")
    assert rows["size"].to_list() == rows["age"].to_list() == sorted(rows["ein_raw"], reverse=True)
    assert rows["size_bmf"].reverse().to_list() == bmfkit.load(root=plain, columns="size")["size"].to_list()
    assert bmfkit.sql("select count(distinct size) from bmf where state = 'WY'", root=own).item() == 40
    counts = bmfkit.count(["vintage", "share", "is_covered", "release_date"], root=own, ein=70000001)
    assert counts.select("share", "release_date", "share_bmf", "is_covered_bmf").row(0) == (
        "070000001",
        "070000001",
        1,
        True,
    )
