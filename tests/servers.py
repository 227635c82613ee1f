"""Stand-ins on 127.0.0.1 for the IRS and for S3, with faults to inject."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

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
        end = {"dropped": len(body) // 2, "dropped at a line end": body.index(b"\n", len(body) // 2) + 1}.get(fault)
        return self.answer(200, body[:end], headers)

    do_HEAD = do_GET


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
