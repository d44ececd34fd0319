"""A site's webhook receiver, and a reader of the feed."""

import base64
import hmac
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "whsec_" + base64.b64encode(b"a webhook's secret, for tests").decode()


def is_signed(headers, body, secret=SECRET):
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    signature = base64.b64encode(hmac.digest(base64.b64decode(secret[6:]), signed, "sha256")).decode()
    is_fresh = abs(time.time() - int(headers["webhook-timestamp"])) < 300
    return is_fresh and f"v1,{signature}" in headers["webhook-signature"].split()


class Receiver:
    """It answers with `status` and `headers`, once `awake` is set. It took the `pages` at the `times`."""

    def __init__(self, folder=None):
        self.status, self.headers, self.awake = 204, {}, threading.Event()
        self.requests, self.pages, self.times = [], [], []
        self.awake.set()

    def start(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                status = receiver.status if is_signed(self.headers, body) else 401
                receiver.requests.append((self.path, self.headers, body))
                if status < 300:
                    receiver.pages.append(json.loads(body))
                    receiver.times.append(time.monotonic())
                receiver.awake.wait()
                self.send_response(status)
                for header in ({"Content-Length": "0"} | receiver.headers).items():
                    self.send_header(*header)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # a sender may hang up, or be killed
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def kill(self):
        self.awake.set()
        self._server.shutdown()
        self._server.server_close()

    def webhook(self, **more):
        return {"url": self.url, "secret": SECRET} | more

    @property
    def items(self):
        return once_each(self.pages)


def once_each(pages):
    return list({item["id"]: item for page in list(pages) for item in page["items"]}.values())


def read_pages(node, after=None, **options):
    pages = []
    while not pages or pages[-1]["more"]:
        query = {"limit": 1000, "after": pages[-1]["next"] if pages else after or ""}
        pages.append(node.api.get("/v1/activity", params=query, **options).raise_for_status().json())
    return pages


def story(items, room=None):
    """Tells each item in a few words."""

    def told(item):
        event = item.get("event", {})
        subject = event.get("text") or event.get("name") or item.get("user") or ""
        return f"{item['type']} {'(deleted)' if item.get('deleted') else subject}".strip()

    return [told(item) for item in items if room in (None, item["room"])]
