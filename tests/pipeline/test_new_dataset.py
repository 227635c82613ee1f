"""A dataset is only a declaration: the runner builds one that it has never heard of."""

import polars as pl
import pytest
from factory import write

import bmfkit
from bmfkit.datasets.dataset import Dataset, given_source
from bmfkit.datasets.registry import DATASETS
from bmfkit.formats.csv_reader import LINE
from bmfkit.quality import change_gates, content_gates
from bmfkit.quality.measure import ProfileSpec
from bmfkit.quality.source_reader import FileAccount, Reader
from bmfkit.transforms.columns import Column
from bmfkit.transforms.recipe import transform
from bmfkit.transforms.stages import Stage

FIELDS = ["EIN", "NAME", "CITY", "STATE", "PRIZE"]


class Bars(Reader):
    def __init__(self, files, hints):
        super().__init__(FIELDS)
        self.files = files

    def batches(self):
        for file in self.files:
            rows = pl.read_csv(file, separator="|", has_header=False, schema=self.schema)
            self.accounts.append(FileAccount(file.name, "bars", FIELDS, lines=rows.height))
            yield self.counted(rows.with_row_index(LINE, 1))


@transform
def transform_prize(recipe):
    return [Column("prize_amount", pl.Int64, pl.col("PRIZE").cast(pl.Int64), "In dollars.", parses="PRIZE")]


PRIZES = Dataset(
    name="prizes",
    title="Prizes",
    find=lambda wanted: given_source(wanted, check=lambda path: None),
    sample=None,
    reader=Bars,
    reader_versions={"bars": 1},
    stages=[Stage("amounts", 1, [transform_prize])],
    profile_spec=ProfileSpec([Column(name, pl.String, pl.col(name), "") for name in FIELDS]),
    gates=[
        content_gates.has_rows,
        content_gates.rows_preserved,
        content_gates.unparsed_values,
        change_gates.nation_shrinks,
    ],
)


@pytest.mark.slow
def test_a_new_dataset_needs_no_edit_to_the_runner(root, build, monkeypatch):
    def run(month, rows):
        source = write("".join(f"{n}|FUND|CASPER|WY|{n}00\n" for n in range(rows)).encode(), root / f"{month}.txt")
        return bmfkit.run(source=source, dataset="prizes")

    monkeypatch.setitem(DATASETS, "prizes", PRIZES)
    build()
    result = run("2026-03", 30)
    assert result.paths["processed_parquet"] == root / "data/processed/prizes_2026_03_processed.parquet"
    assert pl.read_parquet(result.paths["processed_parquet"])["prize_amount"].max() == 2900
    assert run("2026-03", 30).status == "unchanged"
    with pytest.raises(bmfkit.GateError, match="nation_shrinks"):
        run("2026-04", 10)
    assert "prizes_2026_04_quality_report.html" in (root / "docs/quality-reports/index.html").read_text()
    assert bmfkit.verify().filter(vintage="2026-03")["status"].to_list() == ["ok"] * 7
    assert bmfkit.vintages()["vintage"].to_list() == ["2026-04"]
