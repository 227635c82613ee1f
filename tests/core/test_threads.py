import threading
from functools import partial

import pytest

from bmfkit.core.progress import Progress
from bmfkit.core.threads import CancellableProgress, Cancelled, in_parallel


def test_results_come_in_the_order_of_the_jobs():
    assert in_parallel([partial(pow, number, 2) for number in range(6)], at_once=3) == [0, 1, 4, 9, 16, 25]


def test_a_failure_is_raised_without_waiting_for_the_other_jobs():
    release = threading.Event()
    finished = []
    with pytest.raises(ZeroDivisionError):
        in_parallel([lambda: finished.append(release.wait(10)), lambda: 1 / 0])
    assert finished == []
    release.set()


def test_cancelled_work_stops_at_its_next_report():
    progress = CancellableProgress(Progress())
    with progress.task("download") as report:
        report(1)
        progress.cancel()
        with pytest.raises(Cancelled):
            report(2)
