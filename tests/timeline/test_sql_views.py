"""The SQL views, in a workspace with an awkward path."""

import pytest
from factory import organizations, write

import bmfkit


@pytest.mark.slow
def test_sql_has_every_view_and_parameters_stay_data(root):
    odd = root / "o'brien [x]" / "ein=1"
    for month, count in ((3, 30), (4, 31)):
        bmfkit.run(2026, month, write(organizations(count), root / f"{month}.csv"), odd)

    def one(query, params=None):
        return bmfkit.sql(query, params, root=odd).rows()

    assert one("select vintage, count(*) from bmf_all group by 1 order by 1") == [("2026-03", 30), ("2026-04", 31)]
    assert one("select count(*) from bmf where org_addr_state = ?", ["WY' or '1'='1"]) == [(0,)]
    assert one("select count(*) from bmf join foundation_code f on f.code = bmf.foundation_code") == [(31,)]
    assert one("select sum(rows) from runs") == [(61,)]
    with pytest.raises(bmfkit.UsageError, match="nonsense"):
        one("select nonsense from bmf")
