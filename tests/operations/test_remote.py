import datetime as dt
import json
from itertools import repeat

import boto3
import httpx
import pytest
from factory import as_bytes, as_legacy, as_mirror, edit, organizations, several_states
from servers import Gatekeeper, Irs, serving

import bmfkit
from bmfkit.core.errors import NotPostedError
from bmfkit.workspace.scope import states

pytestmark = pytest.mark.slow

APRIL = "Mon, 13 Apr 2026 04:00:00 GMT"
NATION = several_states(states(), 4)
SMALL = {"accept": "national_row_floor"}


@pytest.fixture
def irs(monkeypatch):
    files = {f"eo{number}.csv": (as_bytes(part), APRIL) for number, part in enumerate(NATION.iter_slices(52), 1)}
    files["eo_wy.csv"] = (as_bytes(organizations()), APRIL)
    monkeypatch.setattr("bmfkit.download.retry.sleep", lambda _: None)
    with serving(Irs, files=files, faults={}, gives_length=True) as server:
        monkeypatch.setenv("BMFKIT_IRS_URL", server.url)
        yield server


@pytest.fixture
def s3(moto, monkeypatch):
    httpx.post(f"{moto}/moto-api/reset")
    client = boto3.client("s3", endpoint_url=moto)
    for bucket in ("nccsdata", "mine"):
        client.create_bucket(Bucket=bucket)
    for key, body in {
        "raw/bmf/2025-01-BMF.csv": as_mirror(NATION),
        "raw/bmf/2025-06-BMF.csv": as_mirror(NATION[1:]),
        "legacy/bmf/BMF-2016-08-501CX-NONPROFIT-PX.csv": as_bytes(as_legacy(NATION)),
    }.items():
        client.put_object(Bucket="nccsdata", Key=key, Body=body, ACL="public-read")
    with serving(Gatekeeper, upstream=moto, client=client, refuses_listing=True, refused_uploads=()) as server:
        monkeypatch.setenv("BMFKIT_S3_ENDPOINT", server.url)
        yield server


def raw_files(root):
    return sorted(path.relative_to(root / "data/raw").as_posix() for path in root.glob("data/raw/**/*.csv"))


def test_no_arguments_get_the_nation_and_an_unchanged_release_downloads_nothing(irs):
    assert bmfkit.run(**SMALL).rows == NATION.height
    assert bmfkit.vintages().select("vintage", "scope", "source").rows() == [("2026-04", "the nation", "irs")]
    assert str(bmfkit.vintages()["release_date"][0]) == "2026-04-13"
    assert bmfkit.run().status == "unchanged"
    assert sorted(irs.requests) == ["eo1.csv", "eo2.csv", "eo3.csv", "eo4.csv"]
    with pytest.raises(bmfkit.UsageError, match="replace=True"):
        bmfkit.run(state="WY")


def test_a_reissue_is_rebuilt_and_the_earlier_copy_stays(irs, root):
    bmfkit.run(state="wy")
    irs.files["eo_wy.csv"] = (as_bytes(organizations(41)), "Mon, 20 Apr 2026 04:00:00 GMT")
    assert bmfkit.run(state="WY").rows == bmfkit.run(2026, 4).rows == 41
    assert raw_files(root) == ["bmf_2026_04/copy-2/eo_wy.csv", "bmf_2026_04/eo_wy.csv"]


@pytest.mark.parametrize("gives_length", [True, False])
@pytest.mark.parametrize("fault", ["dropped", "dropped at a line end", "busy", "error page"])
def test_a_passing_fault_is_retried(irs, root, fault, gives_length):
    irs.faults["eo_wy.csv"], irs.gives_length = iter([fault]), gives_length
    bmfkit.run(state="WY", stop_after="raw")
    assert (root / "data/raw/bmf_2026_04/eo_wy.csv").read_bytes() == irs.files["eo_wy.csv"][0]


@pytest.mark.parametrize("fault", ["dropped", "dropped at a line end", "busy", "error page", "next release"])
def test_a_lasting_fault_never_becomes_a_raw_file(irs, root, fault):
    irs.faults["eo3.csv"] = repeat(fault)
    with pytest.raises(bmfkit.TransferError, match=r"eo3\.csv"):
        bmfkit.run()
    assert raw_files(root) == []
    assert irs.requests.count("eo3.csv") <= 7


