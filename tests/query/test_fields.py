"""Every short name means the same as a filter, a grouping, a column, a sort key and in SQL."""

from collections import Counter

import polars as pl
import pytest

import bmfkit
from bmfkit.query.fields import AMOUNTS, SHORT_NAMES, UNSTORED
from bmfkit.query.filter_spec import FILTER_TYPES
from bmfkit.transforms import estimate_subsector

pytestmark = pytest.mark.filterwarnings("ignore::bmfkit.BmfWarning")


def column(name, **arguments):
    return bmfkit.load(columns=name, **arguments)[name]


@pytest.mark.parametrize("name", UNSTORED)
def test_a_name_has_the_same_values_everywhere(sample, name):
    values = column(name)
    assert len(values) == 900
    assert Counter(bmfkit.sql(f'select "{name}" from bmf')[name]) == Counter(values)
    assert Counter(column(name, sort=f"+{name}").head(50)) == Counter(values.sort(nulls_last=True).head(50))
    if name not in AMOUNTS:
        counts = bmfkit.count(name).filter(pl.col("count") > 0).group_by(name).agg(pl.sum("count"))
        assert dict(counts.rows()) == Counter(values)


@pytest.mark.parametrize("name", sorted(SHORT_NAMES.keys() & FILTER_TYPES.keys()))
def test_a_value_of_the_column_works_as_the_filter(sample, name):
    value = column(name).drop_nulls().mode().sort()[0]
    assert column(name, **{name: value}).to_list() == [value] * (column(name) == value).sum()


def test_the_estimate_is_that_of_the_transform(sample):
    expected = estimate_subsector(bmfkit.load(state="PA")).select("ein", "subsector_estimated", "subsector_confidence")
    assert bmfkit.load(state="PA", columns=expected.columns).equals(expected)
    sure = expected.remove(pl.col("subsector_confidence") < 0.8).filter(subsector_estimated="EDU")
    found = column("ein", subsector_estimated="education", min_subsector_confidence=0.8, state="PA")
    assert found.to_list() == sure["ein"].to_list()


def test_a_query_without_the_estimate_does_not_compute_it(sample):
    assert "subsector_confidence" not in bmfkit.scan(subsector="ART", columns="size,subsector_label").explain()


def test_sql_sorts_bands_in_order_and_keeps_its_own_aliases(sample):
    sizes = bmfkit.sql("select size from bmf group by size order by size")["size"]
    assert sizes.to_list() == bmfkit.count("size")["size"].to_list()
    assert bmfkit.sql("select org_kind as size from bmf group by size order by size")["size"][0] == "other_exempt"
    assert bmfkit.sql("select * from bmf").columns == bmfkit.load().columns


def test_sql_runs_each_statement_once(sample):
    query = "create table t as select 1; insert into t select 2 from bmf where state = 'WY'; select count(*) + ? from t"
    assert bmfkit.sql(query, [1000]).item() == 1051


def test_other_calls_take_the_names_too(sample):
    names = ["ein", "state", "size", "age", "subsector_estimated_label"]
    expected = bmfkit.load(state="WY", columns=names).rows()
    enriched = bmfkit.enrich({"EIN": [row[0] for row in expected]}, columns=names[1:])
    assert enriched.drop("bmf_match").rows() == expected
