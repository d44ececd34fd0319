"""One viewer on any of the transports, which keeps all the frames that it gets."""

import json
from contextlib import asynccontextmanager

import trio
from trio_websocket import open_websocket_url

from hubbub.client import open_link
from tests.viewers import PATIENCE, post

WAYS = ["websocket", "websocket+msgpack", "stream", "poll", "poll+msgpack", "socketio"]


def hold_word(node, room):
    """Gives a word that this node holds in the room from now on."""
    node.api.put(f"/v1/rooms/{room}/words", json={"words": ["dubious"], "action": "hold"}).raise_for_status()
    return "dubious"


class SocketIoLink:
    def __init__(self, socket):
        self._socket = socket

    async def command(self, command):
        await self._socket.send_message("42" + json.dumps([command["op"], command]))

    async def receive(self):
        while not (packet := await self._socket.get_message()).startswith("42"):
            if packet == "2":
                await self._socket.send_message("3")
        return json.loads(packet[2:])[1]


@asynccontextmanager
async def open_socketio(node, room, token, cursor):
    url = f"ws://127.0.0.1:{node.port}/socket.io/?EIO=4&transport=websocket"
    async with open_websocket_url(url, disconnect_timeout=1) as socket:
        await socket.get_message()
        await socket.send_message("40" + json.dumps({"token": token}))
        await (link := SocketIoLink(socket)).receive()
        await link.command({"op": "join", "room": room, "cursor": cursor})
        yield link


class Viewer:
    def __init__(self, link, room):
        self.frames = []
        self._link = link
        self._room = room
        self._taken = set()

    @property
    def cursor(self):
        return self.of_type("batch")[-1]["cursor"]

    @property
    def events(self):
        return [event for batch in self.of_type("batch") for event in batch["events"]]

    @property
    def state(self):
        """The room's state, as a client would have it."""
        state = {}
        for batch in self.of_type("batch"):
            if batch.get("history") or batch.get("gap"):
                state = dict(batch.get("state", {}))
            state |= {event["key"]: event["value"] for event in batch["events"] if event["kind"] == "state"}
        return {key: value for key, value in state.items() if value is not None}

    def of_type(self, *types):
        return [frame for frame in self.frames if frame["type"] in types]

    async def until(self, condition):
        with trio.fail_after(PATIENCE):
            while not (result := condition()):
                self.frames.append(await self._link.receive())
        return result

    async def next(self, *types):
        """The first frame of these types that has not been taken yet."""
        [frame, *_] = await self.until(
            lambda: [frame for frame in self.of_type(*types) if id(frame) not in self._taken]
        )
        self._taken.add(id(frame))
        return frame

    async def command(self, op, **fields):
        await self._link.command({"op": op, "room": self._room, **fields})

    async def ask(self, op, **fields):
        await self.command(op, **fields)
        return await self.next("receipt", "error")


@asynccontextmanager
async def watch(node, room, user, way="websocket", cursor=None, **claims):
    """Enters after the first batch, which is the viewer's `opening`."""
    transport, _, msgpack = way.partition("+")
    token = node.token(user, **claims)
    if transport == "socketio":
        opening = open_socketio(node, room, token, cursor)
    else:
        cursors = [cursor] if cursor else []
        opening = open_link(
            node.url, transport, rooms=[room], cursors=cursors, token=token, msgpack=bool(msgpack)
        )
    async with opening as link:
        viewer = Viewer(link, room)
        viewer.opening = await viewer.next("batch")
        yield viewer


def chat(node, room, *texts, user="ana"):
    """Publishes lines, and returns their ids."""
    events = [{"kind": "chat", "user": user, "text": text} for text in texts]
    return node.api.post(f"/v1/rooms/{room}/events", json=events).raise_for_status().json()["ids"]


def put(node, room, key, value):
    return node.api.put(f"/v1/rooms/{room}/state/{key}", json=value)


def state_of(node, room):
    return node.api.get(f"/v1/rooms/{room}/state").raise_for_status().json()["state"]


def bearer(node, user, **claims):
    return {"Authorization": f"Bearer {node.token(user, **claims)}"}


def start_poll(node, room, seconds=600):
    poll = {"question": "Which?", "options": ["this", "that"], "seconds": seconds}
    return node.api.post(f"/v1/rooms/{room}/polls", json=poll).raise_for_status().json()["id"]


def vote(node, room, user, poll, option, **fields):
    """The reason for its rejection, if any."""
    command = {"op": "vote", "room": room, "poll": poll, "option": option, **fields}
    return post(node, node.token(user), command).get("reason")
