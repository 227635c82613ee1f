"""Stand-ins on 127.0.0.1 for the IRS and for S3, with faults to inject."""

import select
import socket
import struct
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler

import httpx


class Quiet(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} if headers is None else headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class Irs(Quiet):
    """Serves `server.files`, a name to (body, Last-Modified). `server.faults` lists what befalls each name's GETs."""

    def do_GET(self):
        name = self.path.strip("/").partition("?")[0]
        if name not in self.server.files:
            return self.answer(404)
        body, modified = self.server.files[name]
        headers = {"Last-Modified": modified} | ({"Content-Length": len(body)} if self.server.gives_length else {})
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
        end = {"dropped": len(body) // 2, "dropped at a line end": body.find(b"\n", len(body) // 2) + 1}.get(fault)
        return self.answer(200, body[:end], headers)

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
        status, body = step.get("status", 200), step.get("body", self.server.body)
        headers = self.server.headers | step.get("headers", {})
        validators = (None, headers.get("ETag"), headers.get("Last-Modified"))
        if self.headers["If-Match"] not in validators:
            status = 412
        if status != 200:
            body = b"<Error><Code>Refused</Code><Message>Not now</Message></Error>"
        elif self.headers["Range"] and self.headers["If-Range"] in validators:
            start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
            headers = {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"} | headers
            status, body = 206, body[start:]
        headers = {name: value for name, value in ({"Content-Length": len(body)} | headers).items() if value}
        with suppress(ConnectionError):  # the client may have heard enough
            self.answer(status, memoryview(body)[: step.get("cut")], headers)

    do_HEAD = do_GET


class Handshake(StreamRequestHandler):
    """Meets each TLS handshake with `server.fault`."""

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
        self.server.requests.append(port := int.from_bytes(command[-2:]))
        with socket.create_connection(("127.0.0.1", port)) as upstream, suppress(ConnectionError):
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
            other = {self.connection: upstream, upstream: self.connection}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


class Gatekeeper(Quiet):
    """In front of moto, which allows everything. Refuses listing, hides missing keys, and refuses chosen uploads."""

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


@contextmanager
def serving(handler, **settings):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        vars(server).update(settings, requests=[], url=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
