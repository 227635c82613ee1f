"""Uploading a built vintage under NCCS's keys."""

from bmfkit.fetch import s3
from bmfkit.files import sha256
from bmfkit.pipeline.build import Build, Phase

# The manifest is last, so that whoever sees it can count on the rest.
UPLOADS = [
    ("intermediate", "intermediate.parquet"),
    ("intermediate", "quality_report.json"),
    ("processed", "processed.parquet"),
    ("processed", "processed.csv"),
    ("processed", "data_dictionary.csv"),
    ("processed", "quality_report.json"),
    ("processed", "quality_report.html"),
    ("processed", "manifest.json"),
]
CONTENT_TYPES = {
    ".parquet": "application/vnd.apache.parquet",
    ".csv": "text/csv",
    ".json": "application/json",
    ".html": "text/html",
}
SLOWEST_BYTES_PER_SECOND = 50_000  # the read timeout does not cover a server that stalls before it takes the body


def publish(build: Build, phase: Phase, destination: str) -> None:
    filesystem = s3.connect(build.options.endpoints, anonymous=False)
    uploaded = 0
    for area, name in UPLOADS:
        path = build.workspace.output(build.vintage, name)
        url = f"{destination.rstrip('/')}/{area}/bmf/{build.vintage.replace('-', '_')}/{path.name}"
        size = path.stat().st_size
        # A multipart ETag is no hash of the content, so ours travels with the object.
        metadata = {"sha256": build.outputs[name].sha256 if name in build.outputs else sha256(path)}
        with s3.transferring(f"upload {url}"):
            there = s3.head(filesystem, url)
            if there and there["ContentLength"] == size and metadata["sha256"] in there["Metadata"].values():
                continue
            with build.progress.task(path.name, size) as report:
                filesystem.put_file(
                    str(path),
                    url,
                    callback=s3.reporting_to(report),
                    ContentType=CONTENT_TYPES[path.suffix],
                    Metadata=metadata,
                    timeout=120 + size / SLOWEST_BYTES_PER_SECOND,
                )
        uploaded += 1
        phase.bytes += size
    phase.status = "done" if uploaded else "reused"
    phase.note = f"{uploaded} uploaded to {destination}, {len(UPLOADS) - uploaded} already there"