def test_files_from_different_releases_are_refused(irs):
    irs.files["eo2.csv"] = (irs.files["eo2.csv"][0], "Mon, 09 Mar 2026 04:00:00 GMT")
    with pytest.raises(bmfkit.TransferError, match="different releases"):
        bmfkit.run()
    assert irs.requests == []


def test_a_month_comes_from_the_workspace_else_the_irs_else_the_bucket(irs, s3):
    for year, month in [(2016, 8), (2025, 1), (2026, 4)]:
        bmfkit.run(year, month, **SMALL)
    assert bmfkit.vintages().select("release", "source").rows() == [
        ("2016-08", "nccs"),
        ("2024-12", "nccs"),
        ("2026-04", "irs"),
    ]
    assert bmfkit.load("2025-01").equals(bmfkit.load("2026-04"))
    assert not any(is_signed for _, _, is_signed in s3.requests)
    s3.requests.clear()
    assert bmfkit.run(2025, 1).status == "unchanged"
    assert s3.requests == []


@pytest.mark.parametrize(
    ("refuses_listing", "nearest"), [(True, "2025-04 and 2025-06"), (False, "2025-01 and 2025-06")]
)
def test_a_missing_month_names_its_neighbours(irs, s3, refuses_listing, nearest):
    s3.refuses_listing = refuses_listing
    with pytest.raises(bmfkit.NotFoundError, match=nearest):
        bmfkit.run(2025, 5)
    assert bmfkit.remote_vintages().tail(2).rows() == [("2025-06", "nccs", False), ("2026-04", "irs", False)]


def test_urls_are_sources_and_their_secrets_are_not_stored(irs, s3, root):
    assert bmfkit.run(source="s3://nccsdata/raw/bmf/2025-06-BMF.csv").vintage == "2025-06"
    assert bmfkit.run(source=irs.url.replace("//", "//me:hunter2@") + "/eo_wy.csv?token=hunter2").vintage == "2026-04"
    assert not any(b"hunter2" in path.read_bytes() for path in root.rglob("*") if path.is_file())


@pytest.mark.parametrize("arguments", [["run"], ["run", "--year", 2025, "--month", 1], ["list", "--remote"]])
def test_no_network_gives_one_message(cli, arguments):
    (message,) = cli(*arguments, code=1).stderr.splitlines()
    assert message.startswith("Error: Cannot reach")


def test_backfill_from_the_bucket(s3):
    s3.refuses_listing = False
    assert bmfkit.backfill("2023-06", "2026-07", **SMALL).select("vintage", "status").rows() == [
        ("2025-01", "built"),
        ("2025-06", "built"),
    ]


def uploads(s3):
    """List the uploads to NCCS's keys. test_sharing.py covers the index and its tables."""
    keys = [path.removeprefix("/mine/bmf/") for method, path, _ in s3.requests if method == "PUT"]
    return [key for key in keys if key.startswith(("intermediate/", "processed/"))]


def test_publishing_uses_nccs_keys_puts_the_manifest_last_and_can_be_rerun(s3, build):
    s3.refused_uploads = ("processed.csv",)
    with pytest.raises(bmfkit.TransferError, match=r"processed\.csv: access was denied"):
        build(publish="s3://mine/bmf")
    assert uploads(s3)[0] == "intermediate/bmf/2026_04/bmf_2026_04_intermediate.parquet"
    s3.refused_uploads = ()
    s3.requests.clear()
    result = build(publish="s3://mine/bmf")
    names = ["processed.csv", "data_dictionary.csv", "quality_report.json", "quality_report.html", "manifest.json"]
    assert uploads(s3) == [f"processed/bmf/2026_04/bmf_2026_04_{name}" for name in names]
    page, manifest = (s3.client.get_object(Bucket="mine", Key=f"bmf/{key}") for key in uploads(s3)[-2:])
    assert page["ContentType"] == "text/html"
    assert json.load(manifest["Body"]) == json.loads(result.paths["manifest_json"].read_text())
    s3.requests.clear()
    build(publish="s3://mine/bmf")
    assert uploads(s3) == []


