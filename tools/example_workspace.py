"""Build the made-up workspace that the manual's examples run in, and cache it until the code changes.

Usage: python tools/example_workspace.py NEW_FOLDER
"""

import contextlib
import datetime as dt
import hashlib
import importlib.metadata
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import time_machine
from filelock import FileLock

PROJECT = Path(__file__).resolve().parent.parent
CACHE = PROJECT / ".cache/examples"
MADE_UP_YEAR = PROJECT / "notebooks/made_up_year.py"
#: When the examples run. The April release is the newest, and is not yet old enough for a warning.
NOW = dt.datetime(2026, 5, 1, 12, tzinfo=dt.UTC)
#: What the manual shows in place of the temporary folder.
SHOWN_FOLDER = "/home/analyst/bmfdata"
#: How each temporary folder's path starts. With its 8 random characters, the path is as long as SHOWN_FOLDER on any
#: machine, so that the columns of a table stay aligned when the path is replaced.
FOLDER_PREFIX = f"{Path('/tmp').resolve()}/".ljust(len(SHOWN_FOLDER) - 8, "b")

GRANT_COLUMNS = ["Grantee", "EIN", "City", "State", "Amount", "Date paid"]
GRANTS = [
    ("Quillford Elementary PTA", "07-0000002", "Santa Fe", "NM", 2500, dt.date(2026, 3, 16)),
    ("Otterhollow Youth Orchestra", "07-0000004", "Philadelphia", "PA", 15000, dt.date(2026, 3, 20)),
    ("Ivyford Animal Rescue", "70000006", "Santa Fe", "NM", 5000, dt.date(2026, 3, 27)),  # Excel dropped the zero
    ("Saint Mary's Food Bank of Briarmere", None, "Phoenix", "AZ", 40000, dt.date(2026, 4, 2)),  # no EIN
    ("Briarvale Land Trust", "07-0000021", "Casper", "WY", 25000, dt.date(2026, 4, 6)),  # a typo for 07-0000012
    ("Briargate Chamber of Commerce", "07-0000005", "Seattle", "WA", 1000, dt.date(2026, 4, 15)),  # not a charity
    ("Cedarford Family Foundation", "07-0000025", "Phoenix", "AZ", 10000, dt.date(2026, 4, 17)),  # a private foundation
    ("Friends of the Ivyvale Museum", "07-0000902", "Philadelphia", "PA", 7500, dt.date(2026, 4, 21)),  # revoked
    ("Riverside Garden Project", None, "Tucson", "AZ", 3000, dt.date(2026, 4, 24)),  # in none of the IRS's lists
]


def freeze_clock(moment: dt.datetime) -> time_machine.Traveller:
    """Stop this process's clock, so that dates are fixed and every timing is zero."""
    time.perf_counter = time.time  # time-machine leaves this clock running
    return time_machine.travel(moment, tick=False).start()


def temporary_folder() -> tempfile.TemporaryDirectory:
    parent, _, prefix = FOLDER_PREFIX.rpartition("/")
    return tempfile.TemporaryDirectory(prefix=prefix, dir=parent)


def cached_workspace(environment: dict[str, str]) -> Path:
    """Return the workspace for today's code, after building it if necessary. Copy it before use."""
    workspace = CACHE / fingerprint()
    CACHE.parent.mkdir(exist_ok=True)
    with FileLock(CACHE.with_suffix(".lock")):
        if not workspace.exists():
            shutil.rmtree(CACHE, ignore_errors=True)
            with temporary_folder() as folder:
                subprocess.run([sys.executable, __file__, folder], env=environment, check=True)
                shutil.copytree(folder, CACHE / "partial").rename(workspace)
    return workspace


def fingerprint() -> str:
    digest = hashlib.sha256(importlib.metadata.version("polars").encode())
    for path in sorted([Path(__file__), MADE_UP_YEAR, *PROJECT.glob("bmfkit/**/*"), *PROJECT.glob("lookups/**/*.csv")]):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def build() -> None:
    """Fill the current folder with a year of the BMF, two months of the other lists, and a grant list."""
    import polars as pl

    import bmfkit

    clock = freeze_clock(NOW)
    runpy.run_path(str(MADE_UP_YEAR))["write_months"](Path("months"))
    clock.move_to(dt.datetime(2026, 3, 16, 6, 17, tzinfo=dt.UTC))
    # The lists are too short to pass their gates as anything but the sample, which is always built in sample/.
    Path("sample").symlink_to(".")
    bmfkit.backfill("2025-05", "2026-02", source="months", workers=1)
    for month in (3, 4):
        clock.move_to(dt.datetime(2026, month, 16, 7, 17, tzinfo=dt.UTC))
        bmfkit.run(source=f"months/2026-0{month}.csv")
        for dataset in ("pub78", "revocations"):
            clock.shift(dt.timedelta(minutes=1))
            bmfkit.run(2026, month, sample=True, dataset=dataset)
    Path("sample").unlink()
    pl.DataFrame(GRANTS, schema=GRANT_COLUMNS, orient="row").write_csv("grantees.csv")
    write_workbook("grantees.xlsx")


def write_workbook(path: str) -> None:
    import openpyxl

    workbook = openpyxl.Workbook()
    workbook.active.title = "Grants"
    for row in [GRANT_COLUMNS, *GRANTS]:
        workbook.active.append(row)
    workbook.save(path)


if __name__ == "__main__":
    if len(sys.argv) != 2 or any(Path(sys.argv[1]).glob("*")):
        sys.exit(__doc__)
    os.environ.pop("BMFKIT_ROOT", None)  # Made-up months must never go into a real workspace.
    Path(sys.argv[1]).mkdir(exist_ok=True)
    with contextlib.chdir(sys.argv[1]):
        build()
