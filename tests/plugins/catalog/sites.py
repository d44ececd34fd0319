"""Web sites on loopback that log what they are asked for."""

import json
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from typing import NamedTuple


class Hit(NamedTuple):
    path: str
    at: float
    headers: dict
    status: int


def listing(*links, extra=""):
    return "".join(f'<a href="{link}">link</a>' for link in links) + extra


def film(title, *links, **properties):
    data = json.dumps({"@type": "Movie", "name": title, **properties})
    return f'<script type="application/ld+json">{data}</script>{listing(*links)}'


def sitemap(*urls, kind="urlset"):
    entry = "url" if kind == "urlset" else "sitemap"
    entries = "".join(f"<{entry}><loc>{url}</loc></{entry}>" for url in urls)
    return f'<{kind} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</{kind}>'


def redirect(location, status=301):
    return status, {"Location": location}, ""


def in_turn(*answers):
    """Gives each answer once, and the last for good."""
    left = list(answers)
    return lambda _: left.pop(0) if left[1:] else left[0]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, at = self.server, time.monotonic()
        site.latest_agent = self.headers["User-Agent"]
        answer = site.pages.get(self.path, site.otherwise)
        answer = answer(self.path) if callable(answer) else answer
        status, headers, body = answer if isinstance(answer, tuple) else (200, {}, answer)
        body = body.encode() if isinstance(body, str) else body
        headers = {"Content-Type": "text/html", "ETag": f'"{zlib.crc32(body)}"'} | headers
        if status == 200 and headers["ETag"] and self.headers["If-None-Match"] == headers["ETag"]:
            status, body = 304, b""
        site.log.append(Hit(self.path, at, dict(self.headers), status))
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class WebSite(ThreadingHTTPServer):
    """`pages` maps a path to a body, to a status, headers and body, or to a function that gives either."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages, self.otherwise, self.log = {}, (404, {}, ""), []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        """A crawler hangs up on what is too large."""

    def close(self):
        self.shutdown()
        self.server_close()

    @property
    def paths(self):
        return [hit.path for hit in self.log]

    @property
    def gaps(self):
        return [later - earlier for earlier, later in pairwise(sorted(hit.at for hit in self.log))]