@pytest.mark.parametrize("strict", [True, False])
def test_publishing_never_follows_a_failed_gate(s3, build, strict):
    with pytest.raises(bmfkit.GateError):
        build(edit(organizations(), [0], EIN="x"), publish="s3://mine/bmf", strict=strict)
    assert s3.requests == []


def test_the_nation_takes_one_states_place_without_being_asked(irs):
    irs.files["eo_wy.csv"] = (as_bytes(NATION.filter(STATE="WY")), APRIL)
    bmfkit.run(state="WY")
    assert bmfkit.run(**SMALL).rows == bmfkit.run(2026, 4).rows == NATION.height


def test_states_that_are_asked_for_are_no_loss(irs):
    for state in ("WY", "MT", "ID"):
        irs.files[f"eo_{state.lower()}.csv"] = (as_bytes(NATION.filter(STATE=state)), "Mon, 09 Mar 2026 04:00:00 GMT")
    bmfkit.run(state="WY,MT,ID")
    irs.files |= {name: (body, APRIL) for name, (body, _) in irs.files.items()}
    assert bmfkit.run(state="WY,MT").report.passed


def test_a_server_that_goes_back_in_time_or_far_ahead_changes_nothing(irs, root):
    first = irs.files["eo_wy.csv"]
    bmfkit.run(state="WY")
    irs.files["eo_wy.csv"] = (as_bytes(organizations(41)), "Mon, 13 Apr 2026 18:00:00 GMT")
    bmfkit.run(state="WY")
    for older in (first, (as_bytes(organizations(42)), "Mon, 06 Apr 2026 04:00:00 GMT")):
        irs.files["eo_wy.csv"] = older
        with pytest.raises(bmfkit.DataError, match="dated earlier"):
            bmfkit.run(state="WY")
    irs.files["eo_wy.csv"] = (first[0], "Mon, 13 Apr 2099 04:00:00 GMT")
    with pytest.raises(bmfkit.DataError, match="future"):
        bmfkit.run(state="WY")
    assert bmfkit.run(2026, 4).rows == 41
    assert bmfkit.vintages().height == 1
    assert len(raw_files(root)) == 3


@pytest.mark.filterwarnings("ignore::bmfkit.BmfWarning")
def test_the_irs_release_and_the_mirror_of_the_same_name_are_both_kept(irs, s3):
    s3.refuses_listing = False
    s3.client.put_object(
        Bucket="nccsdata", Key="raw/bmf/2026-04-BMF.csv", Body=as_mirror(NATION[1:]), ACL="public-read"
    )
    both = [("2026-04-nccs", "2026-03"), ("2026-04", "2026-04")]
    bmfkit.backfill("2026-04", root="a", **SMALL)
    bmfkit.run(root="a", **SMALL)
    assert bmfkit.backfill("2026-04", root="a")["status"].to_list() == ["fresh", "fresh"]
    bmfkit.run(state="WY", root="b", strict=False)
    assert bmfkit.backfill("2026-04", root="b", **SMALL)["status"].to_list() == ["built", "fresh"]
    for workspace in ("a", "b"):
        assert bmfkit.vintages(workspace).select("vintage", "release").rows() == both


def test_publishing_never_overwrites_a_wider_month_unasked(s3, build):
    build(several_states(["WY", "MT"], 20), publish="s3://mine/bmf", root="a")
    s3.requests.clear()
    with pytest.raises(bmfkit.UsageError, match="covers MT, WY, while yours covers only WY"):
        build(publish="s3://mine/bmf", root="b")
    assert uploads(s3) == []
    build(publish="s3://mine/bmf", root="b", replace=True)
    assert uploads(s3)[-1].endswith("manifest.json")


def test_publishing_never_overwrites_a_whole_month_with_a_cut_one(s3, build):
    build(publish="s3://mine/bmf", root="a")
    with pytest.raises(bmfkit.UsageError, match="has more rows: 40"):
        build(organizations(20), publish="s3://mine/bmf", root="b")
    assert build(organizations(41), publish="s3://mine/bmf", root="b").phases[-1].status == "done"


