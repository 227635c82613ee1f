"""Ctrl-C ends any wait at once."""

import signal
import subprocess
import sys
import threading

import pytest
from distributed import LocalCluster
from factory import organizations, write
from servers import Quiet, serving

import bmfkit

COMMAND = [sys.executable, "-m", "bmfkit"]


def start(*arguments):
    """A test runner in the background ignores SIGINT, and its children would inherit that."""
    return subprocess.Popen(
        [*COMMAND, *arguments],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def interrupt(process):
    process.send_signal(signal.SIGINT)
    try:
        _, said = process.communicate(timeout=15)
    finally:
        process.kill()
    assert process.returncode == 130, said
    assert "Traceback" not in said, said


class Stalling(Quiet):
    def do_GET(self):
        self.answer(200, b"EIN", {"Content-Length": 1000, "Last-Modified": "Mon, 13 Apr 2026 04:00:00 GMT"})
        if self.command == "GET":
            self.server.has_begun.set()
            self.server.may_end.wait(60)

    do_HEAD = do_GET


@pytest.mark.slow
@pytest.mark.posix
def test_during_a_stalled_download(root):
    with serving(Stalling, has_begun=threading.Event(), may_end=threading.Event()) as server:
        process = start("run", "--irs-url", server.url)
        assert server.has_begun.wait(60)
        interrupt(process)
        server.may_end.set()
    assert list(root.glob("data/raw/**/*")) == []
    assert bmfkit.runs()["error"].to_list() == ["KeyboardInterrupt"]


@pytest.mark.slow
@pytest.mark.posix
def test_on_a_cluster_with_no_workers(root):
    write(organizations(), root / "months/2026-04.csv")
    settings = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=0, host="127.0.0.1", protocol="tcp", processes=True, **settings) as cluster:
        process = start("backfill", "--source", "months", "--scheduler", cluster.scheduler_address)
        assert "has no workers" in process.stderr.readline()
        interrupt(process)
    assert bmfkit.runs()["error"].to_list() == ["KeyboardInterrupt"]
