"""Which certificates a download trusts, and when it gives up on a slow server. Each test covers HTTP and S3."""

import ssl
import sys
import time
from contextlib import suppress
from itertools import repeat

import pytest
import trustme
from servers import OneFile, Quiet, serving

from bmfkit import Endpoints, TransferError
from bmfkit.core.progress import Progress
from bmfkit.download import retry, s3
from bmfkit.download.http import web_file

BODY = b"EIN\n" + b"123456789\n" * 3000
HEADERS = {"ETag": '"one"', "Last-Modified": "Mon, 13 Apr 2026 04:00:00 GMT"}

pytestmark = pytest.mark.slow


class OverTls:
    """Makes a request handler speak HTTPS if the server has a `tls` context."""

    def setup(self):
        if self.server.tls:
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def finish(self):
        super().finish()
        self.request.close()


class SecureFile(OverTls, OneFile):
    pass


class Drip(OverTls, Quiet):
    """Sends `server.slow_part`, "headers" or "body", in pieces of `server.piece` bytes."""

    def do_GET(self):
        self.server.requests.append(self.command)
        head = f'HTTP/1.0 200 OK\r\nETag: "one"\r\nContent-Length: {len(BODY)}\r\nPadding: {"x" * 3000}\r\n\r\n'
        parts = {"headers": head.encode(), "body": BODY if self.command == "GET" else b""}
        with suppress(OSError):
            for name, part in parts.items():
                size = self.server.piece if name == self.server.slow_part else len(BODY)
                for start in range(0, len(part), size):
                    self.wfile.write(part[start : start + size])
                    time.sleep(0.02)

    do_HEAD = do_GET


@pytest.fixture(params=["http", "s3"])
def download(request, root):
    def download(server):
        address = server.url.replace("http", "https") if server.tls else server.url
        if request.param == "http":
            file = web_file(f"{address}/eo.csv", bool)
        else:
            filesystem = s3.connect(Endpoints(s3_endpoint=address), anonymous=True, reading="mine")
            file = s3.s3_file(filesystem, "s3://mine/eo.csv", bool)
        file.fetch(root / "eo.csv", Progress())
        return (root / "eo.csv").read_bytes()

    return download


@pytest.fixture
def authority(root, monkeypatch):
    """A company's own certificate authority, which nothing trusts yet."""
    for variable in ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE"):
        monkeypatch.delenv(variable, raising=False)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(root / "company.pem")
    return authority


@pytest.fixture
def system_store(root, authority, monkeypatch):
    """Make the authority's file the system's store, as truststore finds it on Linux."""
    if sys.platform != "linux":
        pytest.skip("a test cannot add to the store of macOS or Windows")
    monkeypatch.setattr("ssl.get_default_verify_paths", lambda: ssl.DefaultVerifyPaths(*[None] * 6))
    monkeypatch.setattr("truststore._openssl._CA_FILE_CANDIDATES", [str(root / "company.pem")])


def tls_for(authority, host="127.0.0.1"):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(host).configure_cert(context)
    return context


def secure_file(tls):
    return serving(SecureFile, tls=tls, body=BODY, headers=HEADERS, script={})


def test_an_authority_in_the_system_store_is_trusted(download, authority, system_store):
    with secure_file(tls_for(authority)) as server:
        assert download(server) == BODY


def test_an_authority_in_a_named_bundle_is_trusted(download, authority, root, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(root / "company.pem"))
    monkeypatch.setenv("AWS_CA_BUNDLE", str(root / "company.pem"))
    with secure_file(tls_for(authority)) as server:
        assert download(server) == BODY


def test_another_authority_or_host_is_refused(download, authority, system_store):
    for tls in (tls_for(trustme.CA()), tls_for(authority, "other.invalid")):
        with secure_file(tls) as server, pytest.raises(TransferError, match="certificate is not trusted"):
            download(server)


def test_a_missing_bundle_is_named(monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "missing.pem")
    with secure_file(None) as server, pytest.raises(TransferError, match=r"missing\.pem.*Check SSL_CERT_FILE"):
        web_file(f"{server.url}/eo.csv", bool)


@pytest.mark.parametrize("is_secure", [False, True])
@pytest.mark.parametrize("slow_part", ["headers", "body"])
def test_a_server_that_drips_is_given_up(download, authority, request, monkeypatch, slow_part, is_secure):
    monkeypatch.setattr(retry, "STALL_SECONDS", 2)
    tls = None
    if is_secure:
        request.getfixturevalue("system_store")
        tls = tls_for(authority)
    with (
        serving(Drip, tls=tls, slow_part=slow_part, piece=1) as server,
        pytest.raises(TransferError, match="almost nothing arrived in 2 s"),
    ):
        download(server)
    assert server.requests == (["HEAD"] if slow_part == "headers" else ["HEAD", "GET"])


def test_a_slow_but_steady_download_may_take_any_time(download, monkeypatch):
    monkeypatch.setattr(retry, "STALL_SECONDS", 2)
    monkeypatch.setattr(retry, "MIN_PROGRESS_BYTES", 1000)
    with serving(Drip, tls=None, slow_part="body", piece=200) as server:  # this takes 3 s
        assert download(server) == BODY


def test_a_few_bytes_on_each_connection_are_not_progress(download, monkeypatch):
    slept = []
    monkeypatch.setattr(retry, "sleep", slept.append)
    with secure_file(None) as server, pytest.raises(TransferError):
        server.script["GET"] = repeat({"cut": 3})
        download(server)
    assert sum(slept) == 61
