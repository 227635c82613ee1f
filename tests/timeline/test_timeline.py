import shutil
import threading
import time
from itertools import count

import polars as pl
import pytest
from factory import as_legacy, as_mirror, edit, organizations, several_states, write
from hypothesis import given, settings, strategies as st
from polars.testing import assert_frame_equal

import bmfkit
from bmfkit.lookups import bundled

BASE = edit(organizations(8), range(8), NTEE_CD="B94", RULING="199001", TAX_PERIOD="202412")


def only(*numbers):
    return BASE[[number - 1 for number in numbers]]


def test_diff_names_each_change_and_its_kind(build):
    build(BASE[:7], "2026-03")
    after = edit(edit(BASE, [1], ZIP="82601-9999"), [2], ZIP="82601-9999", STREET="1 NEW RD")
    build(edit(after, [3], NAME="NEW NAME", STATUS="25", NTEE_CD=None, TAX_PERIOD="202512")[1:])
    result = bmfkit.diff()
    assert (result.added["ein"].to_list(), result.removed["ein"].to_list()) == (["07-0000008"], ["07-0000001"])
    assert result.changed.select(pl.col("ein").str.tail(1), "field", "new", "kind").rows() == [
        ("4", "STATUS", "25", "exemption"),
        ("4", "NAME", "NEW NAME", "name"),
        ("3", "STREET", "1 NEW RD", "address"),
        ("3", "ZIP", "82601-9999", "address"),
        ("4", "NTEE_CD", None, "classification"),
        ("4", "TAX_PERIOD", "202512", "filing"),
        ("2", "ZIP", "82601-9999", "minor"),
    ]
    assert bmfkit.diff(ein=[70000001, 70000002]).summary["organizations"][:3].to_list() == [0, 1, 1]
    assert [path.name for path in result.export("d.csv")] == ["d_added.csv", "d_removed.csv", "d_changed.csv"]


def test_layouts_lost_zeros_and_our_own_rules_are_no_change(build):
    build(as_legacy(BASE), "2022-08")
    build(as_mirror(BASE), "2025-06")
    build(BASE, lookups={"name_override": pl.DataFrame({"ein": ["070000001"], "name": ["Other"]})})
    for old in ("2022-08", "2025-06"):
        assert bmfkit.diff(old, "2026-04").summary["organizations"].sum() == 0


def test_vintages_of_different_states_report_no_false_exits(build):
    build(several_states(["WY", "MT"], 5), "2026-02")
    build(organizations(4), "2026-03")
    build(organizations(4, "ID"), "2026-04")
    with pytest.warns(bmfkit.BmfWarning, match="states that both cover"):
        assert bmfkit.diff("2026-02", "2026-03").removed["ein"].to_list() == ["07-0000005"]
    with pytest.raises(bmfkit.NotFoundError, match="share no state"):
        bmfkit.diff("2026-03", "2026-04")
    gone = bmfkit.unified().filter(~pl.col("is_active"))
    assert gone.select("ein", "exit_reason").rows() == [("07-0000005", "closed or moved")]


@pytest.mark.filterwarnings("ignore::bmfkit.BmfWarning")
def test_history_as_of_last_known_and_the_unified_table(build):
    build(only(1, 2, 3), "2024-11")
    build(only(2, 3), "2024-12")
    build(edit(only(1, 2, 4), [0], NAME="RENAMED", NTEE_CD=None, RULING="202501"), "2025-02")
    build(only(2, 4), "2025-03")
    assert bmfkit.history(70000001).select("vintage", "event", "field").rows() == [
        ("2024-11", "first_seen", "NAME"),
        ("2024-12", "gap", None),
        ("2025-02", "returned", None),
        *[("2025-02", "changed", field) for field in ("RULING", "NAME", "NTEE_CD")],
        ("2025-02", "last_seen", None),
        ("2025-03", "left", None),
    ]
    assert bmfkit.load(as_of="2025-01-15").equals(bmfkit.load("2024-12"))
    enriched = bmfkit.enrich(pl.DataFrame({"ein": [70000003, 70000002, 70000009]}), last_known=True)
    assert enriched.select("bmf_match", "bmf_vintage").rows() == [
        ("last_known", "2024-12"),
        ("matched", "2025-03"),
        ("not_found", None),
    ]
    assert "last known record, from vintage 2025-02" in str(bmfkit.show(70000001, last_known=True))

    first = bmfkit.unified().filter(ein="07-0000001").cast(pl.String).row(0, named=True)
    expected = {
        "org_name_raw": "RENAMED", "first_vintage_ym": "2024-11", "last_vintage_ym": "2025-02",
        "first_year_in_bmf": "2024", "last_year_in_bmf": "2025", "bmf_vintages_observed": "2", "bmf_source": "current",
        "is_active": "false", "gap_count": "1", "earliest_ruling_date": "1990-01-01", "last_known_ntee_code": "B94",
        "last_known_ntee_vintage_ym": "2024-11",
    }  # fmt: skip
    assert {name: first[name] for name in expected} == expected
    assert bmfkit.births_and_exits().rows() == [(2024, 3, 0, 0, 0, 1), (2025, 0, 1, 2, -1, 3)]


