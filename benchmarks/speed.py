"""Time every call and command on a small and a large input, as ratios to the floor measured in the same run.

    python benchmarks/speed.py [--seed N] [--rows N] [--months N] [--no-tenfold]

Needs BMFKIT_REAL_DATA, and about 45 GB of temporary space at the default size. Prints Markdown.
"""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
from inputs import write_months, write_tenfold

import bmfkit
from bmfkit.vintage import shift

STATE_ROWS = 20_000
LAST = "2026-04"
REPEATS = 3

FLOOR = """
import sys, time, polars as pl
source, intermediate, folder = sys.argv[1:]
table = pl.read_parquet(intermediate).rechunk()
processed = table.select(table.columns[28:])
started = time.perf_counter()
pl.read_csv(source, infer_schema=False)
table.write_parquet(folder + "/a.parquet", compression="zstd", compression_level=1)
processed.write_parquet(folder + "/b.parquet", compression="zstd", compression_level=1)
processed.write_csv(folder + "/c.csv")
print(time.perf_counter() - started)
"""
# A child inherits its parent's peak memory, so a small go-between starts it.
MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20)
"""


def python(*arguments: object) -> list[float]:
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return list(map(float, done.stdout.split()))


def command(*arguments: object) -> list[float]:
    """Seconds and peak GiB of a bmfkit command."""
    return python("-c", MEASURE, sys.executable, "-m", "bmfkit", *arguments)


def call(function) -> float:
    """The quickest of a few calls, or the one call if it is slow."""
    times: list[float] = []
    while len(times) < REPEATS and sum(times) < 3:
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times)


def cold_runs(source: Path, root: Path) -> dict[str, float]:
    """Cold runs and floors in turn, so that both meet the same machine. Medians."""
    runs, floors = [], []
    for _ in range(REPEATS):
        shutil.rmtree(root, ignore_errors=True)
        runs.append(command("run", "--source", source, "--root", root))
        with tempfile.TemporaryDirectory() as folder:
            floors += python("-c", FLOOR, source, next(root.glob("data/intermediate/*.parquet")), folder)
    phases = {f"of which {phase['name']}": phase["seconds"] for phase in bmfkit.runs(root)["phases"][-1]}
    return {
        "floor": statistics.median(floors),
        "cold run": statistics.median(seconds for seconds, _ in runs),
        **phases,
        "rerun, nothing changed": command("run", "--source", source, "--root", root)[0],
        "GiB cold run": max(memory for _, memory in runs),
    }


def over_months(months: Path, root: Path, count: int) -> dict[str, float]:
    backfill = ["backfill", "--source", months, "--root", root]
    seconds = command(*backfill, "--to", shift(LAST, -1))[0]
    half = root.with_name("half")
    (half / "data/processed").mkdir(parents=True)
    for path in sorted(root.glob("data/processed/*"))[: 3 * (count // 2)]:
        os.link(path, half / "data/processed" / path.name)
    part = command("unify", "--root", half)
    command("unify", "--root", root)
    command(*backfill)
    added, whole = command("unify", "--root", root), command("unify", "--force", "--root", root)
    return {
        "backfill, each month": seconds / (count - 1),
        f"unify {count // 2} months": part[0],
        f"unify {count} months": whole[0],
        "unify, adding a month": added[0],
        f"GiB unify {count // 2} months": part[1],
        f"GiB unify {count} months": whole[1],
    }


def questions(source: Path, root: Path, built: Path, folder: Path) -> dict[str, tuple[float | None, float | None]]:
    """Seconds for each call and for its command. `built` has a full run; `root` has the months."""
    os.environ["BMFKIT_ROOT"] = str(root)
    eins = bmfkit.load(columns="ein")
    ein, mine = eins["ein"][eins.height // 2], eins.sample(min(100_000, eins.height), seed=0)
    mine.write_csv(grantees := folder / "grantees.csv")
    (spec := folder / "spec.toml").write_text(
        'one_per = "address"\n[area]\nstate = "KY"\n[filters]\nsubsector = "ART"\n'
    )
    query, out, text = (
        "select org_kind, sum(revenue_amount) from bmf group by 1",
        folder / "out.csv",
        "st marys food bank",
    )
    raw = bmfkit.read_raw(source)
    cases = {
        "read_raw": (lambda: bmfkit.read_raw(source), None),
        "transform": (lambda: bmfkit.transform(raw), None),
        "activities, classifications": (lambda: (bmfkit.activities(raw), bmfkit.classifications(raw)), None),
        "validate": (lambda: bmfkit.validate(source), ["validate", source]),
        "load_checkpoint": (lambda: bmfkit.load_checkpoint("03_classification", root=built), None),
        "load everything": (bmfkit.load, None),
        "load one EIN": (lambda: bmfkit.load(ein=ein), ["export", "--ein", ein]),
        "load one state": (lambda: bmfkit.load(state="KY"), None),
        "export one state": (lambda: bmfkit.export(out, state="KY"), ["export", out, "--state", "KY"]),
        "count": (lambda: bmfkit.count("state,subsector"), ["count", "--by", "state,subsector"]),
        "count by county": (lambda: bmfkit.count("county"), ["count", "--by", "county"]),
        "the 20 largest": (lambda: bmfkit.load(sort="revenue", limit=20), ["export", "--sort=revenue", "--limit=20"]),
        "enrich up to 100,000 EINs": (lambda: bmfkit.enrich(mine), ["enrich", grantees, "-o", out]),
        "search": (lambda: bmfkit.search(text), ["search", text]),
        "show": (lambda: bmfkit.show(ein), ["show", ein]),
        "explain": (lambda: bmfkit.explain(ein), ["show", ein, "--lineage"]),
        "cohort": (lambda: bmfkit.cohort(spec), ["cohort", spec]),
        "sql": (lambda: bmfkit.sql(query), ["sql", query]),
        "diff": (bmfkit.diff, ["diff"]),
        "history": (lambda: bmfkit.history(ein), ["history", ein]),
        "unified, up to date": (bmfkit.unified, ["unify"]),
        "panel": (bmfkit.panel, ["panel", "-o", out]),
        "panel by tax year": (lambda: bmfkit.panel("tax_year"), ["panel", "--by", "tax_year", "-o", out]),
        "status": (lambda: bmfkit.status(root=built), ["status", "--root", built]),
        "verify": (lambda: bmfkit.verify(root=built), ["verify", "--root", built]),
        "prune": (lambda: bmfkit.prune(root=built), ["prune", "--root", built]),
        "vintages": (bmfkit.vintages, ["list"]),
        "runs": (bmfkit.runs, ["log"]),
        "dictionary": (bmfkit.dictionary, ["dictionary"]),
        "lookup": (lambda: bmfkit.lookup("ntee_code"), ["lookups", "ntee_code"]),
    }
    return {name: (call(function), words and command(*words)[0]) for name, (function, words) in cases.items()}


def measure(real: pl.DataFrame, rows: int, months: int, seed: int):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_months(real, rows, seed, [shift(LAST, back) for back in range(1 - months, 1)], folder / "months")
        source = folder / f"months/{LAST}.csv"
        runs = cold_runs(source, folder / "built") | over_months(folder / "months", folder / "root", months)
        return runs, questions(source, folder / "root", folder / "built", folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--rows", type=int, default=1_985_000)
    parser.add_argument("--months", type=int, default=12)
    parser.add_argument("--tenfold", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    real = bmfkit.read_raw(Path(os.environ["BMFKIT_REAL_DATA"]) / "irs/2026-04")
    (small, small_calls), (large, large_calls) = (
        measure(real, rows, options.months, options.seed) for rows in (STATE_ROWS, options.rows)
    )

    print(f"Seed {options.seed}; {os.cpu_count()} cores; polars {pl.__version__}.\n")
    print(f"| Run | {STATE_ROWS:,} rows | {options.rows:,} rows | Ratio to the floor |\n|---|--:|--:|--:|")
    for name, value in large.items():
        if name.startswith("GiB"):
            print(f"| peak memory,{name[3:]} | {small[name]:.2f} GiB | {value:.2f} GiB | |")
        else:
            print(f"| {name} | {small[name]:.2f} s | {value:.2f} s | {value / large['floor']:.2f} |")
    print("\n| Seconds | Call, small | Command, small | Call, large | Command, large | Large call to the floor |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, times in large_calls.items():
        cells = " | ".join("" if seconds is None else f"{seconds:.2f}" for seconds in (*small_calls[name], *times))
        print(f"| {name} | {cells} | {times[0] / large['floor']:.3f} |")

    starts = {
        "import polars": ["-c", "import polars"],
        "import bmfkit": ["-c", "import bmfkit"],
        "bmfkit --help": ["-m", "bmfkit", "--help"],
    }
    times = {
        name: min(python("-c", MEASURE, sys.executable, *words)[0] for _ in range(5)) for name, words in starts.items()
    }
    print(f"\nFrom the shell: {', '.join(f'`{name}` {seconds:.2f} s' for name, seconds in times.items())}.", flush=True)
    if options.tenfold:
        with tempfile.TemporaryDirectory() as name:
            write_tenfold(real, options.rows, options.seed, source := Path(name) / f"{LAST}.csv")
            seconds, memory = command("run", "--source", source, "--root", name)
        print(f"\nTen times the rows: {seconds:.0f} s, {seconds / large['cold run']:.1f} cold runs, {memory:.2f} GiB.")


if __name__ == "__main__":
    main()
