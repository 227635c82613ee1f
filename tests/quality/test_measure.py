"""Measuring tables that bmfkit wrote."""

import pytest

import bmfkit


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "processed/bmf_2026_04_processed.csv",
        "processed/bmf_2026_04_processed.parquet",
        "intermediate/bmf_2026_04_intermediate.parquet",
    ],
)
def test_validate_takes_any_output(sample, name):
    report = bmfkit.validate(sample / "data" / name)
    assert report.passed
    assert report.rows == 900
    assert report.post_validation["columns"]["ein"]["distinct"] == 900


def test_validate_names_a_missing_derived_column(sample):
    assert "org_kind" in bmfkit.validate(bmfkit.load().drop("org_kind")).with_status("failed")[0].seen
