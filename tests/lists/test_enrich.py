"""Checking names against EINs with `enrich`."""

import polars as pl
import pytest
from named_organizations import build_workspace, ein

import bmfkit

# These workspaces cover only Wyoming, so a name that is not found comes with a warning.
ignore_not_found = pytest.mark.filterwarnings("ignore:.* not found in 2026-04:bmfkit.BmfWarning")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build_workspace(tmp_path_factory.mktemp("names"))


@pytest.mark.slow
@ignore_not_found
def test_enrich_catches_a_mistyped_ein(built, cli):
    rows = [
        (ein(1), "St. Mary's Food Bank", True, None),
        (ein(10), "St. Mary's Food Bank of Quillmoor", False, ein(1)),
        ("70-0000001", "St. Mary's Food Bank of Quillmoor", None, ein(1)),
        (ein(3), "Made-Up Order of the Sample, Cody Lodge 21", False, ein(4)),
        (ein(2), "Wrengate Memorial Hospital", False, None),
        (ein(8), "Big Horn County Planning Council", False, None),
        (ein(10), "Briargate Clinic", True, None),
        (ein(1), None, None, None),
    ]
    pl.DataFrame([row[:2] for row in rows], ["EIN", "Grantee"], orient="row").write_csv("grantees.csv")
    found = bmfkit.enrich("grantees.csv", root=built)
    assert found.select("EIN", "Grantee", "bmf_name_agrees", "bmf_suggested_ein").rows() == rows
    assert "4 names do not agree" in cli("enrich", "grantees.csv", "--root", built).stderr
    assert "bmf_name_agrees" not in bmfkit.enrich("grantees.csv", name="", root=built).columns
