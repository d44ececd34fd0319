"""The shipped proxy configs as they stand, and what happens when a proxy is set up wrongly."""

import resource
import socketserver
import subprocess
import sys
import threading
from contextlib import ExitStack

import httpx
import pytest

from tests.harness import Process, free_port, is_listening, require, run_cli, wait_until
from tests.proxies import ShippedHaproxy, ShippedNginx
from tests.viewers import Raw, line, upgrade

SAMPLES = [ShippedNginx, ShippedHaproxy]
# More than Debian's 768 connections or systemd's 1,024 files would let a proxy hold.
VIEWERS = 1500
LAX_SERVER = """
import json
async def app(scope, receive, send):
    if scope["type"] == "http":
        forwarded = b"x-forwarded-for" in dict(scope["headers"])
        body = {"address": "127.0.0.1", "forwarded": forwarded, "trusted": True}
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": json.dumps(body).encode()})
"""


class LaxServer(Process):
    """Stock Hypercorn, which upgrades to h2c as the first release did."""

    def __init__(self, folder):
        folder.mkdir()
        (folder / "lax.py").write_text(LAX_SERVER)
        self.folder, self.port = folder, free_port()

    def start(self):
        command = [sys.executable, "-m", "hypercorn", "-w", "0", "-b", f"127.0.0.1:{self.port}", "lax:app"]
        self.process = subprocess.Popen(command, cwd=self.folder)
        wait_until(lambda: is_listening(self.port))
        return self


class UpgradeEcho(socketserver.StreamRequestHandler):
    def handle(self):
        rows = [row.strip().lower() for row in iter(lambda: self.rfile.readline().rstrip(), b"")]
        asked = b",".join(row.split()[-1] for row in rows if row.startswith(b"upgrade:"))
        self.wfile.write(b'HTTP/1.1 200 OK\r\nConnection: close\r\nX-Asked: "%b"\r\n\r\n' % asked)


@pytest.fixture(scope="module")
def echo():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), UpgradeEcho) as server:
        server.port = server.server_address[1]
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_sample_holds_more_viewers_than_the_systems_defaults_allow(node, room, start, kind):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    proxy = start(kind, [node])
    with ExitStack() as stack:
        viewers = []
        for _ in range(VIEWERS):
            viewers.append(raw := stack.enter_context(Raw(proxy.port, upgrade(f"/v1/ws?room={room}"))))
            assert (raw.head()[0], raw.frame()["type"], raw.frame()["type"]) == (101, "hello", "batch")
        node.publish(room, "to all")
        assert all(raw.frame()["events"][0]["text"] == "to all" for raw in viewers)


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_sample_passes_the_longest_token(node, start, kind):
    token = node.token("ana", rooms=[f"room-{number:04}" for number in range(1000)])
    assert len(token) > 16_000
    answer = httpx.get(f"{start(kind, [node]).url}/v1/poll", params={"token": token, "padding": "x" * 8000})
    assert answer.json()[0]["user"] == "ana"


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_sample_passes_no_upgrade_but_websocket(echo, start, kind):
    proxy = start(kind, [echo])

    def passed(*protocols):
        fields = "".join(f"Upgrade: {protocol}\r\n" for protocol in protocols).encode()
        with Raw(proxy.port, upgrade("/").replace(b"Upgrade: websocket\r\n", fields)) as raw:
            return raw.head()[1]["x-asked"].strip('"')

    assert (passed("WebSocket"), passed("h2c"), passed("spdy/3.1")) == ("websocket", "", "")
    for mixed in (["h2c, websocket"], ["websocket", "h2c"], ["h2c", "websocket"]):
        assert passed(*mixed) in ("", "websocket")


@pytest.mark.parametrize("kind", SAMPLES)
def test_curls_h2c_upgrade_does_not_get_round_an_address_ban(start_node, start, kind):
    node = start_node(server__trusted_proxies=["127.0.0.1"])
    node.api.put("/v1/address-bans/127.0.0.7").raise_for_status()
    url = start(kind, [node]).url
    options = [
        "-s",
        "--noproxy",
        "*",
        "--http2",
        "--interface",
        "127.0.0.7",
        "-H",
        "X-Forwarded-For: 192.0.2.9",
    ]
    sending = ["-d", '{"op":"send","room":"show","text":"hi"}', f"{url}/v1/send?token={node.token('ana')}"]
    command = [
        require("curl"),
        *options,
        f"{url}/v1/address",
        f"{url}/v1/address",
        "--next",
        *options,
        *sending,
    ]
    answers = subprocess.check_output(command, text=True)
    assert (answers.count('"127.0.0.7"'), '"banned"' in answers) == (2, True)


@pytest.mark.parametrize(("passed", "outcome"), [("$http_upgrade", "FAIL"), ("''", "ok")])
def test_doctor_tries_the_h2c_upgrade(node, start, start_nginx, tmp_path, passed, outcome):
    proxy = start_nginx(f"""server {{
        listen 127.0.0.1:PORT;
        proxy_http_version 1.1;
        location = /v1/address {{
            proxy_pass http://127.0.0.1:{start(LaxServer).port};
            proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
            proxy_set_header Upgrade {passed};
            proxy_set_header Connection upgrade;
        }}
        location / {{ proxy_pass {node.url}; }}
    }}""")
    rows = run_cli("doctor", proxy.url, cwd=tmp_path).stdout.splitlines()
    assert [row.split()[0] for row in rows if row.split()[1] == "h2c"] == [outcome]


@pytest.mark.parametrize("kind", SAMPLES)
def test_an_unlisted_proxy_is_named_and_not_banned_unless_forced(start_nodes, start, kind):
    behind, other = start_nodes(2)
    url = f"{start(kind, [behind]).url}/v1/send?token={behind.token('ana')}"
    assert httpx.post(url, json=line("show", "hi")).json()["status"] == "accepted"
    wait_until(
        lambda: "127.0.0.1" in str([n["warnings"] for n in other.api.get("/v1/nodes").json()["nodes"]])
    )
    assert "all viewers behind 127.0.0.1" in other.cli("status")

    for refused in (
        other.api.put("/v1/address-bans/127.0.0.1"),
        other.api.put("/v1/address-bans/::ffff:127.0.0.1", json={"room": "show", "seconds": 60}),
        other.api.post("/v1/address-bans", json={"subjects": ["192.0.2.1", "127.0.0.1"]}),
    ):
        assert (refused.status_code, "server.trusted_proxies" in refused.text) == (409, True)
    assert other.api.get("/v1/address-bans").json()["bans"] == []
    other.cli("bans", "add", "--address", "127.0.0.1", "--force")
    wait_until(lambda: httpx.post(url, json=line("show", "hi")).json().get("reason") == "banned")


def test_a_guests_ban_does_not_reach_all_behind_an_unlisted_proxy(start_node, start):
    node = start_node()
    url = start(ShippedNginx, [node]).url

    def new_guest_speaks():
        [hello] = httpx.get(f"{url}/v1/poll").json()
        receipt = httpx.post(f"{url}/v1/send", params={"session": hello["session"]}, json=line("show", "hi"))
        return hello["user"], receipt.json()["status"]

    node.api.put(f"/v1/bans/{new_guest_speaks()[0]}").raise_for_status()
    assert new_guest_speaks()[1] == "accepted"
