"""A node that can be asked thousands of times, from several threads."""

import httpx

from hubbub.config import SCOPES
from tests.harness import Node
from tests.viewers import Raw

KEYS = {
    **{f"{scope} key": {"scopes": [scope]} for scope in SCOPES},
    "key here": {"scopes": SCOPES, "rooms": ["room-*", "*owner*"]},
    "key elsewhere": {"scopes": SCOPES, "rooms": ["room-*-2"]},
    "key of private rooms": {"scopes": SCOPES, "rooms": ["@*"]},
}


def key_of(name):
    return f"the-secret-of-the-{name}".replace(" ", "-")


def _read_chunks(reader):
    content = b""
    while size := int(reader.readline(), 16):
        content += reader.read(size + 2)[:-2]
    reader.readline()
    return content


class BusyNode(Node):
    def __init__(self, folder):
        keys = [{"name": name, "key": key_of(name), **terms} for name, terms in KEYS.items()]
        super().__init__(folder, server__idle_timeout=3600, auth__keys=keys, plugins__enable=["scoped"])
        self._idle = []

    def ask(self, method, target, credential, body):
        """In one write, since a node hangs up if it has refused a request before all of the body has come."""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = Raw(self.port)
        head = [f"{method} {target} HTTP/1.1", "Host: localhost", f"Content-Length: {len(body)}"]
        if credential:
            head.append(f"Authorization: Bearer {credential}")
        connection.send("\r\n".join([*head, "", ""]).encode() + body)
        status, headers = connection.head()
        reader, length = connection.reader, headers.get("content-length")
        content = reader.read(int(length)) if length else _read_chunks(reader)
        if headers.get("connection") == "close":
            connection.__exit__()
        else:
            self._idle.append(connection)
        return httpx.Response(status, headers=headers, content=content)

    def kill(self):
        for connection in self._idle:
            connection.__exit__()
        super().kill()
