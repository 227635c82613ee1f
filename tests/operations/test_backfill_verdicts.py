"""A parallel backfill judges the months as if they had been run in order."""

import threading
import time

import pytest
from factory import organizations, write

import bmfkit

pytestmark = pytest.mark.slow
VERDICTS = ["built", "failed", "built", "failed", "built"]


@pytest.fixture
def months(root):
    """March has a quarter fewer rows than February and fails. April passes, and May fails against April."""
    for month, rows in {"02": 1200, "03": 900, "04": 1300, "05": 1000, "06": 1290}.items():
        write(organizations(rows), root / f"months/2025-{month}/eo_wy.csv")
    return "months"


def test_backfill_gives_the_verdicts_of_running_in_order_and_resumes(months, root, cli):
    assert bmfkit.backfill("2025-01", "2025-04", months, workers=3)["status"].to_list() == VERDICTS[:3]
    assert "2025-03, 2025-05" in cli("backfill", "--source", months, code=1).stderr.splitlines()[-1]
    assert bmfkit.runs().filter(status="built")["vintage"].to_list() == ["2025-02", "2025-04", "2025-06"]
    assert {path.suffix for path in root.glob("data/processed/*_processed.*")} == {".parquet"}
    assert not list(root.glob("checkpoints/*"))
    assert not list(root.glob("data/intermediate/*"))
    assert set(bmfkit.verify()["status"]) == {"ok"}


def test_backfill_on_a_cluster_survives_a_killed_worker(months, root):
    import psutil
    from distributed import Client, LocalCluster

    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    scheduler = {"dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            host="127.0.0.1", protocol="tcp", processes=True, scheduler_kwargs=scheduler, **settings
        ) as cluster,
        Client(cluster),
    ):
        victim = psutil.Process(cluster.workers[0].pid)

        def kill_midway():
            deadline = time.monotonic() + 60
            while len(list(root.glob("data/.*.scratch/*.parquet"))) < 4 and time.monotonic() < deadline:
                time.sleep(0.01)
            victim.kill()

        killer = threading.Thread(target=kill_midway)
        killer.start()
        result = bmfkit.backfill(source=months, scheduler=cluster.scheduler_address)
        assert not killer.is_alive()
    assert result["status"].to_list() == VERDICTS
    assert set(bmfkit.verify()["status"]) == {"ok"}
