import pytest
from factory import rows

import bmfkit
from bmfkit.core.layout import IRS_COLUMNS


@pytest.mark.parametrize("prepare", [lambda raw: raw, lambda raw: bmfkit.transform(raw).drop(IRS_COLUMNS)])
def test_long_tables_have_a_row_for_each_code(prepare):
    frame = prepare(
        rows({"EIN": "1", "ACTIVITY": "1999000", "SUBSECTION": "3", "CLASSIFICATION": "1020"}, {"EIN": "2"})
    )
    assert bmfkit.activities(frame).rows() == [
        ("00-0000001", "001", "Church, synagogue, etc.", "Religious Activities"),
        ("00-0000001", "999", None, None),
    ]
    assert bmfkit.classifications(frame.lazy()).collect().rows() == [
        ("00-0000001", 3, 1, "Charitable Organization"),
        ("00-0000001", 3, 2, "Educational Organization"),
    ]
