"""Downloads over HTTP and from S3. The two share a retry policy, so most tests run against both."""

import gzip
import io
import os
import socket
import traceback
import tracemalloc
import zipfile
from contextlib import contextmanager
from functools import partial
from itertools import chain, repeat

import httpx
import pytest
from servers import Handshake, OneFile, Socks, serving
from werkzeug.serving import generate_adhoc_ssl_context

from bmfkit import DataError, Endpoints, TransferError
from bmfkit.core.progress import Progress
from bmfkit.datasets.bmf import sources
from bmfkit.download import s3
from bmfkit.download.http import web_file

BODY = b"EIN\n" + b"".join(b"%09d\n" % (number**3 % 10**9) for number in range(3000))
REISSUE = {"body": BODY.replace(b"1", b"2"), "headers": {"ETag": '"two"'}}
HEADERS = {"ETag": '"one"', "Last-Modified": "Mon, 13 Apr 2026 04:00:00 GMT"}
NO_LENGTH = {"Content-Length": None}
BUSY = {"status": 503}
# aiohttp drops what it has buffered when a connection breaks, so S3 resumes only after a cut larger than its buffer.
LARGE = BODY * 700
LATE_CUT = {"cut": 2_000_000}
both_protocols = pytest.mark.parametrize("protocol", ["http", "s3"])

pytestmark = pytest.mark.slow  # these tests start servers or S3 clients


class RecordingProgress(Progress):
    def __init__(self):
        self.said = []
        self.reported = []

    def say(self, message):
        self.said.append(message)

    def report(self, done):
        self.reported.append(done)

    @contextmanager
    def task(self, name, total_bytes=None):
        yield self.report


