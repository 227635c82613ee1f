"""Publishing an index, and reading a published workspace."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import boto3
import duckdb
import httpx
import polars as pl
import pytest
from factory import TESTS, as_bytes, edit, organizations, write
from servers import Gatekeeper, Irs, Website, serving

import bmfkit
from bmfkit.core.files import sha256
from bmfkit.grantees.irs_lists import read_releases
from bmfkit.publish import indexing
from bmfkit.workspace import cache, catalog
from bmfkit.workspace.paths import Workspace

pytestmark = pytest.mark.slow

TEAM = "s3://team/bmf"
APRIL_MANIFEST = "bmf/processed/bmf/2026_04/bmf_2026_04_manifest.json"


@pytest.fixture(autouse=True)
def cache_folder(root, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(root / "cache"))
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: root / "cache" / name)
    return root / "cache"


@pytest.fixture
def s3(moto, monkeypatch):
    httpx.post(f"{moto}/moto-api/reset")
    client = boto3.client("s3", endpoint_url=moto)
    client.create_bucket(Bucket="team")
    with serving(Gatekeeper, upstream=moto, client=client, refuses_listing=False, refused_uploads=()) as server:
        monkeypatch.setenv("BMFKIT_S3_ENDPOINT", server.url)
        yield server


@pytest.fixture
def web(s3):
    with serving(Website, client=s3.client, bucket="team", fault=None) as server:
        server.root = f"{server.url}/bmf"
        yield server


@pytest.fixture
def publish(s3, build):
    def publish(count=40, vintage="2026-04", **options):
        return build(organizations(count), vintage, **{"publish": TEAM, "outputs": "parquet"} | options)

    return publish


def read_index(s3):
    return json.load(s3.client.get_object(Bucket="team", Key="bmf/index.json")["Body"])


def write_index(s3, index):
    s3.client.put_object(Bucket="team", Key="bmf/index.json", Body=json.dumps(index))


def indexed(s3):
    return [entry["vintage"] for entry in read_index(s3)["vintages"]]


def downloads(web):
    """Return the files that were downloaded since the last call, without the hashes in their names."""
    paths = [re.sub("_[0-9a-f]{16}", "", path) for method, path in web.requests if method == "GET"]
    web.requests.clear()
    return [path.rpartition("/")[2] for path in paths]


# Reading


@pytest.mark.filterwarnings("ignore::bmfkit.BmfWarning")
def test_every_question_has_the_same_answer_as_in_the_publishers_workspace(s3, web, root):
    local = bmfkit.run(sample=True).root
    bmfkit.run(
        2026, 3, source=write(bmfkit.read_raw(next(local.glob("data/raw/bmf*/*")))[9:], root / "a.csv"), root=local
    )
    months = bmfkit.backfill(source="workspace", root=local, publish=TEAM)
    assert months["status"].to_list() == ["fresh"] * 4
    assert months["reason"].to_list() == ["published"] * 4
    assert sorted(read_index(s3)["latest"]) == ["bmf", "pub78", "revocations"]

    ein, name, state = bmfkit.load(root=local).select("ein", "org_name_display", "org_addr_state").row(20)
    mine = pl.DataFrame({"ein": [ein], "name": [name], "state": [state]})
    questions = [
        lambda root: bmfkit.load(root=root, dataset="pub78"),
        lambda root: bmfkit.count(by="state", root=root),
        lambda root: bmfkit.search(name, root=root),
        lambda root: bmfkit.history(ein, root=root),
        lambda root: bmfkit.diff(root=root).added,
        lambda root: bmfkit.panel(root=root).lazy().collect(),
        lambda root: bmfkit.unified(root=root).lazy().collect(),
        lambda root: bmfkit.sql("select vintage, count(*) from bmf_all group by 1 order by 1", root=root),
        lambda root: bmfkit.match(mine.drop("ein"), root=root),
        lambda root: bmfkit.enrich(mine, root=root),
        lambda root: bmfkit.check(mine, as_of="2026-04-30", root=root),
        lambda root: bmfkit.explain(ein, root=root).drop("source_file"),
        lambda root: bmfkit.dictionary(root=root),
    ]
    for number, question in enumerate(questions):
        expected = question(local)
        for url in (TEAM, web.root):
            answer = question(url)
            assert answer.equals(expected) if isinstance(answer, pl.DataFrame) else answer == expected, (number, url)


def test_only_what_is_needed_is_fetched_and_a_new_month_is_seen_at_once(publish, web, capsys):
    publish(40, "2026-02")
    publish(41, "2026-03")
    assert bmfkit.load(root=web.root).height == 41
    assert downloads(web) == ["index.json", "bmf_2026_03.parquet"]
    assert "Downloading 2026-03" in capsys.readouterr().err
    assert bmfkit.load(root=web.root + "/").height == 41
    assert web.requests == [("HEAD", "/bmf/index.json")]
    publish(42)
    assert bmfkit.load(root=web.root).height == 42
    assert downloads(web) == ["index.json", "bmf_2026_04.parquet"]
    with pytest.raises(bmfkit.NotFoundError, match=r"2026-01 has not been published .* nearest is 2026-02"):
        bmfkit.load("2026-01", root=web.root)


def test_a_public_bucket_is_read_without_credentials(publish, s3):
    publish()
    for item in s3.client.list_objects_v2(Bucket="team")["Contents"]:
        s3.client.put_object_acl(Bucket="team", Key=item["Key"], ACL="public-read")
    s3.requests.clear()
    assert bmfkit.load(root=TEAM).height == 40
    assert not any(is_signed for _, _, is_signed in s3.requests)


def test_the_command_takes_a_url_in_all_three_ways(publish, web, cli):
    publish()
    query = ("sql", "select count(*) as n from bmf", "--format", "csv")
    assert cli(*query, "--root", web.root).stdout.split() == ["n", "40"]
    assert cli("--root", web.root, *query).stdout.split() == ["n", "40"]
    assert cli(*query, env=os.environ | {"BMFKIT_ROOT": TEAM}).stdout.split() == ["n", "40"]


def test_processes_that_share_the_cache_download_a_table_once(publish, web):
    publish()
    command = [sys.executable, "-c", f"import bmfkit; print(bmfkit.load(root={web.root!r}).height)"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert [process.communicate()[0] for process in processes] == ["40\n"] * 3
    assert downloads(web).count("bmf_2026_04.parquet") == 1


def test_offline_the_cache_answers_and_says_so(publish, monkeypatch):
    publish(40, "2026-03")
    publish(41)
    bmfkit.load(root=TEAM)
    monkeypatch.setenv("BMFKIT_S3_ENDPOINT", "http://127.0.0.1:9")
    with pytest.warns(bmfkit.BmfWarning, match="Working offline"):
        assert bmfkit.load(root=TEAM).height == 41
    with (
        pytest.warns(bmfkit.BmfWarning, match="Working offline"),
        pytest.raises(bmfkit.TransferError, match=r"does not have 2026-03\. It has 2026-04"),
    ):
        bmfkit.load("2026-03", root=TEAM)
    with pytest.raises(bmfkit.TransferError, match="cache has nothing"):
        bmfkit.load(root="s3://team/other")


def test_a_silent_server_delays_only_the_first_question(publish, web, monkeypatch):
    publish()
    bmfkit.load(root=web.root)
    monkeypatch.setattr(cache, "SECONDS_TO_ANSWER", 0.5)
    web.fault = "silence"
    started = time.monotonic()
    for _ in range(2):
        with pytest.warns(bmfkit.BmfWarning, match="Working offline"):
            assert bmfkit.load(root=web.root).height == 40
        web.fault = 403  # the second question does not ask
    assert time.monotonic() - started < 15


def test_a_refusal_is_not_offline_and_secrets_stay_secret(publish, web, s3, cache_folder, capsys):
    publish()
    url = web.root.replace("//", "//me:hunter2@") + "?token=hunter2"
    assert bmfkit.load(root=url).height == 40
    assert web.authorization
    assert all(path.endswith("?token=hunter2") for _, path in web.requests)
    web.fault = 403
    with pytest.raises(bmfkit.TransferError, match="403") as raised:
        bmfkit.load(root=url)
    assert "hunter2" not in f"{raised.value} {capsys.readouterr()} {Workspace.at(url)} {list(cache_folder.rglob('*'))}"
    assert not any(b"hunter2" in file.read_bytes() for file in cache_folder.rglob("*") if file.is_file())

    bmfkit.load(root=TEAM)
    s3.refuses_listing = True  # so a missing key gives 403
    s3.client.delete_object(Bucket="team", Key="bmf/index.json")
    with pytest.raises(bmfkit.NotFoundError, match="access was denied"):
        bmfkit.load(root=TEAM)


@pytest.mark.parametrize(
    "url", ["gs://hunter2", "s3://me:hunter2@team", "https://me:hunter2/x@127.0.0.1", "https://me:1/hunter2@127.0.0.1"]
)
def test_a_malformed_url_is_refused_without_being_quoted(url):
    with pytest.raises(bmfkit.UsageError, match="takes a folder") as raised:
        Workspace.at(url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("url", [TEAM, Path(TEAM)])
def test_building_into_a_url_is_an_error_and_creates_nothing(url, root, cache_folder):
    for call in (
        lambda: bmfkit.run(2026, 4, source="eo.csv", root=url),
        lambda: bmfkit.run(sample=True, root=url),
        lambda: bmfkit.backfill(source="workspace", root=url),
        lambda: bmfkit.remove("2026-04", root=url, yes=True),
    ):
        with pytest.raises(bmfkit.UsageError, match="s3://team/bmf is a published workspace"):
            call()
    assert list(root.iterdir()) == []


def test_a_table_that_does_not_match_is_never_used(publish, s3, web):
    table = publish().paths["processed_parquet"].read_bytes()
    key = "bmf/" + read_index(s3)["latest"]["bmf"]["parquet"]
    s3.client.put_object(Bucket="team", Key=key, Body=table[:99] + b"damage" + table[105:])
    with pytest.raises(bmfkit.DataError, match="does not match its manifest"):
        bmfkit.load(root=web.root)
    assert list(Workspace.at(web.root).root.glob("tables/*")) == []
    s3.client.delete_object(Bucket="team", Key=key)
    publish()
    assert bmfkit.load(root=web.root).height == 40


def test_a_damaged_cache_is_fetched_again_and_prune_clears_it(publish, web, cache_folder):
    publish()
    expected = bmfkit.load(root=web.root)
    for file in [*cache_folder.rglob("*.parquet"), *cache_folder.rglob("index.json")]:
        file.write_bytes(bytes(file.stat().st_size))
    assert bmfkit.verify(root=web.root)["status"].to_list() == ["changed"]
    assert bmfkit.load(root=web.root).equals(expected)
    web.requests.clear()
    assert bmfkit.prune("2026-03", root=web.root).height == 0
    assert bmfkit.prune("2026-04", root=web.root)["bytes"].sum() > 0
    assert bmfkit.prune(root=web.root, yes=True)["deleted"].all()
    assert {file.suffix for file in cache_folder.rglob("*") if file.is_file()} <= {".lock"}
    assert web.requests == []


def test_no_path_is_taken_from_the_index(publish, s3, web, root):
    publish()
    index = read_index(s3)
    (entry,) = index["vintages"]
    outside = str(root / "outside.parquet")
    entry["parquet"] = entry["manifest"]["outputs"]["processed.parquet"]["path"] = outside
    entry["manifest"]["rules"]["lookups"][outside] = "0"
    index["failed"] = [{"dataset": "../../../../../../outside", "vintage": "2026-04"}]
    write_index(s3, index)
    assert bmfkit.load(root=web.root).height == 40
    assert outside not in repr(cache.listing(Workspace.at(web.root)))
    assert list(root.rglob("outside*")) == []

    entry["vintage"] = entry["manifest"]["vintage"] = "2026-04/../../outside"
    write_index(s3, index)
    with pytest.raises(bmfkit.DataError, match="is damaged"):
        bmfkit.load(root=web.root)


def test_check_knows_of_reissues_and_failed_issues(s3):
    def fetch(day, table, **options):
        with serving(Irs, files={"eo_wy.csv": (as_bytes(table), f"Mon, {day} Apr 2026 04:00:00 GMT")}) as irs:
            vars(irs).update(faults={}, gives_length=True)
            bmfkit.run(state="WY", replace=True, endpoints=bmfkit.Endpoints(irs_url=irs.url), **options)

    def caveats(day):
        with pytest.warns(bmfkit.BmfWarning) as caught:
            bmfkit.check("07-0000001", as_of=day, root=TEAM)
        return " ".join(str(warning.message) for warning in caught)

    fetch(13, organizations(40))
    fetch(27, organizations(41))
    bmfkit.backfill(source="workspace", publish=TEAM)
    assert "corrected that file after 2026-04-20" in caveats("2026-04-20")
    assert "failed its checks" not in caveats("2026-04-30")
    with pytest.raises(bmfkit.GateError):
        fetch(28, edit(organizations(41), [0], EIN="x"), publish=TEAM)
    assert "newer file for 2026-04 failed" in caveats("2026-04-30")
    bmfkit.backfill(source="workspace", publish=TEAM)
    assert "newer file for 2026-04 failed" in caveats("2026-04-30")
    fetch(29, organizations(42))
    bmfkit.backfill(source="workspace", publish=TEAM)
    assert "failed its checks" not in caveats("2026-04-30")


def test_a_reissue_from_a_local_file_is_dated_as_in_the_publishers_workspace(publish):
    publish(40)
    publish(41)
    (ours,) = read_releases(Workspace.at())
    (theirs,) = read_releases(Workspace.at(TEAM))
    assert theirs.first_issued == ours.first_issued
    assert theirs.last_issued == ours.last_issued > ours.first_issued
    with pytest.raises(bmfkit.UsageError, match="is a published workspace"):
        bmfkit.preview(root=TEAM)


# Publishing


def test_the_index_is_last_and_the_documented_sql_finds_the_newest_table(publish, s3, root):
    publish(41)
    publish(40, "2026-03")
    assert [path for method, path, _ in s3.requests if method == "PUT"][-1] == "/team/bmf/index.json"
    for item in s3.client.list_objects_v2(Bucket="team")["Contents"]:
        write(s3.client.get_object(Bucket="team", Key=item["Key"])["Body"].read(), root / "copy" / item["Key"])
    (script,) = re.findall("```sql\n(.*?)```", (TESTS.parent / "docs/engineer/sharing.md").read_text(), re.S)
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    assert connection.execute(script.replace("s3://team", "copy")).fetchall() == [(41,)]


@pytest.mark.parametrize("refused", ["data_dictionary.csv", "manifest.json", "index.json"])
def test_an_interrupted_upload_leaves_the_earlier_build_whole(publish, s3, refused):
    publish(40)
    s3.refused_uploads = (refused,)
    with pytest.raises(bmfkit.TransferError):
        publish(41)
    assert bmfkit.load(root=TEAM).height == 40
    s3.refused_uploads = ()
    publish(41)
    assert bmfkit.load(root=TEAM).height == 41
    assert len(list(Workspace.at(TEAM).root.glob("tables/*.parquet"))) == 1


def test_a_question_that_is_under_way_keeps_its_build(publish):
    publish(40)
    workspace = Workspace.at(TEAM)
    manifest = catalog.select_vintage(workspace)
    publish(41)
    assert catalog.scan_processed(workspace, manifest).collect().height == 40


@pytest.mark.parametrize("has_index", [False, True])
def test_a_month_that_is_published_at_the_same_moment_is_kept(publish, s3, monkeypatch, has_index):
    if has_index:
        publish(vintage="2026-02")
    replace_index = indexing._Bucket.replace_index

    def after_another_workspace(*arguments):
        monkeypatch.setattr(indexing._Bucket, "replace_index", replace_index)
        publish(vintage="2026-03", root="other")
        return replace_index(*arguments)

    monkeypatch.setattr(indexing._Bucket, "replace_index", after_another_workspace)
    publish()
    assert indexed(s3)[-2:] == ["2026-03", "2026-04"]


def test_months_that_were_published_without_an_index_are_added(publish, s3, monkeypatch):
    def publish_as_an_older_release(count):
        with monkeypatch.context() as older:
            older.setattr("bmfkit.publish.upload.update_index", lambda *_: False)
            publish(count, root="older")

    publish_as_an_older_release(40)
    with pytest.raises(bmfkit.NotFoundError, match="can add the index"):
        bmfkit.load(root=TEAM)
    for count in (40, 41):
        publish_as_an_older_release(count)
        publish(vintage="2026-03")
        assert bmfkit.load("2026-04", root=TEAM).height == count

    s3.refuses_listing = True
    publish(vintage="2026-02", root="third")
    assert indexed(s3) == ["2026-02", "2026-03", "2026-04"]
    s3.refuses_listing = False
    s3.client.delete_object(Bucket="team", Key=APRIL_MANIFEST)
    publish(vintage="2026-03")
    assert indexed(s3) == ["2026-02", "2026-03"]


@pytest.mark.parametrize("frozen", ["format_1_with_zeros", "format_2_with_zeros"])
def test_a_month_that_an_older_release_published_has_null_for_unreported_amounts(publish, s3, frozen):
    for name in ("processed.parquet", "manifest.json"):
        file = TESTS / frozen / f"data/processed/bmf_2026_03_{name}"
        key = f"bmf/processed/bmf/2026_03/{file.name}"
        s3.client.put_object(Bucket="team", Key=key, Body=file.read_bytes(), Metadata={"sha256": sha256(file)})
    publish()  # adds the index
    revenues = [0, 200, *[None] * 38]
    assert bmfkit.load("2026-03", root=TEAM)["revenue_amount"].to_list() == revenues
    query = "select revenue_amount from bmf order by ein"
    assert bmfkit.sql(query, vintage="2026-03", root=TEAM).to_series().to_list() == revenues


@pytest.mark.filterwarnings("ignore::bmfkit.BmfWarning")
def test_a_root_that_was_published_in_format_3_opens_whole(s3):
    folder = TESTS / "format_3/published"
    for file in (folder / "index.json", *folder.glob("tables/*")):
        s3.client.put_object(Bucket="team", Key=f"bmf/{file.relative_to(folder).as_posix()}", Body=file.read_bytes())
    assert bmfkit.vintages(TEAM, dataset="all")["rows"].to_list() == [6, 5, 5, 1]
    assert bmfkit.load(root=TEAM)["revenue_amount"].to_list()[1:3] == [None, 0]
    standings = bmfkit.check([70000001, 70000006], as_of="2026-03-31", root=TEAM)["bmf_standing"]
    assert standings.to_list() == ["good", "revoked"]


def test_backfill_brings_the_bucket_up_to_date_after_a_lookup_edit(publish, s3, cli):
    publish(vintage="2026-03")
    publish()
    names = write(b"ein,name\n07-0000001,Our Own Name\n", Path("labels/name_override.csv"))
    cli("backfill", "--source", "workspace", "--lookups", names.parent, "--publish", TEAM)
    for month in ("2026-03", "2026-04"):
        assert bmfkit.load(month, root=TEAM)["org_name_display"][0] == "Our Own Name"
    s3.requests.clear()
    assert bmfkit.backfill(source="workspace", publish=TEAM)["reason"].to_list() == [None, None]
    assert "PUT" not in {method for method, _, _ in s3.requests}


def test_a_month_from_stale_checkpoints_is_not_published(build, s3):
    build()
    names = {"name_override": pl.DataFrame({"ein": ["07-0000001"], "name": ["Our Own Name"]})}
    with pytest.warns(bmfkit.BmfWarning, match="stale"), pytest.raises(bmfkit.UsageError, match="stale checkpoints"):
        bmfkit.run(2026, 4, from_checkpoint="identity", lookups=names, publish=TEAM)
    assert s3.requests == []
    bmfkit.run(2026, 4, publish=TEAM)
    assert bmfkit.load(root=TEAM)["org_name_display"][0] == "Our Own Name"


def test_checkpoints_of_an_input_that_has_changed_are_not_published(build, s3, root):
    build()
    write(organizations(41), root / "in/2026-04/eo.csv")
    with pytest.warns(bmfkit.BmfWarning, match="input changed"), pytest.raises(bmfkit.UsageError, match="stale"):
        bmfkit.run(2026, 4, from_checkpoint="identity", publish=TEAM)
    assert s3.requests == []


def test_a_slightly_cut_revocation_list_does_not_replace_a_whole_one(s3, root):
    line = "{:09}|GONE FUND||1 MAIN ST|CASPER|WY|82601|US|03|15-MAY-2025|11-AUG-2025|\r\n"
    lines = [line.format(70_000_000 + number).encode() for number in range(500)]
    options = {"dataset": "revocations", "accept": "row_floor", "publish": TEAM}
    bmfkit.run(2026, 4, write(b"".join(lines), root / "whole.txt"), "a", **options)
    with pytest.raises(bmfkit.UsageError, match="has more rows: 500, while yours has 497"):
        bmfkit.run(2026, 4, write(b"".join(lines[:497]), root / "cut.txt"), "b", **options)


def test_an_old_copy_of_the_workspace_does_not_undo_a_correction(build, s3, root):
    build(root="team", publish=TEAM)
    shutil.copytree(root / "team", root / "backup")
    time.sleep(1.1)  # times are stored to the second
    build(edit(organizations(), [0], NAME="CORRECTED NAME"), root="team", publish=TEAM)
    results = bmfkit.backfill(source="workspace", root="backup", publish=TEAM)
    assert results["status"].to_list() == ["failed"]
    assert bmfkit.load(root=TEAM)["org_name_raw"][0] == "CORRECTED NAME"
