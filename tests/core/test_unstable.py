import warnings
from pathlib import Path

import polars as pl
import pytest

import bmfkit


@pytest.mark.slow
def test_the_calls_that_polars_marks_unstable_are_all_in_one_file(tmp_path):
    with pl.Config(warn_unstable=True), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        bmfkit.run(sample=True, root=tmp_path)
        root = tmp_path / "sample"
        bmfkit.check(bmfkit.load(root=root, limit=5).select(name="org_name_display"), root=root)
        bmfkit.unified(root=root)
        bmfkit.search("food", root=root)
    callers = {Path(each.filename).name for each in caught if each.category is pl.exceptions.UnstableWarning}
    assert callers == {"unstable.py"}