@pytest.fixture(autouse=True)
def no_dns(monkeypatch):
    lookup = socket.getaddrinfo

    def local_only(host, *arguments, **options):
        if host != "127.0.0.1":
            host.encode("idna")  # the real lookup does this first, and it can raise
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return lookup(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", local_only)


@pytest.fixture(autouse=True)
def slept(monkeypatch):
    slept = []
    monkeypatch.setattr("bmfkit.download.retry.sleep", slept.append)
    return slept


@pytest.fixture
def server():
    with serving(OneFile, body=BODY, headers=dict(HEADERS), script={}) as server:
        yield server


@pytest.fixture
def progress():
    return RecordingProgress()


@pytest.fixture
def protocol():
    return "http"


def check(path):
    with path.open("rb") as file:
        if not file.read(3).startswith((b"EIN", b"PK", b"\x1f\x8b")):
            raise DataError("It has no EIN.")


@pytest.fixture
def look_up(protocol, progress):
    def look_up(address):
        if protocol == "http":
            return web_file(f"{address}/eo.csv", check, progress=progress)
        filesystem = s3.connect(Endpoints(s3_endpoint=address), anonymous=True, reading="mine")
        return s3.s3_file(filesystem, "s3://mine/eo.csv", check, progress=progress)

    return look_up


@pytest.fixture
def download(server, look_up, progress, root):
    """Return a function that downloads the server's file. Each GET gets the next of `steps`, and then `lasting`."""

    def download(*steps, lasting=None):
        server.script["GET"] = chain(steps, repeat(lasting or {}))
        look_up(server.url).fetch(root / "eo.csv", progress)
        return (root / "eo.csv").read_bytes()

    return download


@both_protocols
def test_the_lookup_says_when_the_file_was_modified(server, look_up):
    assert look_up(server.url).modified == "2026-04-13T04:00:00+00:00"


@both_protocols
def test_a_dropped_download_resumes_and_says_so(server, download, progress):
    server.body = LARGE
    assert download(LATE_CUT, BUSY, LATE_CUT) == LARGE
    assert [asked is not None for asked in server.requests] == [False, True, True, True]
    assert [message.rpartition(". ")[2] for message in progress.said] == [f"Trying again in {n} s." for n in (1, 2, 1)]
    assert progress.reported == sorted(progress.reported)
    assert progress.reported[-1] == len(LARGE)


@both_protocols
def test_a_large_file_resumes_and_reports_in_little_memory(server, look_up, progress, root):
    server.body = BODY * 2000  # above the 50 MiB at which s3fs's own download stops resuming
    server.script["GET"] = iter([{"cut": 58_000_000}])
    file = look_up(server.url)
    tracemalloc.start()
    try:
        file.fetch(root / "eo.csv", progress)
        assert tracemalloc.get_traced_memory()[1] < 15_000_000
    finally:
        tracemalloc.stop()
    assert (root / "eo.csv").read_bytes() == server.body
    assert len(server.requests) == 2
    assert server.requests[1] is not None
    assert len(set(progress.reported)) > 50


@both_protocols
def test_attempts_that_make_progress_reset_the_time_limit(server, download):
    server.body = LARGE
    assert download(lasting=LATE_CUT) == LARGE
    assert len(server.requests) > 10


@both_protocols
@pytest.mark.parametrize("fault", [BUSY, {"status": 429}, {"cut": 0}])
def test_a_lasting_failure_is_retried_for_a_minute(server, download, slept, fault):
    with pytest.raises(TransferError, match=r"eo\.csv.*Try again later"):
        download(lasting=fault)
    assert sum(slept) == 61
    assert len(server.requests) == 7


@both_protocols
def test_the_lookup_is_retried_too(server, download, progress):
    server.script["HEAD"] = iter([BUSY] * 5)
    assert download() == BODY
    assert len(progress.said) == 5


def test_listing_the_bucket_is_retried(server):
    server.body = b"<ListBucketResult></ListBucketResult>"
    server.script["GET"] = iter([BUSY] * 5)
    assert sources.nccs_months(Endpoints(s3_endpoint=server.url)) == []


@both_protocols
@pytest.mark.parametrize(("value", "seconds"), [("90", 90), ("Mon, 13 Apr 2026 04:00:45 GMT", 45), ("soon", 1)])
def test_retry_after_is_honored(download, slept, monkeypatch, value, seconds):
    monkeypatch.setattr(OneFile, "date_time_string", lambda _: "Mon, 13 Apr 2026 04:00:00 GMT")
    assert download(BUSY | {"headers": {"Retry-After": value}}) == BODY
    assert sum(slept) == seconds


@both_protocols
def test_an_absurd_retry_after_fails_at_once(download, slept):
    with pytest.raises(TransferError, match="wait of 1,440 minutes"):
        download(BUSY | {"headers": {"Retry-After": "86400"}})
    assert slept == []


@both_protocols
def test_a_download_that_ends_cleanly_but_short_is_completed(download):
    assert download({"cut": 1000, "headers": NO_LENGTH}) == BODY


@both_protocols
def test_a_file_that_is_whole_but_not_the_data_is_fetched_once(server, download):
    server.body = b"NAME\nx\n"
    with pytest.raises(TransferError, match="is not the expected data file: It has no EIN"):
        download()
    assert len(server.requests) == 1


@pytest.mark.parametrize("protocol", ["s3"])
@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([LATE_CUT, REISSUE], "changed during the download"),
        ([LATE_CUT, REISSUE | {"ignores": ["If-Match"]}], "changed during the download"),
        ([REISSUE], "changed during the download"),
        ([LATE_CUT, {"ignores": ["Range"]}], "cannot resume"),
        ([{"body": LARGE + b"1\n"}], "21,002,802 of 21,002,800 bytes"),
    ],
)
def test_an_object_that_differs_from_its_lookup_fails(server, download, steps, message):
    server.body = LARGE
    with pytest.raises(TransferError, match=message):
        download(*steps)
    assert len(server.requests) == len(steps)


@pytest.mark.parametrize("ignores", [[], ["If-Range"]])
def test_a_web_file_that_changes_is_never_spliced(download, ignores):
    assert download({"cut": 1000}, lasting=REISSUE | {"ignores": ignores}) == REISSUE["body"]


@pytest.mark.parametrize(
    ("headers", "asked"),
    [({"ETag": None}, "bytes=1000-"), ({"ETag": 'W/"one"'}, None), ({"ETag": None, "Last-Modified": None}, None)],
)
def test_only_a_strong_validator_resumes(server, download, headers, asked):
    server.headers |= headers
    assert download({"cut": 1000}) == BODY
    assert server.requests == [None, asked]


