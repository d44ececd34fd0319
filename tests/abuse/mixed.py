"""Seeded traffic that is all valid, and as costly as chance makes it."""

import json
import random
from urllib.parse import urlencode

import msgspec
import trio

from tests.abuse.flooder import post
from tests.abuse.floods import (
    ENGINE,
    FULL_ROOMS,
    Flood,
    fill_archive,
    fill_lobby,
    fill_rooms,
    frame,
    push_words,
)
from tests.viewers import get, masked, upgrade

ALPHABETS = [
    "ⅻ",
    "ﷺ",
    "😀",
    "a ",
    "ѕh1t ",
    "e\u0301\u0302",
    "赌博，",
    "ㅅㅣㅂ",
    "\u200b.",
    "a.b/ ",
    '<&"\\',
    "il1|! ",
]


def mixed(seed):
    seeds = random.Random(seed)

    def prepare(flooder):
        for step in (fill_lobby, fill_rooms, fill_archive, push_words):
            step(flooder)

    async def behave(flooder):
        visit = _Visit(flooder, random.Random(seeds.random()))
        with trio.move_on_after(visit.pick.choice([0.05, 1, 5, 20])):
            await visit.pick.choice([visit.socket, visit.socket_io, visit.requests, visit.deaf])()

    return Flood(behave, 200, prepare, False)


class _Visit:
    def __init__(self, flooder, pick):
        self.flooder = flooder
        self.pick = pick
        self.token = pick.choice(["", flooder.token])

    def room(self):
        new = f"new-{self.pick.getrandbits(32)}"
        return self.pick.choice(["lobby", self.pick.choice(FULL_ROOMS), new]) if self.token else "lobby"

    def text(self, most):
        letters = "".join(self.pick.sample(ALPHABETS, self.pick.randint(1, 3)))
        return "x" + "".join(self.pick.choices(letters, k=self.pick.choice([5, most // 10, most - 1])))

    def command(self):
        pick, room = self.pick, self.room()
        match pick.randrange(6):
            case 0:
                return {
                    "op": "join",
                    "room": room,
                    "cursor": pick.choice([None, self.flooder.cursors.get(room)]),
                }
            case 1:
                return {"op": "leave", "room": room}
            case 2 if self.token:
                return {"op": "refresh", "token": self.token}
        return self.line()

    def line(self):
        pick, room = self.pick, self.room()
        data = pick.choice([None, {"a": self.text(400)}, {"a": [f"{n}ⅻ" for n in range(200)]}])
        ref = pick.choice(["again", f"{pick.getrandbits(500):x}"])
        return {"op": "send", "room": room, "text": self.text(2000), "ref": ref, "data": data}

    def query(self):
        rooms = dict.fromkeys(self.room() for _ in range(self.pick.choice([1, 8, 64])))
        known = self.flooder.cursors if self.pick.random() < 0.7 else {}
        cursors = [known[room] for room in rooms if room in known]
        return urlencode({"room": list(rooms), "cursor": cursors, "token": self.token}, doseq=True)

    def message(self):
        command = self.command()
        match self.pick.randrange(4):
            case 0:
                return masked(msgspec.msgpack.encode(command), 0x82)
            case 1:
                whole = json.dumps(command).encode()
                pieces = (masked(whole[start : start + 64], 0x00) for start in range(0, len(whole), 64))
                return masked(b"", 0x01) + b"".join(pieces) + masked(b"", 0x80)
        return frame(command)

    def request(self):
        archive = f"/v1/archive/{self.room()}"
        match self.pick.randrange(5):
            case 0:
                return get(f"{archive}?limit=5000&token={self.token}")
            case 1:
                return get(f"{archive}/dplayer/v3/?max=20000&token={self.token}")
            case 2 if self.token:
                return post("/v1/send", json.dumps(self.line()).encode(), **self.flooder.signed_in)
        return get(f"/v1/poll?wait={self.pick.choice([0, 1])}&{self.query()}")

    async def socket(self):
        await self.flooder.keep_writing(f"/v1/ws?{self.query()}", self.message, pause=self.pause())

    async def socket_io(self):
        def event():
            command = self.command()
            return masked(b"421" + json.dumps([command.pop("op"), command]).encode())

        path = f"{ENGINE}websocket&token={self.token}"
        await self.flooder.keep_writing(path, event, masked(b"40"), self.pause())

    async def requests(self):
        await self.flooder.keep_asking(self.request)

    async def deaf(self):
        query = self.query()
        asks = [upgrade(f"/v1/ws?{query}"), get(f"/v1/stream?{query}"), self.request() * 5]
        await self.flooder.ask_and_never_read(self.pick.choice(asks))

    def pause(self):
        return self.pick.choice([0.02, 0.2, 1])
