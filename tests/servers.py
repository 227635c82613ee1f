"""Test servers on 127.0.0.1 that stand in for the IRS, S3 and proxies, and that can be made to fail."""

import select
import socket
import struct
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler

import httpx


class Quiet(BaseHTTPRequestHandler):
    """A request handler that logs nothing."""

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=None):
        if headers is None:
            headers = {"Content-Length": len(body)}
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class Irs(Quiet):
    """Serves `server.files`, which maps a name to (body, Last-Modified).

    `server.faults` maps a name to an iterator of faults. Each GET of that file gets the next one.
    """

    def do_GET(self):
        name = self.path.strip("/").partition("?")[0]
        if name not in self.server.files:
            return self.answer(404)
        body, modified = self.server.files[name]
        headers = {"Last-Modified": modified}
        if self.server.gives_length:
            headers["Content-Length"] = len(body)
        fault = None
        if self.command == "GET":
            self.server.requests.append(name)
            fault = next(self.server.faults.get(name, iter(())), None)
        if fault == "busy":
            return self.answer(503)
        if fault == "error page":
            return self.answer(200, b"<html><body>Sorry, try again.</body></html>\n")
        if fault == "next release":
            headers["Last-Modified"] = "Mon, 11 May 2026 04:00:00 GMT"
        if fault == "dropped":
            body = body[: len(body) // 2]
        if fault == "dropped at a line end":
            body = body[: body.find(b"\n", len(body) // 2) + 1]
        return self.answer(200, body, headers)

    do_HEAD = do_GET


class OneFile(Quiet):
    """Serves `server.body` with `server.headers` and ranges, as a web server or S3 does.

    Each item of `server.script[method]` alters one answer, with any of these keys:
    `status` (an error), `body`, `headers` (None removes one), `cut` (the bytes to send), `ignores` (request headers).
    """

    def do_GET(self):
        step = next(self.server.script.get(self.command, iter(())), {})
        if self.command == "GET":
            self.server.requests.append(self.headers["Range"])
        for name in step.get("ignores", ()):
            del self.headers[name]
        status = step.get("status", 200)
        body = step.get("body", self.server.body)
        headers = self.server.headers | step.get("headers", {})
        validators = (None, headers.get("ETag"), headers.get("Last-Modified"))
        if self.headers["If-Match"] not in validators:
            status = 412
        if status != 200:
            body = b"<Error><Code>Refused</Code><Message>Not now</Message></Error>"
        elif self.headers["Range"] and self.headers["If-Range"] in validators:
            start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
            headers = {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"} | headers
            status = 206
            body = body[start:]
        headers = {name: value for name, value in ({"Content-Length": len(body)} | headers).items() if value}
        with suppress(ConnectionError):  # the client may close the connection early
            self.answer(status, memoryview(body)[: step.get("cut")], headers)

    do_HEAD = do_GET


class Handshake(StreamRequestHandler):
    """Fails each TLS handshake as `server.fault` says: "bad certificate", "silence", "reset" or "close"."""

    def handle(self):
        self.server.requests.append(self.server.fault)
        if self.server.fault == "bad certificate":
            with suppress(OSError):
                self.server.tls.wrap_socket(self.connection, server_side=True).close()
            return
        self.connection.recv(65536)
        if self.server.fault == "silence":
            self.rfile.read()
        if self.server.fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()


class Socks(StreamRequestHandler):
    """A SOCKS5 proxy to ports of 127.0.0.1, which answers a greeting with `server.greeting`."""

    def handle(self):
        self.rfile.read(3)
        self.wfile.write(self.server.greeting)
        if not (command := self.rfile.read(10)):
            return
        port = int.from_bytes(command[-2:])
        self.server.requests.append(port)
        with socket.create_connection(("127.0.0.1", port)) as upstream, suppress(ConnectionError):
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
            other_end = {self.connection: upstream, upstream: self.connection}
            while True:
                readable, _, _ = select.select(list(other_end), [], [])
                data = readable[0].recv(65536)
                if not data:
                    return
                other_end[readable[0]].sendall(data)


class Gatekeeper(Quiet):
    """A proxy that adds refusals to moto, which allows everything. It can refuse listing and chosen uploads."""

    protocol_version = "HTTP/1.1"  # answers "Expect: 100-continue"

    def do_GET(self):
        self.server.requests.append((self.command, self.path, "Authorization" in self.headers))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        refusal = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
        is_refused_upload = self.command == "PUT" and self.path.endswith(self.server.refused_uploads)
        if is_refused_upload or (self.server.refuses_listing and "list-type" in self.path):
            return self.answer(403, refusal)
        headers = {name: value for name, value in self.headers.items() if name.lower() not in ("host", "expect")}
        reply = httpx.request(self.command, self.server.upstream + self.path, headers=headers, content=body)
        if reply.status_code == 404 and self.server.refuses_listing:
            return self.answer(403, refusal)
        passed = {name: value for name, value in reply.headers.items() if name not in ("server", "date", "connection")}
        return self.answer(reply.status_code, reply.content, passed)

    do_HEAD = do_PUT = do_GET


class Website(Quiet):
    """Serves the bucket `server.bucket` of the S3 client `server.client` over plain HTTP, as a CDN does.

    `server.fault` is a status to give instead, or "silence". `server.authorization` is the last such header.
    """

    def do_GET(self):
        self.server.authorization = self.headers["Authorization"]
        if self.server.fault == "silence":
            return self.rfile.read()
        if self.server.fault:
            return self.answer(self.server.fault)
        try:
            found = self.server.client.get_object(Bucket=self.server.bucket, Key=self.path[1:].partition("?")[0])
        except self.server.client.exceptions.NoSuchKey:
            return self.answer(404)
        self.server.requests.append((self.command, self.path))
        body = found["Body"].read()
        return self.answer(200, body, {"Content-Length": len(body), "ETag": found["ETag"]})

    do_HEAD = do_GET


@contextmanager
def serving(handler, **settings):
    """Run a server on a free port. The settings become attributes of the server, beside `url` and `requests`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        vars(server).update(settings, requests=[], url=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