@pytest.mark.parametrize(
    "answer",
    [{"ignores": ["Range"]}, {"status": 416}, {"body": BODY[::-1], "headers": {"Content-Range": "bytes 0-9/30004"}}],
)
def test_a_range_that_is_not_honored_starts_again(download, answer):
    assert download({"cut": 1000}, answer) == BODY


def test_restarting_does_not_count_as_progress(download, slept):
    with pytest.raises(TransferError, match="was interrupted"):
        download(lasting={"cut": 1000, "ignores": ["Range"]})
    assert sum(slept) == 61


def zipped(body):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("eo.csv", body)
    return buffer.getvalue()


@pytest.mark.parametrize("cut", [5000, -4])
@pytest.mark.parametrize(("pack", "encoding"), [(gzip.compress, "gzip"), (gzip.compress, None), (zipped, None)])
def test_a_cut_archive_is_never_accepted(server, download, root, pack, encoding, cut):
    server.body = pack(BODY)
    server.headers |= NO_LENGTH | {"Content-Encoding": encoding}
    with pytest.raises(TransferError, match=r"damaged or (cut|truncated)"):
        download(lasting={"cut": cut})
    assert download({"cut": cut}) == (BODY if encoding else server.body)
    assert [path.name for path in root.iterdir()] == ["eo.csv"]


@both_protocols
def test_an_archive_that_was_stored_cut_is_refused(server, download):
    server.body = gzip.compress(BODY)[:-4]
    with pytest.raises(TransferError, match="damaged or cut"):
        download()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_over_the_limit_is_fetched_once(server, download, monkeypatch, pack):
    monkeypatch.setattr("bmfkit.download.source.MAX_UNPACKED_BYTES", len(BODY) - 1)
    server.body = pack(BODY)
    with pytest.raises(DataError, match="larger than the limit"):
        download()
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("protocol", "fault"),
    [("http", "reset"), ("http", "close"), ("http", "silence"), ("s3", "reset"), ("s3", "close")],
)
def test_a_broken_handshake_is_retried(look_up, slept, monkeypatch, fault):
    if fault == "silence":
        monkeypatch.setattr("bmfkit.download.http.TIMEOUT", httpx.Timeout(0.1))
    with serving(Handshake, fault=fault) as server, pytest.raises(TransferError, match="Cannot reach"):
        look_up(server.url.replace("http", "https"))
    assert sum(slept) == 61


@both_protocols
def test_a_bad_certificate_fails_at_once(look_up, slept):
    tls = generate_adhoc_ssl_context()
    with (
        serving(Handshake, fault="bad certificate", tls=tls) as server,
        pytest.raises(TransferError, match="certificate is not trusted"),
    ):
        look_up(server.url.replace("http", "https"))
    assert slept == []


@both_protocols
@pytest.mark.parametrize("address", ["http://127.0.0.1:9", "http://nowhere.invalid"])
def test_no_network_fails_at_once_in_one_line(look_up, slept, address):
    with pytest.raises(TransferError, match=r"^Cannot reach .*Check the network.*\Z"):
        look_up(address)
    assert slept == []


def test_no_network_suggests_the_source_argument(look_up):
    with pytest.raises(TransferError, match="give local files with source="):
        look_up("http://127.0.0.1:9")


@both_protocols
def test_a_server_that_goes_away_after_answering_is_retried_for_a_minute(look_up, slept, root):
    with serving(OneFile, body=BODY, headers=HEADERS, script={}) as server:
        file = look_up(server.url)
    with pytest.raises(TransferError, match="Check the network"):
        file.fetch(root / "eo.csv", Progress())
    assert sum(slept) == 61


class Canceled(BaseException):
    pass


@both_protocols
@pytest.mark.parametrize("steps", [[], [BUSY]], ids=["while bytes arrive", "while waiting"])
def test_a_report_that_raises_ends_the_download(server, download, progress, slept, steps):
    def cancel(_):
        raise Canceled

    progress.report = cancel
    with pytest.raises(Canceled):
        download(*steps)
    assert len(server.requests) == 1
    assert slept == []


