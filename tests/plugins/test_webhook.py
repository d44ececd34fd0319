"""The webhook filter, against services on loopback."""

import hashlib
import hmac
import json
import os
import ssl
import subprocess
import threading
import tomllib
import traceback
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
import trio
import trustme

from hubbub import Cause, Flag, Followed, Hold, Message, Reject, Rewrite
from hubbub.config import ConfigError
from hubbub.testing import try_filter
from hubbub_plugins.filters.webhook.caller import Caller, WebhookFailed
from hubbub_plugins.filters.webhook.settings import Settings
from tests.authors.manual import blocks, write_files
from tests.harness import free_port, is_listening, require, wait_until
from tests.viewers import eventually, line, post

SECRET = "a-key-for-signing-webhooks"
KEY_IN_URL = "a-key-in-the-url"


class Service(BaseHTTPRequestHandler):
    """Answers as the line says: a status and a body."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.headers, body))
        status, _, answer = json.loads(body)["message"]["text"].partition(" ")
        if status == "wait":
            self.server.release.wait()
            status = 204
        with suppress(OSError):
            if status == "echo":
                self.wfile.write(f"{self.path}\r\n\r\n".encode())
                return
            self.send_response(int(status))
            self.send_header("Location", "/elsewhere")
            self.send_header("Content-Length", len(answer.encode()))
            self.end_headers()
            self.wfile.write(answer.encode())

    def log_message(self, *_):
        pass


@contextmanager
def open_service(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        server.requests, server.release = [], threading.Event()
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/check?key={KEY_IN_URL}"
        server.settings = {"url": url, "secret": SECRET}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.release.set()
            server.shutdown()


@pytest.fixture
def service():
    with open_service() as server:
        yield server


def test_a_request_is_signed_and_as_documented(service):
    [documented] = map(json.loads, blocks("webhook", "json"))
    message = Message("204", "show", "u1", "安娜", frozenset({"vip"}), "192.0.2.1", {"colour": "red"})
    assert try_filter("webhook", message, message, settings=service.settings) == [None, None]
    (headers, body), (_, second) = service.requests
    signed = f"{headers['Hubbub-Timestamp']}.".encode() + body
    assert (
        headers["Hubbub-Signature"] == f"v1={hmac.new(SECRET.encode(), signed, hashlib.sha256).hexdigest()}"
    )
    request = json.loads(body)
    assert request.keys() == documented.keys()
    changes = {"text": "204", "name": "安娜", "roles": ["vip"], "data": {"colour": "red"}}
    assert request["message"] == documented["message"] | changes
    assert request["id"] != json.loads(second)["id"]


async def test_a_reloaded_secret_signs_the_next_request(service):
    caller = Caller(settings := Followed(Settings(**service.settings)), "node")
    settings.now = Settings(**service.settings | {"secret": SECRET[::-1]})
    await caller.check(Message("204", "show", "u1", "Ana"))
    [(headers, body)] = service.requests
    signed = f"{headers['Hubbub-Timestamp']}.".encode() + body
    assert headers["Hubbub-Signature"] == f"v1={hmac.digest(SECRET[::-1].encode(), signed, 'sha256').hex()}"


def test_every_verdict(service):
    answers = [
        ({"verdict": "allow", "score": 0.1}, None),
        (
            {"verdict": "rewrite", "text": "好", "name": "Anon", "data": {}},
            Rewrite("好", name="Anon", data={}),
        ),
        ({"verdict": "flag", "reason": "odd", "text": None, "causes": None}, Flag("odd")),
        ({"verdict": "hold", "reason": "ad", "causes": [{"rule": "r"}]}, Hold("ad", causes=[Cause("r")])),
        ({"verdict": "reject", "reason": "wait", "retry_after": 2}, Reject("wait", 2)),
    ]
    lines = [f"200 {json.dumps(answer)}" for answer, _ in answers]
    assert try_filter("webhook", *lines, settings=service.settings) == [verdict for _, verdict in answers]


async def test_anything_else_is_a_failure_that_shows_no_secret(service):
    caller = Caller(Followed(Settings(**service.settings, connections=1)), "node")
    failures = {
        "307": "answered 307",
        '500 {"verdict": "allow"}': "answered 500",
        "200": "not a verdict",
        "200 {}": "missing required field `verdict`",
        '200 {"verdict": "deny"}': "Invalid value 'deny'",
        '200 {"verdict": "reject"}': "missing required field `reason`",
        "200 " + " " * 70_000: "larger than 65536 bytes",
        "echo": "RemoteProtocolError",
    }
    for text, problem in failures.items():
        with pytest.raises(WebhookFailed, match=problem) as failure:
            await caller.check(Message(text, "show", "ana"))
        assert KEY_IN_URL not in "".join(traceback.format_exception(failure.value))
        assert await caller.check(Message("204", "show", "ana")) is None
    assert len(service.requests) == 2 * len(failures)


async def test_requests_and_waiting_lines_are_bounded_and_cancelling_frees_them(service):
    caller = Caller(Followed(Settings(**service.settings, connections=2, max_waiting=1)), "node")
    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(caller.check, Message("wait", "show", "ana"))
        await eventually(lambda: len(service.requests) >= 2)
        with pytest.raises(WebhookFailed, match="too many lines"):
            await caller.check(Message("204", "show", "ana"))
        assert len(service.requests) == 2
        nursery.cancel_scope.cancel()
    assert await caller.check(Message("204", "show", "ana")) is None


def test_a_certificate_is_checked(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with open_service(context) as service:
        with pytest.raises(WebhookFailed, match="ConnectError"):
            try_filter("webhook", "204", settings=service.settings)
        assert try_filter("webhook", "204", settings=service.settings | {"ca_file": tmp_path / "ca.pem"}) == [
            None
        ]


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"secret": "hunter2"}, "secret: expected at least 16"),
        ({"url": "http://me:hunter2@127.0.0.1"}, "url: expected"),
        ({"url": "hunter2"}, "url: expected"),
        ({"url": "http://127.0.0.1:hunter2"}, "url: expected"),
    ],
)
def test_bad_settings_are_named_and_not_shown(service, changes, problem):
    with pytest.raises(ConfigError, match=problem) as failure:
        try_filter("webhook", settings=service.settings | changes)
    assert "hunter2" not in str(failure.value)


def test_on_a_node_the_deadline_and_the_policy_apply(service, start_node):
    listing = {"use": "webhook", "settings": {"url": service.settings["url"]}, "deadline": 0.2}
    node = start_node(
        filters=[listing | {"on_error": "hold"}],
        plugins__settings__webhook__secret=SECRET,
        server__log_level="debug",
    )

    def send(text):
        return post(node, node.token("ana"), line("show", text))

    assert wait_until(lambda: send('200 {"verdict": "reject", "reason": "no"}')["reason"] == "no")
    receipt = send("wait")
    assert (receipt["status"], receipt["reason"]) == ("held", "filter_error")
    assert "no answer within 0.2 s" in node.log
    assert (SECRET in node.log, KEY_IN_URL in node.log) == (False, False)


def test_the_manuals_example(tmp_path):
    write_files(tmp_path, "webhook")
    port = free_port()
    [listing] = tomllib.loads((tmp_path / "gateway.toml").read_text())["filters"]
    settings = {"url": listing["settings"]["url"].replace("9000", str(port)), "secret": SECRET}
    environment = os.environ | {"SECRET": SECRET, "PORT": str(port)}
    with subprocess.Popen([require("node"), "service.mjs"], cwd=tmp_path, env=environment) as process:
        try:
            wait_until(lambda: is_listening(port))
            assert try_filter("webhook", "你好", "my Casino", settings=settings) == [None, Reject("advert")]
            with pytest.raises(WebhookFailed, match="answered 401"):
                try_filter("webhook", "hi", settings=settings | {"secret": "another-key-altogether"})
            stale = hmac.new(SECRET.encode(), b"1000.{}", hashlib.sha256).hexdigest()
            headers = {"Hubbub-Timestamp": "1000", "Hubbub-Signature": f"v1={stale}"}
            assert (
                httpx.post(settings["url"], content="{}", headers=headers, trust_env=False).status_code == 401
            )
        finally:
            process.kill()
