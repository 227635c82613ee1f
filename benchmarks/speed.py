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
import warnings
from pathlib import Path
from typing import NamedTuple

import polars as pl
from inputs import typed_list, write_lists, write_months, write_tenfold

import bmfkit
from bmfkit.core.vintage import shift

STATE_ROWS = 20_000
LAST = "2026-04"
REPEATS = 3

FLOOR = """
import sys, time, polars as pl
source, intermediate, folder = sys.argv[1:]
table = pl.read_parquet(intermediate).rechunk()
processed = table.select(table.columns[28:])
started, busy = time.perf_counter(), time.process_time()
pl.read_csv(source, infer_schema=False)
table.write_parquet(folder + "/a.parquet", compression="zstd", compression_level=1)
processed.write_parquet(folder + "/b.parquet", compression="zstd", compression_level=1)
processed.write_csv(folder + "/c.csv")
print(time.perf_counter() - started, time.process_time() - busy, 0)
"""
# A child inherits its parent's peak memory, so a small go-between starts it.
MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss / 2**20)
"""


class Cost(NamedTuple):
    seconds: float
    processor: float = 0
    gib: float = 0


def python(*arguments: object) -> Cost:
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return Cost(*map(float, done.stdout.split()))


def command(*arguments: object) -> Cost:
    return python("-c", MEASURE, sys.executable, "-m", "bmfkit", *arguments)


def median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def call(function) -> float:
    """The quickest of a few calls, or the one call if it is slow."""
    times: list[float] = []
    while len(times) < REPEATS and sum(times) < 3:
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times)


def cold_runs(source: Path, root: Path) -> dict[str, Cost]:
    """Cold runs and floors in turn, so that all meet the same machine. Medians."""
    runs, lean_runs, floors = [], [], []
    for _ in range(REPEATS):
        shutil.rmtree(root, ignore_errors=True)
        lean_runs.append(command("run", "--source", source, "--root", root, "--outputs", "parquet"))
        shutil.rmtree(root)
        runs.append(command("run", "--source", source, "--root", root))
        with tempfile.TemporaryDirectory() as folder:
            floors.append(python("-c", FLOOR, source, next(root.glob("data/intermediate/*.parquet")), folder))
    phases = {f"of which {phase['name']}": Cost(phase["seconds"]) for phase in bmfkit.runs(root)["phases"][-1]}
    return {
        "floor": median(floors),
        "cold run": median(runs),
        **phases,
        "cold run, `--outputs parquet`": median(lean_runs),
        "rerun, nothing changed": command("run", "--source", source, "--root", root),
        "validate": command("validate", source),
    }


def over_months(months: Path, root: Path, count: int) -> dict[str, Cost]:
    backfill = ["backfill", "--source", months, "--root", root]
    seconds, processor, gib = command(*backfill, "--to", shift(LAST, -1))
    half = root.with_name("half")
    (half / "data/processed").mkdir(parents=True)
    for path in sorted(root.glob("data/processed/*"))[: 3 * (count // 2)]:
        os.link(path, half / "data/processed" / path.name)
    part = command("unify", "--root", half)
    command("unify", "--root", root)
    command(*backfill)
    added, whole = command("unify", "--root", root), command("unify", "--force", "--root", root)
    return {
        "backfill, each month": Cost(seconds / (count - 1), processor / (count - 1), gib),
        f"unify {count // 2} months": part,
        f"unify {count} months": whole,
        "unify, adding a month": added,
    }


def for_checking(raw: pl.DataFrame, root: Path, folder: Path, seed: int) -> dict[str, Cost]:
    """What `match` and `check` need built, and the longest list of names."""
    year, month = LAST.split("-")
    build = ["run", "--year", year, "--month", month, "--root", root, "--accept", "row_floor"]
    lists = write_lists(raw, seed, folder)
    typed_list(raw, 100_000, seed).drop("ein").write_csv(names := folder / "many.csv")
    return {
        **{f"run, {name}": command(*build, "--dataset", name, "--source", path) for name, path in lists.items()},
        "first search, with the index": command("search", "food bank", "--root", root),
        "match up to 100,000 names": command("match", names, "-o", folder / "out.csv", "--root", root),
    }


def sizes(root: Path) -> str:
    def megabytes(pattern: str = "**/*") -> str:
        return f"{sum(path.stat().st_size for path in root.glob(pattern) if path.is_file()) / 1e6:,.0f} MB"

    whole = f"A month takes {megabytes()}, and its processed parquet {megabytes('data/processed/*.parquet')}."
    bmfkit.prune(root=root, yes=True)
    pruned = megabytes()
    bmfkit.prune(root=root, yes=True, csv=True)
    return f"{whole} `prune` leaves {pruned}, and `prune --csv` {megabytes()}."


def questions(raw: pl.DataFrame, source: Path, root: Path, built: Path, folder: Path, seed: int) -> dict[str, tuple]:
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
    named, names = typed_list(raw, 100_000, seed), typed_list(raw, 10_000, seed).drop("ein")
    named.write_csv(with_names := folder / "named.csv")
    names.write_csv(vendors := folder / "vendors.csv")
    cases = {
        "read_raw": (lambda: bmfkit.read_raw(source), None),
        "transform": (lambda: bmfkit.transform(raw), None),
        "activities, classifications": (lambda: (bmfkit.activities(raw), bmfkit.classifications(raw)), None),
        "validate": (lambda: bmfkit.validate(source), None),
        "load_checkpoint": (lambda: bmfkit.load_checkpoint("03_classification", root=built), None),
        "load everything": (bmfkit.load, None),
        "load one EIN": (lambda: bmfkit.load(ein=ein), ["export", "--ein", ein]),
        "load one state": (lambda: bmfkit.load(state="KY"), None),
        "export one state": (lambda: bmfkit.export(out, state="KY"), ["export", out, "--state", "KY"]),
        "count": (lambda: bmfkit.count("state,subsector"), ["count", "--by", "state,subsector"]),
        "count by county": (lambda: bmfkit.count("county"), ["count", "--by", "county"]),
        "the 20 largest": (lambda: bmfkit.load(sort="revenue", limit=20), ["export", "--sort=revenue", "--limit=20"]),
        "enrich up to 100,000 EINs": (lambda: bmfkit.enrich(mine), ["enrich", grantees, "-o", out]),
        "the same, with names": (lambda: bmfkit.enrich(named), ["enrich", with_names, "-o", out]),
        "match 10,000 names": (lambda: bmfkit.match(names), ["match", vendors, "-o", out]),
        "check up to 100,000 EINs": (lambda: bmfkit.check(mine), ["check", grantees, "-o", out]),
        "check one EIN": (lambda: bmfkit.check(ein), ["check", ein]),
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
    return {name: (call(function), words and command(*words).seconds) for name, (function, words) in cases.items()}


def measure(real: pl.DataFrame, rows: int, months: int, seed: int):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_months(real, rows, seed, [shift(LAST, back) for back in range(1 - months, 1)], folder / "months")
        source = folder / f"months/{LAST}.csv"
        runs = cold_runs(source, folder / "built") | over_months(folder / "months", folder / "root", months)
        raw = bmfkit.read_raw(source)
        runs |= for_checking(raw, folder / "root", folder, seed)
        return runs, questions(raw, source, folder / "root", folder / "built", folder, seed), sizes(folder / "built")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--rows", type=int, default=1_985_000)
    parser.add_argument("--months", type=int, default=12)
    parser.add_argument("--tenfold", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    warnings.simplefilter("ignore", bmfkit.BmfWarning)
    real = bmfkit.read_raw(Path(os.environ["BMFKIT_REAL_DATA"]) / "irs/2026-04")
    (small, small_calls, _), (large, large_calls, disk) = (
        measure(real, rows, options.months, options.seed) for rows in (STATE_ROWS, options.rows)
    )

    print(f"Seed {options.seed}; {os.cpu_count()} cores; polars {pl.__version__}.\n")
    floor = large["floor"].seconds
    print(f"| Run | {STATE_ROWS:,} rows | {options.rows:,} rows | Ratio to the floor | Processor time | Peak memory |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (seconds, processor, gib) in large.items():
        used = [f"{processor:.1f} s" if processor else "", f"{gib:.2f} GiB" if gib else ""]
        print(
            f"| {name} | {small[name].seconds:.2f} s | {seconds:.2f} s | {seconds / floor:.2f} | {' | '.join(used)} |"
        )
    print(f"\n{disk}")
    print("\n| Seconds | Call, small | Command, small | Call, large | Command, large | Large call to the floor |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, times in large_calls.items():
        cells = " | ".join("" if seconds is None else f"{seconds:.2f}" for seconds in (*small_calls[name], *times))
        print(f"| {name} | {cells} | {times[0] / floor:.3f} |")

    starts = {
        "import polars": ["-c", "import polars"],
        "import bmfkit": ["-c", "import bmfkit"],
        "bmfkit --help": ["-m", "bmfkit", "--help"],
    }
    times = {
        name: min(python("-c", MEASURE, sys.executable, *words).seconds for _ in range(5))
        for name, words in starts.items()
    }
    print(f"\nFrom the shell: {', '.join(f'`{name}` {seconds:.2f} s' for name, seconds in times.items())}.", flush=True)
    if options.tenfold:
        with tempfile.TemporaryDirectory() as name:
            write_tenfold(real, options.rows, options.seed, source := Path(name) / f"{LAST}.csv")
            seconds, _, memory = command("run", "--source", source, "--root", name)
        runs = seconds / large["cold run"].seconds
        print(f"\nTen times the rows: {seconds:.0f} s, {runs:.1f} cold runs, {memory:.2f} GiB.")


if __name__ == "__main__":
    main()
