"""Time every call and command on a small and a large input, as ratios to the floor measured in the same run.

The floor is the time that polars alone takes to read the source and write a run's three output files.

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
from collections.abc import Iterable
from functools import partial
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
# A child process inherits its parent's peak memory, so this small script starts each command that is measured.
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


def run_python(*arguments: object) -> Cost:
    """Run a script that prints its own cost."""
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return Cost(*map(float, done.stdout.split()))


def command(*arguments: object) -> Cost:
    return run_python("-c", MEASURE, sys.executable, "-m", "bmfkit", *arguments)


def median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def time_call(function) -> float:
    """Return the fastest time of a few calls. A slow function is called only once."""
    times: list[float] = []
    while len(times) < REPEATS and sum(times) < 3:
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times)


def cold_runs(source: Path, root: Path) -> dict[str, Cost]:
    """Return the median costs of cold runs and of the floor. They alternate, so that other load affects all alike."""
    runs = []
    lean_runs = []
    floors = []
    for _ in range(REPEATS):
        shutil.rmtree(root, ignore_errors=True)
        lean_runs.append(command("run", "--source", source, "--root", root, "--outputs", "parquet"))
        shutil.rmtree(root)
        runs.append(command("run", "--source", source, "--root", root))
        with tempfile.TemporaryDirectory() as folder:
            floors.append(run_python("-c", FLOOR, source, next(root.glob("data/intermediate/*.parquet")), folder))
    phases = {f"of which {phase['name']}": Cost(phase["seconds"]) for phase in bmfkit.runs(root)["phases"][-1]}
    del phases["of which intermediate"]  # its time is part of the next phase's
    return {
        "floor": median(floors),
        "cold run": median(runs),
        **phases,
        "cold run, `--outputs parquet`": median(lean_runs),
        "rerun, nothing changed": command("run", "--source", source, "--root", root),
        "validate": command("validate", source),
    }


def link_months(root: Path, target: Path, vintages: Iterable[str]) -> None:
    """Make a workspace that has only some of another workspace's months."""
    (target / "data/processed").mkdir(parents=True)
    for vintage in vintages:
        for path in root.glob(f"data/processed/bmf_{vintage.replace('-', '_')}_*"):
            os.link(path, target / "data/processed" / path.name)


