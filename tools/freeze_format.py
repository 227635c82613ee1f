"""Freeze a workspace in today's storage format, as tests/format_N, so that later releases can prove that they read it.

Run `python tools/freeze_format.py` just before a release that raises FORMAT_VERSION, and never for a format that has
been released. All the rows are made up. The folder `published` has the index and the tables of a bucket.
"""

import logging
import os
import shutil
import sys
import tempfile
from pathlib import Path

import boto3
import polars as pl
from moto.server import ThreadedMotoServer

import bmfkit
from bmfkit.lookups import bundled
from bmfkit.workspace.documents import FORMAT_VERSION

TESTS = Path(__file__).resolve().parent.parent / "tests"
sys.path.insert(0, str(TESTS))

from factory import edit, write  # noqa: E402
from made_up_lists import build_list, charities, donee, revocation  # noqa: E402


def build_workspace(root: Path, sources: Path) -> None:
    """Build all three lists, with the user's own lookups, and a March that is reissued and keeps its checkpoints."""
    rows = edit(charities(6), [1], ASSET_AMT="0", INCOME_AMT="0", REVENUE_AMT="0", ASSET_CD="0", INCOME_CD="0")
    rows = edit(rows, [2], ASSET_AMT="12", INCOME_AMT="0", REVENUE_AMT="0", ASSET_CD="1", INCOME_CD="0")
    lookups = {"status_code": bundled("status_code").with_columns(label=pl.lit("Mine"))}
    february = write(rows, sources / "2026-02.csv")
    bmfkit.run(source=february, root=root, lookups=lookups, outputs="parquet", checkpoints=False)
    for march in (rows[:5], edit(rows[:5], [0], NAME="REISSUED FUND")):
        bmfkit.run(source=write(march, sources / "2026-03.csv"), root=root)
    lists = {"pub78": [donee(number) for number in range(1, 6)], "revocations": [revocation(6)]}
    for dataset, lines in lists.items():
        build_list(dataset, lines, "2026-03", root=root, outputs="parquet", checkpoints=False)
        shutil.rmtree(root / dataset)  # the source, of which the workspace has its own copy
    bmfkit.unify(root=root)


def publish(root: Path, folder: Path) -> None:
    """Publish the workspace to a local mock of S3, and copy the files that readers use into the folder."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # the mock would print every request
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ |= {
            "BMFKIT_S3_ENDPOINT": endpoint,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        client = boto3.client("s3", endpoint_url=endpoint)
        client.create_bucket(Bucket="team")
        bmfkit.backfill(source="workspace", root=root, publish="s3://team", workers=1)
        for item in client.list_objects_v2(Bucket="team")["Contents"]:
            if item["Key"].startswith(("index.json", "tables/")):
                write(client.get_object(Bucket="team", Key=item["Key"])["Body"].read(), folder / item["Key"])
    finally:
        server.stop()


def main() -> None:
    target = TESTS / f"format_{FORMAT_VERSION}"
    with tempfile.TemporaryDirectory(prefix="bmf") as scratch:
        root = Path(scratch) / "workspace"
        build_workspace(root, Path(scratch) / "in")
        publisher = shutil.copytree(root, Path(scratch) / "publisher")  # so that the frozen log names no mock server
        publish(publisher, root / "published")
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(root, target, ignore=shutil.ignore_patterns(".locks"))
    print(f"Wrote {target}.")


if __name__ == "__main__":
    main()