def test_two_vintages_of_one_release_count_once(build):
    build(BASE, "2025-09")
    build(as_mirror(BASE), "2025-10")
    build(as_mirror(BASE), "2025-11")  # the IRS skipped October
    assert set(bmfkit.unified()["bmf_vintages_observed"]) == {1}


def test_older_rules_are_never_silently_mixed_with_newer(build):
    build(BASE, "2026-03", lookups={"status_code": bundled("status_code").with_columns(label=pl.lit("Old"))})
    build(BASE[1:], lookups="bundled")
    with pytest.warns(bmfkit.BmfWarning, match="different rules"):
        assert bmfkit.unified().height == BASE.height
    assert bmfkit.backfill(source="workspace")["status"].to_list() == ["built", "fresh"]
    assert "Old" not in bmfkit.unified()["status_code_definition"]


MONTHS = ["2025-02", "2025-03", "2025-04", "2025-05"]
VERSIONS = [(1, 2, 3), (2, 4), (1, 4, 5)]


@pytest.fixture(scope="module")
def prebuilt(tmp_path_factory):
    """Every month in every version, so that a month can arrive by being copied."""
    home = tmp_path_factory.mktemp("prebuilt")
    for version, members in enumerate(VERSIONS):
        for month in MONTHS:
            source = write(edit(only(*members), [0], NAME=f"{month} {version}"), home / f"{version}-in/{month}.csv")
            bmfkit.run(source=source, root=home / str(version))
    return home


trials = count()


@settings(max_examples=15)
@given(arrivals=st.lists(st.tuples(st.sampled_from(MONTHS), st.integers(0, 2)), min_size=2, max_size=7))
def test_unifying_month_by_month_equals_a_rebuild(prebuilt, root, arrivals):
    workspace = root / str(next(trials))
    (workspace / "data/processed").mkdir(parents=True)
    for month, version in arrivals:
        for path in (prebuilt / f"{version}/data/processed").glob(f"bmf_{month.replace('-', '_')}_*"):
            shutil.copy(path, workspace / "data/processed")
        incremental = bmfkit.unified(root=workspace)
    assert_frame_equal(incremental, pl.read_parquet(bmfkit.unify(root=workspace, force=True)))

    held = [VERSIONS[version] for _, version in sorted(dict(arrivals).items())]
    for ein, observed, active, gaps in incremental.select(
        "ein", "bmf_vintages_observed", "is_active", "gap_count"
    ).rows():
        presence = "".join("x" if int(ein[-1]) in members else " " for members in held)
        assert (observed, active, gaps) == (presence.count("x"), presence.endswith("x"), len(presence.split()) - 1)
    assert incremental.height == len({member for members in held for member in members})


@pytest.fixture
def months(root):
    """March is cut by a quarter. April is sound beside February, and May is not beside April."""
    for month, rows in {"02": 1200, "03": 900, "04": 1300, "05": 1000, "06": 1290}.items():
        write(organizations(rows), root / f"months/2025-{month}/eo_wy.csv")
    return "months"


VERDICTS = ["built", "failed", "built", "failed", "built"]


def test_backfill_gives_the_verdicts_of_running_in_order_and_resumes(months, root, cli):
    assert bmfkit.backfill("2025-01", "2025-04", months, workers=3)["status"].to_list() == VERDICTS[:3]
    assert "2025-03, 2025-05" in cli("backfill", "--source", months, code=1).stderr.splitlines()[-1]
    assert bmfkit.runs().filter(status="built")["vintage"].to_list() == ["2025-02", "2025-04", "2025-06"]
    assert {path.suffix for path in root.glob("data/processed/*_processed.*")} == {".parquet"}
    assert not list(root.glob("checkpoints/*")) + list(root.glob("data/intermediate/*"))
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
