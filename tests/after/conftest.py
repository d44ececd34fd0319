import json
import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.harness import free_port


class _Judge(BaseHTTPRequestHandler):
    """A line's first word is its verdict. One that begins with `wait` is rejected once it is released."""

    def do_POST(self):
        service = self.server
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = asked["message"]["text"]
        service.asked.append((text, asked["node"]))
        verdict = text.split()[0]
        if verdict == "wait":
            service.release.wait()
            verdict = "reject"
        body = json.dumps({"verdict": verdict, "reason": "rude", "text": "rewrite nothing"}).encode()
        with suppress(OSError):
            self.send_response(503 if service.is_down else 200)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Service(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", free_port()), _Judge)
        self.asked, self.release, self.is_down = [], threading.Event(), False
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def listing(self, **keys):
        settings = {"url": f"http://127.0.0.1:{self.server_port}/", "secret": "a-key-for-signing-webhooks"}
        return {"use": "webhook", "when": "after", "settings": settings, "deadline": 600, **keys}

    def counts(self, part=""):
        return Counter(text for text, _ in self.asked.copy() if part in text)

    def kill(self):
        self.release.set()
        self.shutdown()
        self.server_close()


@pytest.fixture
def service():
    yield (started := Service())
    started.kill()
