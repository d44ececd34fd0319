import json
from http.server import BaseHTTPRequestHandler

import pytest

from .tools import Channel, Site, make_clip, node_settings, start_shared

WEBHOOK_SECRET = "a-secret-for-the-webhook"
GRANT_SECONDS = 3


@pytest.fixture(scope="package")
def webhook():
    """Its `calls` are the headers, bytes and JSON of each request."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            site.calls.append((self.headers, body, event := json.loads(body)))
            is_first = sum(each["id"] == event["id"] for *_, each in site.calls) == 1
            self.send_response(500 if is_first and event["room"].endswith("-flaky") else 204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with Site(Handler) as site:
        site.calls = []
        yield site


@pytest.fixture(scope="package")
def origin(tmp_path_factory, webhook):
    """A node with video, where guests may enter `room-*` and no other."""
    folder = tmp_path_factory.mktemp("origin")
    (folder / "networks.csv").write_text("network,region,isp\n198.51.100.0/24,Zhejiang,Telecom\n")
    settings = node_settings(
        webhook={"url": webhook.url, "secret": WEBHOOK_SECRET},
        quality={"headers": {"cdn": "X-Cdn"}, "networks": str(folder / "networks.csv")},
        verify_seconds=3,
        grant_seconds=GRANT_SECONDS,
    )
    others = {
        "auth__guest_rooms": ["room-*"],
        "server__trusted_proxies": ["127.0.0.1"],
        "rooms__archive": True,
    }
    yield from start_shared(folder, **settings, **others)


@pytest.fixture(scope="package")
def holding(tmp_path_factory):
    """A node that holds segments until a slow scorer has seen that they are not red."""
    moderation = {"scorer": "redness", "settings": {"seconds": 0.3}, "warn": 0.5, "stop": 0.9, "hold": True}
    yield from start_shared(tmp_path_factory.mktemp("holding"), **node_settings(moderation=moderation))


@pytest.fixture
def channel(origin, room):
    return Channel(origin, room)


@pytest.fixture(scope="package")
def clip(tmp_path_factory):
    """Moving picture with sound, to be played in a loop."""
    return make_clip(tmp_path_factory.mktemp("clip") / "clip.mp4", 20, sound=True)
