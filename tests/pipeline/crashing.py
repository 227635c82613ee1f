"""Runs bmfkit in forked processes, and kills each one rename later than the last.

    crashing.py TEMPLATE SOURCE

Every trial starts from a copy of the workspace TEMPLATE, and leaves what remains of it in trial-N.
"""

import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

import pandera.polars  # noqa: F401  (imported once, here, instead of in every fork)

from bmfkit import run

template, source = sys.argv[1:]


def strike_at(number, root):
    seen = itertools.count(1)

    def hook(event, arguments):
        if event == "os.rename" and str(arguments[0]).startswith(root) and next(seen) >= number:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


for number in itertools.count(1):
    root = str(Path(f"trial-{number}").resolve())
    shutil.copytree(template, root)
    if (child := os.fork()) == 0:
        strike_at(number, root)
        run(2026, 4, source, root)
        os._exit(0)
    ended = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if ended == 0:
        break
    assert ended == -signal.SIGKILL, ended