def over_months(months: Path, root: Path, count: int) -> dict[str, Cost]:
    """Measure backfill and unify. The last month is built separately, to time adding it to the unified table."""
    backfill = ["backfill", "--source", months, "--root", root]
    seconds, processor, gib = command(*backfill, "--to", shift(LAST, -1))
    half = root.with_name("half")
    link_months(root, half, bmfkit.vintages(root)["vintage"].sort().head(count // 2))
    part = command("unify", "--root", half)
    command("unify", "--root", root)
    command(*backfill)
    added = command("unify", "--root", root)
    whole = command("unify", "--force", "--root", root)
    return {
        "backfill, each month": Cost(seconds / (count - 1), processor / (count - 1), gib),
        f"unify {count // 2} months": part,
        f"unify {count} months": whole,
        "unify, adding a month": added,
    }


def matching_setup(raw: pl.DataFrame, root: Path, folder: Path, seed: int) -> dict[str, Cost]:
    """Measure building the lists and the index that `match` and `check` need."""
    year, month = LAST.split("-")
    build = ["run", "--year", year, "--month", month, "--root", root, "--accept", "row_floor"]
    lists = write_lists(raw, seed, folder)
    return {
        **{f"run, {name}": command(*build, "--dataset", name, "--source", path) for name, path in lists.items()},
        "first search, with the index": command("search", "food bank", "--root", root),
    }


def disk_use(root: Path) -> str:
    def megabytes(pattern: str = "**/*") -> str:
        return f"{sum(path.stat().st_size for path in root.glob(pattern) if path.is_file()) / 1e6:,.0f} MB"

    whole = f"A month takes {megabytes()}, and its processed parquet {megabytes('data/processed/*.parquet')}."
    bmfkit.prune(root=root, yes=True)
    pruned = megabytes()
    bmfkit.prune(root=root, yes=True, csv=True)
    return f"{whole} `prune` leaves {pruned}, and `prune --csv` {megabytes()}."


def time_queries(raw: pl.DataFrame, source: Path, root: Path, built: Path, folder: Path, seed: int) -> dict[str, tuple]:
    """Time each call, and its command if it has one. `built` has one full run, and `root` has every month."""
    os.environ["BMFKIT_ROOT"] = str(root)
    eins = bmfkit.load(columns="ein")
    ein = eins["ein"][eins.height // 2]
    mine = eins.sample(min(100_000, eins.height), seed=0)
    named = typed_list(raw, 100_000, seed)
    names = typed_list(raw, 10_000, seed).drop("ein")
    # The published figures are for Kentucky, but the real data may have only other states.
    state = "KY" if "KY" in raw["STATE"] else raw["STATE"].drop_nulls().mode().min()
    query = "select org_kind, sum(revenue_amount) from bmf group by 1"
    text = "st marys food bank"
    day = f"{LAST}-30"  # when the lists were current

    out = folder / "out.csv"
    grantees = folder / "grantees.csv"
    with_names = folder / "named.csv"
    vendors = folder / "vendors.csv"
    many_vendors = folder / "many_vendors.csv"
    page = folder / "profile.html"
    two_months = folder / "two_months"
    link_months(root, two_months, [shift(LAST, -1), LAST])
    spec = folder / "spec.toml"
    mine.write_csv(grantees)
    named.write_csv(with_names)
    names.write_csv(vendors)
    named.drop("ein").write_csv(many_vendors)
    spec.write_text(f'one_per = "address"\n[area]\nstate = "{state}"\n[filters]\nsubsector = "ART"\n')

    cases = {
        "read_raw": (lambda: bmfkit.read_raw(source), None),
        "transform": (lambda: bmfkit.transform(raw), None),
        "activities, classifications": (lambda: (bmfkit.activities(raw), bmfkit.classifications(raw)), None),
        "validate": (lambda: bmfkit.validate(source), None),
        "load_checkpoint": (lambda: bmfkit.load_checkpoint("03_classification", root=built), None),
        "load everything": (bmfkit.load, None),
        "load one EIN": (lambda: bmfkit.load(ein=ein), ["export", "--ein", ein]),
        "load one state": (lambda: bmfkit.load(state=state), None),
        "export one state": (lambda: bmfkit.export(out, state=state), ["export", out, "--state", state]),
        "count": (lambda: bmfkit.count("state,subsector"), ["count", "--by", "state,subsector"]),
        **{
            f"count by {name}": (partial(bmfkit.count, name), ["count", "--by", name])
            for name in ("county", "size", "age", "subsector_estimated", "vintage")
        },
        "profile of one state, 2 months": (
            lambda: bmfkit.profile(state=state, root=two_months).save(page),
            ["profile", "--state", state, "-o", page, "--root", two_months],
        ),
        "profile of everything, 2 months": (
            lambda: bmfkit.profile(root=two_months).save(page),
            ["profile", "-o", page, "--root", two_months],
        ),
        "profile of one state": (
            lambda: bmfkit.profile(state=state).save(page),
            ["profile", "--state", state, "-o", page],
        ),
        "the 20 largest": (lambda: bmfkit.load(sort="revenue", limit=20), ["export", "--sort=revenue", "--limit=20"]),
        "enrich up to 100,000 EINs": (lambda: bmfkit.enrich(mine), ["enrich", grantees, "-o", out]),
        "enrich up to 100,000 EINs with names": (lambda: bmfkit.enrich(named), ["enrich", with_names, "-o", out]),
        "match 10,000 names": (lambda: bmfkit.match(names), ["match", vendors, "-o", out]),
        "match up to 100,000 names": (lambda: bmfkit.match(named.drop("ein")), ["match", many_vendors, "-o", out]),
        "check up to 100,000 EINs": (
            lambda: bmfkit.check(mine, as_of=day),
            ["check", grantees, "-o", out, "--as-of", day],
        ),
        "check up to 100,000 EINs with names": (
            lambda: bmfkit.check(named, as_of=day),
            ["check", with_names, "-o", out, "--as-of", day],
        ),
        "check one EIN": (lambda: bmfkit.check(ein, as_of=day), ["check", ein, "--as-of", day]),
        "search": (lambda: bmfkit.search(text), ["search", text]),
        "show": (lambda: bmfkit.show(ein), ["show", ein]),
        "explain": (lambda: bmfkit.explain(ein), ["show", ein, "--lineage"]),
        "cohort": (lambda: bmfkit.cohort(spec), ["cohort", spec]),
        "sql": (lambda: bmfkit.sql(query), ["sql", query]),
        "diff, 2 months": (lambda: bmfkit.diff(root=two_months), ["diff", "--root", two_months]),
        "diff": (bmfkit.diff, ["diff"]),
        "history": (lambda: bmfkit.history(ein), ["history", ein]),
        "unified, up to date": (bmfkit.unified, ["unify"]),
        "spells": (bmfkit.spells, ["spells", "-o", out]),
        "births and exits": (bmfkit.births_and_exits, ["births-and-exits"]),
        "panel": (bmfkit.panel, ["panel", "-o", out]),
        "panel by tax year": (lambda: bmfkit.panel("tax_year"), ["panel", "--by", "tax_year", "-o", out]),
        "status": (lambda: bmfkit.status(root=built), ["status", "--root", built]),
        "verify": (lambda: bmfkit.verify(root=built), ["verify", "--root", built]),
        "prune": (lambda: bmfkit.prune(root=built), ["prune", "--root", built]),
        "vintages": (bmfkit.vintages, ["list"]),
        "runs": (bmfkit.runs, ["log"]),
        "citation": (bmfkit.citation, ["citation"]),
        "dictionary": (bmfkit.dictionary, ["dictionary"]),
        "lookup": (lambda: bmfkit.lookup("ntee_code"), ["lookups", "ntee_code"]),
    }
    times = {}
    for name, (function, arguments) in cases.items():
        times[name] = (time_call(function), command(*arguments) if arguments else None)
    return times


class Results(NamedTuple):
    runs: dict[str, Cost]
    calls: dict[str, tuple]
    disk_use: str


def measure(real: pl.DataFrame, rows: int, months: int, seed: int) -> Results:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        built = folder / "built"
        root = folder / "root"
        write_months(real, rows, seed, [shift(LAST, back) for back in range(1 - months, 1)], folder / "months")
        source = folder / f"months/{LAST}.csv"
        runs = cold_runs(source, built) | over_months(folder / "months", root, months)
        raw = bmfkit.read_raw(source)
        runs |= matching_setup(raw, root, folder, seed)
        calls = time_queries(raw, source, root, built, folder, seed)
        return Results(runs, calls, disk_use(built))


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |")


def print_runs(small: Results, large: Results, large_rows: int) -> None:
    floor = large.runs["floor"].seconds
    print(f"| Run | {STATE_ROWS:,} rows | {large_rows:,} rows | Ratio to the floor | Processor time | Peak memory |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, cost in large.runs.items():
        print_row(
            name,
            f"{small.runs[name].seconds:.2f} s",
            f"{cost.seconds:.2f} s",
            f"{cost.seconds / floor:.2f}",
            f"{cost.processor:.1f} s" if cost.processor else "",
            f"{cost.gib:.2f} GiB" if cost.gib else "",
        )


def print_calls(small: Results, large: Results) -> None:
    floor = large.runs["floor"].seconds
    headings = ["Call, small", "Command, small", "Call, large", "Command, large"]
    print_row("Query", *headings, "Call to floor", "Command to floor", "Command's memory")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for name, (call_seconds, cost) in large.calls.items():
        small_seconds, small_cost = small.calls[name]
        print_row(
            name,
            f"{small_seconds:.2f} s",
            f"{small_cost.seconds:.2f} s" if cost else "",
            f"{call_seconds:.2f} s",
            f"{cost.seconds:.2f} s" if cost else "",
            f"{call_seconds / floor:.2f}",
            f"{cost.seconds / floor:.2f}" if cost else "",
            f"{cost.gib:.2f} GiB" if cost else "",
        )


def print_startup_times() -> None:
    cases = {
        "import polars": ["-c", "import polars"],
        "import bmfkit": ["-c", "import bmfkit"],
        "bmfkit --help": ["-m", "bmfkit", "--help"],
    }
    times = []
    for name, arguments in cases.items():
        seconds = min(run_python("-c", MEASURE, sys.executable, *arguments).seconds for _ in range(5))
        times.append(f"`{name}` {seconds:.2f} s")
    print(f"\nFrom the shell: {', '.join(times)}.", flush=True)


def print_tenfold(real: pl.DataFrame, rows: int, seed: int, cold_run: Cost) -> None:
    with tempfile.TemporaryDirectory() as root:
        source = Path(root) / f"{LAST}.csv"
        write_tenfold(real, rows, seed, source)
        cost = command("run", "--source", source, "--root", root)
    ratio = cost.seconds / cold_run.seconds
    print(f"\nTen times the rows: {cost.seconds:.0f} s, {ratio:.1f} cold runs, {cost.gib:.2f} GiB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--rows", type=int, default=1_985_000)
    parser.add_argument("--months", type=int, default=12)
    parser.add_argument("--tenfold", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    warnings.simplefilter("ignore", bmfkit.BmfWarning)
    real = bmfkit.read_raw(Path(os.environ["BMFKIT_REAL_DATA"]) / "irs/2026-04")
    small = measure(real, STATE_ROWS, options.months, options.seed)
    large = measure(real, options.rows, options.months, options.seed)

    print(f"Seed {options.seed}; {os.cpu_count()} cores; polars {pl.__version__}.\n")
    print_runs(small, large, options.rows)
    print(f"\n{large.disk_use}\n")
    print_calls(small, large)
    print_startup_times()
    if options.tenfold:
        print_tenfold(real, options.rows, options.seed, large.runs["cold run"])


if __name__ == "__main__":
    main()
