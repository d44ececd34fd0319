"""Debian's Firefox, driven over WebDriver BiDi. Playwright drives only a build of its own."""

import json
import os
import signal
import socket
import subprocess
from contextlib import contextmanager

from wsproto import ConnectionType, WSConnection
from wsproto.events import AcceptConnection, Request, TextMessage

from tests.harness import free_port, is_listening, require, wait_until

ENTER = "\ue007"
PREFERENCES = {
    "network.dns.forceResolve": "127.0.0.1",
    "network.proxy.type": 0,
    "fission.autostart": False,
    "dom.ipc.processPrelaunch.enabled": False,
}


@contextmanager
def open_firefox(folder):
    program, port = require("firefox-esr"), free_port()
    rows = (f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in PREFERENCES.items())
    (folder / "user.js").write_text("\n".join(rows))
    command = [program, "--headless", "--no-remote", "--profile", folder, f"--remote-debugging-port={port}"]
    with (folder / "log").open("w") as log:
        env = os.environ | {"HOME": str(folder)}
        process = subprocess.Popen(command, stdout=log, stderr=log, env=env, process_group=0)
    try:
        wait_until(lambda: is_listening(port) and "BiDi listening" in (folder / "log").read_text(), 120)
        with socket.create_connection(("127.0.0.1", port), timeout=120) as connection:
            yield Firefox(connection, port)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Firefox:
    """It has one tab, with as much of Playwright's `Page` as the package's tests use."""

    def __init__(self, connection, port):
        self._connection, self._protocol = connection, WSConnection(ConnectionType.CLIENT)
        self._events = self._read()
        connection.sendall(self._protocol.send(Request(f"127.0.0.1:{port}", "/session")))
        assert isinstance(next(self._events), AcceptConnection)
        self._ask("session.new", capabilities={})
        self._tab = self._ask("browsingContext.getTree")["contexts"][0]["context"]
        self.keyboard = self

    def goto(self, url):
        self._ask("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def evaluate(self, expression):
        code = f"JSON.stringify(({expression}) ?? null)"
        answer = self._ask(
            "script.evaluate", expression=code, target={"context": self._tab}, awaitPromise=False
        )
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    def type(self, text):
        keys = [
            {"type": kind, "value": key} for key in text.replace("\n", ENTER) for kind in ("keyDown", "keyUp")
        ]
        self._ask(
            "input.performActions",
            context=self._tab,
            actions=[{"type": "key", "id": "keys", "actions": keys}],
        )

    def _read(self):
        while data := self._connection.recv(65_536):
            self._protocol.receive_data(data)
            yield from self._protocol.events()

    def _ask(self, method, **params):
        command = json.dumps({"id": 1, "method": method, "params": params})
        self._connection.sendall(self._protocol.send(TextMessage(command)))
        text = ""
        while not (event := next(self._events)).message_finished:
            text += event.data
        answer = json.loads(text + event.data)
        assert answer["type"] == "success", answer
        return answer["result"]