@both_protocols
def test_a_wait_reports_every_quarter_second(download, progress, slept):
    download(BUSY, BUSY)
    assert slept == [0.25] * 12
    assert progress.reported.count(0) == 12


@pytest.fixture
def set_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return monkeypatch.setenv


def test_a_socks_proxy_is_used(server, download, set_proxy):
    with serving(Socks, greeting=b"\x05\x00") as proxy:
        set_proxy("ALL_PROXY", proxy.url.replace("http", "socks5"))
        assert download() == BODY
    assert proxy.requests == [server.server_port] * 2


@pytest.mark.parametrize("greeting", [b"\x05\xff", b"HTTP/1.1 400 Bad Request\r\n\r\n"])
def test_a_socks_proxy_that_refuses_gives_a_message(download, set_proxy, greeting):
    with serving(Socks, greeting=greeting) as proxy:
        set_proxy("ALL_PROXY", proxy.url.replace("http://", "socks5://me:hunter2@"))
        with pytest.raises(TransferError, match=r"Cannot reach.*proxy"):
            download()


UNUSABLE_PROXIES = [
    "http://me:hunter2@127.0.0.1:9",
    "socks5://me:hunter2@127.0.0.1:9",
    "socks4://me:hunter2@127.0.0.1:9",
    "http://me:hunter2/@127.0.0.1:9",
    "http://me:hunter2@127.0.0.1:port",
    "http://me:hunter2@[::1",
    "http://me:hunter2@a..invalid:9",
    "http://me:hunter2@",
    "http://me:hunter2@127.0.0.1:99999999999999999999",
    "http://me:hunter2é@127.0.0.1:9",
]


@both_protocols
@pytest.mark.parametrize("setting", UNUSABLE_PROXIES, ids=range(len(UNUSABLE_PROXIES)))
def test_an_unusable_proxy_gives_a_message_without_its_password(download, set_proxy, slept, setting):
    set_proxy("HTTP_PROXY", setting)
    with pytest.raises(TransferError, match=r"Cannot reach.*proxy") as caught:
        download()
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert slept == []


OWN = "http://127.0.0.1:7"
AWS = "https://s3.us-east-1.amazonaws.com"


def endpoint(s3_endpoint=None, **options):
    """Return the URL that a new client would use. No request is sent."""
    return s3.connect(Endpoints(s3_endpoint=s3_endpoint), **options).connect().meta.endpoint_url


@pytest.mark.parametrize(
    ("variable", "profile", "own"),
    [
        ("AWS_ENDPOINT_URL", "", OWN),
        ("AWS_ENDPOINT_URL_S3", "", OWN),
        (None, f"endpoint_url = {OWN}", OWN),
        (None, "region = cn-north-1", "https://s3.cn-north-1.amazonaws.com.cn"),
    ],
)
def test_aws_settings_apply_to_everything_but_reading_nccs(root, monkeypatch, variable, profile, own):
    (root / "config").write_text(f"[default]\n{profile}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(root / "config"))
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    if variable:
        monkeypatch.setenv(variable, OWN)
    assert endpoint(anonymous=True, reading="nccsdata") == AWS
    assert endpoint(anonymous=True, reading="s3://nccsdata/raw/bmf/2025-01-BMF.csv") == AWS
    assert endpoint("http://127.0.0.1:8", anonymous=True, reading="nccsdata") == "http://127.0.0.1:8"
    assert endpoint(anonymous=True, reading="s3://nccsdata-copy/eo.csv") == own
    assert endpoint(anonymous=False) == own


@pytest.mark.parametrize("read", [sources.nccs_months, partial(sources.nccs_source, vintage="2025-01")])
def test_the_mirror_is_read_from_aws_whatever_the_publishing_endpoint(monkeypatch, read):
    connect = s3.connect

    def stop_before_any_request(*arguments, **options):
        raise Canceled(connect(*arguments, **options).connect().meta.endpoint_url)

    monkeypatch.setattr(s3, "connect", stop_before_any_request)
    with pytest.raises(Canceled, match=AWS):
        read(Endpoints(s3_endpoint=None))