def test_a_legacy_month_is_published_under_nccs_legacy_keys(s3, build):
    build(as_legacy(organizations()), "2016-08", publish="s3://mine/bmf", outputs="csv")
    assert uploads(s3)[:3] == [
        "intermediate/bmf-legacy/2016_08/bmf_legacy_2016_08_quality_report.json",
        "processed/bmf-legacy/2016_08/bmf_legacy_2016_08_processed.parquet",
        "processed/bmf-legacy/2016_08/bmf_legacy_2016_08_processed.csv",
    ]


@pytest.fixture
def before_april(irs, s3):
    """The IRS still has March, and NCCS has its copy of March under April's name. Returns the IRS's files of April."""
    april = dict(irs.files)
    irs.files |= {name: (body, "Mon, 09 Mar 2026 04:00:00 GMT") for name, (body, _) in april.items()}
    mirror = as_mirror(NATION[1:])
    s3.client.put_object(Bucket="nccsdata", Key="raw/bmf/2026-04-BMF.csv", Body=mirror, ACL="public-read")
    return april


@pytest.mark.parametrize("options", [{}, {"source": "irs"}, {"state": "WY"}, {"dry_run": True}])
def test_a_month_that_is_not_posted_builds_nothing(before_april, s3, root, options):
    with pytest.raises(NotPostedError, match=r"not posted bmf 2026-04, so nothing was built\. Its current .* 2026-03"):
        bmfkit.run(2026, 4, **options)
    assert raw_files(root) == []
    assert s3.requests == []


def test_being_early_neither_raises_an_alarm_nor_clears_one(before_april, irs, cli):
    bmfkit.run(**SMALL)
    cli("run", "--year", 2026, "--month", 4, code=75)
    assert bmfkit.overdue(10**5) == []
    with pytest.raises(bmfkit.NotFoundError):
        bmfkit.run(state="MT")
    with pytest.raises(NotPostedError):
        bmfkit.run(2026, 4)
    assert bmfkit.runs()["status"].to_list() == ["built", "not posted", "failed", "not posted"]
    assert "The last run" in bmfkit.overdue(10**5)[0]


def test_the_mirror_gives_way_once_the_irs_has_the_month(before_april, irs):
    assert "contains the IRS's release of 2026-03" in repr(bmfkit.run(2026, 4, "nccs", **SMALL))
    with pytest.raises(NotPostedError):
        bmfkit.run(2026, 4)
    irs.files |= before_april
    with pytest.warns(bmfkit.BmfWarning, match="Renamed your existing 2026-04 to 2026-04-nccs"):
        assert "holds" not in repr(bmfkit.run(2026, 4, **SMALL))
    assert bmfkit.vintages().select("vintage", "source").rows() == [("2026-04-nccs", "nccs"), ("2026-04", "irs")]


def test_january_is_not_posted(irs):
    irs.files |= {name: (body, "Mon, 08 Dec 2025 04:00:00 GMT") for name, (body, _) in irs.files.items()}
    with pytest.raises(NotPostedError, match="skips January"):
        bmfkit.run(2026, 1)


def test_only_a_past_month_comes_from_the_mirror_if_the_irs_is_out_of_reach(s3):
    today = dt.date.today()
    with pytest.raises(bmfkit.TransferError, match="Cannot reach"):
        bmfkit.run(today.year, today.month)
    assert s3.requests == []
    assert bmfkit.run(2025, 1, **SMALL).status == "built"
    assert bmfkit.run(2025, 1).status == "unchanged"


def test_a_real_failure_decides_the_error_of_a_run_of_all(before_april, irs, monkeypatch):
    monkeypatch.setenv("BMFKIT_LISTS_URL", irs.url)
    irs.files["data-download-pub78.zip"] = irs.files["eo_wy.csv"]
    with pytest.raises(bmfkit.NotFoundError, match=r"(?s)not posted pub78.*revocations: ") as raised:
        bmfkit.run(2026, 4, dataset="all")
    assert raised.value.exit_code == 1
    irs.files["data-download-revocation.zip"] = irs.files["eo_wy.csv"]
    with pytest.raises(NotPostedError, match="not posted revocations"):
        bmfkit.run(2026, 4, dataset="all")
