"""Turns the description's examples into requests, and puts in place what each needs to succeed."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from urllib.parse import quote, urlencode

from tests.harness import API_KEY, make_token, wait_until
from tests.viewers import line, post

from .description import OPERATIONS, Operation

HELD_WORD = "dubious"
_NEEDS = {
    "modes": "PATCH /v1/rooms/*/modes",
    "word-preview": "PUT /v1/words/*",
    "erasure": "DELETE /v1/users/*",
}
_BY_ROUTE = {operation.route: operation for operation in OPERATIONS}


@dataclass(frozen=True)
class Call:
    """`body` is a JSON value, or bytes to send as they are. `user` is whose lines and bans it is about."""

    operation: Operation
    room: str
    user: str
    path: dict
    query: dict
    body: object

    @classmethod
    def example(cls, operation, room):
        """It has a room, a user, an address and rules of its own, so that tests can share a node."""
        user = room[1:] if room.startswith("@") else f"viewer-of-{room}"
        address = "198.18.{}.{}".format(*divmod(int("".join(filter(str.isdigit, room)) or 0) % 65_536, 256))
        own = {"room": room, "user": user, "name": f"rules-of-{user}", "address": address}

        def examples(place):
            parameters = operation.parameters(place).items()
            return {name: own.get(name, each["example"]) for name, each in parameters if "example" in each}

        body = operation.example
        if isinstance(body, str):
            body = body.encode()
        elif body and "room" in body:
            body = body | {"room": room}
        elif operation.path.endswith("/polls") and body:
            body = body | {"seconds": 86_400}  # or its closing would be audited during another test
        return cls(operation, room, user, examples("path"), examples("query"), body)

    def without_room(self):
        def strip(fields):
            return {name: value for name, value in fields.items() if name != "room"}

        return replace(self, query=strip(self.query), body=self.body and strip(self.body))

    @property
    def target(self):
        path = self.operation.path.format_map({name: quote(each, "") for name, each in self.path.items()})
        return f"{path}?{urlencode(self.query)}"

    def send(self, node, credential=API_KEY):
        body = self.body
        if not isinstance(body, bytes):
            body = b"" if body is None else json.dumps(body).encode()
        return node.ask(self.operation.method, self.target, credential, body)

    def prepared(self, node):
        """The call, now that what it reads or changes exists. A part of its path says what that is."""
        parts = self.operation.path.split("/")
        found = {}
        if {"history", "audit"} & {*parts}:
            node.api.delete(f"/v1/rooms/{self.room}/events/{say(node, self.room, self.user)}")
        elif {"held", "trace", "purge", "record"} & {*parts}:
            found = {"id": hold(node, self.room, self.user)}
            if "record" in parts:
                self._run(node, "PUT /v1/bans/*")
        elif "reports" in parts:
            found = {"target": report(node, self.room, self.user)}
        elif parts[-1] in ("rooms", "{room}", "viewers"):
            watch(node, self.room, self.user)
        elif {"bans", "address-bans"} & {*parts} or parts[-2:] == ["{room}", "words"]:
            self._run(node, f"PUT /v1/{parts[2]}/*" + "/words" * ("words" in parts))
        elif {"words", "patterns", "spam"} & {*parts}:
            self._run(node, f"PUT /v1/{parts[2]}/*")
            self._run(node, "PUT /v1/spam/*/thresholds" if "spam" in parts else f"PUT /v1/{parts[2]}/*")
        elif parts[-1] in _NEEDS:
            self._run(node, _NEEDS[parts[-1]])
        elif "floods" in parts:
            found = {"id": flood(node, self.room)}
        call = replace(self, path={name: found.get(name, value) for name, value in self.path.items()})
        return call._in_a_show(node, parts) if {"polls", "pin", "earlier"} & {*parts} else call

    def _in_a_show(self, node, parts):
        if "{id}" in parts:
            started = Call.example(_BY_ROUTE["POST /v1/rooms/*/polls"], self.room).send(node)
            return replace(self, path=self.path | started.json())
        *_, last = node.publish(self.room, "first", "last")
        if "pin" in parts:
            return replace(self, body={"target": last})
        return replace(self, query=self.query | {"before": last}) if "earlier" in parts else self

    def _run(self, node, route):
        response = Call.example(_BY_ROUTE[route], self.room).send(node)
        assert response.is_success, response.text


def at_once(function, items):
    """For calls that do not depend on each other. There are thousands, and a trace waits for other nodes."""
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(function, items))


def say(node, room, user, text="hello", status="accepted"):
    receipt = post(node, make_token(user), line(room, text))
    assert receipt["status"] == status, receipt
    return receipt.get("id")


def hold(node, room, user):
    say(node, room, user, HELD_WORD, "held")
    return node.api.get(f"/v1/rooms/{room}/held").json()["held"][-1]["event"]["id"]


def report(node, room, user):
    """Each has a reporter of its own, since one's allowance is small."""
    target = say(node, room, user)
    token = make_token(user if room.startswith("@") else f"reporter-of-{target}")
    assert post(node, token, {"op": "report", "room": room, "target": target})["status"] == "accepted"
    return target


def watch(node, room, user):
    headers = {"Authorization": f"Bearer {make_token(user)}"}
    node.api.get("/v1/poll", params={"room": room}, headers=headers).raise_for_status()
    wait_until(lambda: node.room(room)["viewers"])


def flood(node, room):
    """The id of a flood candidate. A node notes them only twice a second, so several are made at once."""

    def candidates():
        return node.api.get("/v1/floods/candidates").json()["candidates"]

    if not candidates():
        for text in (secrets.token_urlsafe(40) for _ in range(3)):
            for _ in range(3):
                say(node, room, f"flooder-{text}", text)
        wait_until(lambda: len(candidates()) == 3)
    return candidates()[0]["id"]
