"""Values must not change without a new rule version, or stored months would wrongly count as up to date.

When one of these tests fails, raise the version of that stage or reader, and add a line for the new version to
tests/frozen/digests.csv. Keep the old lines.
"""

import csv
import hashlib

import polars as pl
import pytest
from factory import TESTS

import bmfkit
from bmfkit.datasets.bmf.reader import VERSIONS
from bmfkit.datasets.registry import DATASETS
from bmfkit.transforms.stages import STAGES

FROZEN = TESTS / "frozen"

with (FROZEN / "digests.csv").open() as file:
    DIGESTS = {(row["rules"], int(row["version"])): row["digest"] for row in csv.DictReader(file)}


def digest_of(table):
    return hashlib.sha256(f"{list(table.schema.items())}{table.write_csv()}".encode()).hexdigest()[:16]


@pytest.mark.parametrize("stage", STAGES, ids=lambda stage: stage.name)
def test_a_stage_gives_the_values_of_its_version(stage):
    raw = pl.read_csv(FROZEN / "rows.csv.gz", infer_schema=False)
    added = getattr(bmfkit.transforms, f"transform_{stage.name}")(raw).drop(raw.columns)
    assert digest_of(added) == DIGESTS.get((stage.name, stage.version))


@pytest.mark.parametrize("layout", VERSIONS)
def test_a_reader_gives_the_values_of_its_version(layout):
    assert digest_of(bmfkit.read_raw(FROZEN / f"{layout}.csv")) == DIGESTS.get((f"{layout} reader", VERSIONS[layout]))


@pytest.mark.parametrize("name", ["pub78", "revocations"])
def test_a_list_gives_the_values_of_its_version(name):
    built = bmfkit.run(2026, 4, FROZEN / f"{name}.txt", dataset=name, accept="row_floor").paths["processed_parquet"]
    assert digest_of(pl.read_parquet(built)) == DIGESTS.get((name, DATASETS[name].stages[0].version))
