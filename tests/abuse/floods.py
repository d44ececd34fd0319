"""Each kind of flood: what one connection does, how many do it, and what must be in place first."""

import itertools
import json
import random
import struct
from collections.abc import Callable
from typing import NamedTuple

import hpack
import msgspec
import trio

from tests.abuse.flooder import post
from tests.viewers import get, line, masked, upgrade

LOBBY = "/v1/ws?room=lobby"
ENGINE = "/socket.io/?EIO=4&transport="
FULL_ROOMS = [f"full-{number}" for number in range(64)]
WORDS = ["xii", "ii", "shit", "ass", "idiot", "kill", "lil", "xix"]
COSTLY_TEXT = "ⅻ" * 1970 + " ѕh1t а55 1d10t k1ll"
HTTP2 = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
NESTED = masked(msgspec.msgpack.encode(line("lobby", "hi", data={"a": [[[]]] * 30_000})), 0x82)
FLOODS = {}
_numbers = itertools.count()


class Flood(NamedTuple):
    behave: Callable
    connections: int
    prepare: Callable
    tls: bool


def flood(connections, prepare=lambda flooder: None, tls=False):
    def register(behave):
        FLOODS[behave.__name__] = Flood(behave, connections, prepare, tls)
        return behave

    return register


def frame(command):
    return masked(json.dumps(command, ensure_ascii=False).encode())


def fill_lobby(flooder):
    flooder.fill(["lobby"], 1000)


def fill_rooms(flooder):
    flooder.fill(FULL_ROOMS, 40)


def fill_archive(flooder):
    for part in range(5):
        events = [
            {"kind": "chat", "id": f"{part}-{n}", "user": "u", "text": "<" * 1000, "at": 10**12 + n}
            | {"data": {"time": n}}
            for n in range(1000)
        ]
        flooder.node.api.post("/v1/archive/lobby", json={"events": events}).raise_for_status()


def push_words(flooder):
    flooder.node.api.put("/v1/words/rude", json={"words": WORDS}).raise_for_status()


@flood(200, fill_lobby)
async def old_cursor_polls(flooder):
    async with flooder.connect() as stream:
        status, body = await flooder.ask(stream, get("/v1/poll?wait=0"))
        if status == 200:
            resume = f"session={json.loads(body)[0]['session']}&cursor={flooder.cursors['lobby']}"
            while True:
                await flooder.ask(stream, get(f"/v1/poll?wait=0&{resume}"))


@flood(20, fill_lobby)
async def old_cursor_sockets(flooder):
    join = frame({"op": "join", "room": "lobby", "cursor": flooder.cursors["lobby"]})
    await flooder.keep_writing("/v1/ws", lambda: join)


@flood(20)
async def empty_fragments(flooder):
    await flooder.keep_writing(LOBBY, lambda: masked(b"", 0x00) * 2000, first=masked(b"", 0x01))


@flood(20)
async def empty_frames(flooder):
    await flooder.keep_writing(LOBBY, lambda: masked(b"") * 2000)


@flood(20)
async def pings(flooder):
    await flooder.keep_writing(LOBBY, lambda: masked(b"", 0x89) * 2000)


@flood(20)
async def sends(flooder):
    await flooder.keep_writing(LOBBY, lambda: b"".join(frame(line("lobby", "hi")) for _ in range(100)))


@flood(20)
async def nested_msgpack(flooder):
    await flooder.keep_writing(LOBBY, lambda: NESTED)


@flood(50, fill_lobby)
async def stuck_commands(flooder):
    """Which wait behind a catch-up that is never read."""
    join = frame({"op": "join", "room": "lobby", "cursor": flooder.cursors["lobby"]})
    await flooder.ask_and_never_read(upgrade("/v1/ws") + join * 5 + NESTED * 5)


@flood(20)
async def joins_and_leaves(flooder):
    pair = frame({"op": "join", "room": "lobby"}) + frame({"op": "leave", "room": "lobby"})
    await flooder.keep_writing("/v1/ws", lambda: pair * 100)


@flood(990)
async def empty_polls(flooder):
    await flooder.keep_asking(lambda: get("/v1/poll?wait=0", **flooder.signed_in))


@flood(200)
async def bad_tokens(flooder):
    await flooder.keep_asking(lambda: post("/v1/send", b"{}", Authorization=f"Bearer {flooder.token}x"))


@flood(990)
async def new_guests(flooder):
    await flooder.keep_asking(lambda: get("/v1/poll?room=lobby&wait=0"))


@flood(20)
async def new_rooms(flooder):
    def request():
        rooms = "&".join(f"room=new-{next(_numbers)}" for _ in range(64))
        return get(f"/v1/poll?wait=0&{rooms}", **flooder.signed_in)

    await flooder.keep_asking(request)


@flood(200, fill_rooms)
async def unread_polls(flooder):
    cursors = "&".join(f"cursor={flooder.cursors[room]}" for room in FULL_ROOMS)
    await flooder.ask_and_never_read(get(f"/v1/poll?{cursors}", **flooder.signed_in))


@flood(200, fill_archive)
async def unread_archive(flooder):
    await flooder.ask_and_never_read(get("/v1/archive/lobby/dplayer/v3/?max=20000"))


@flood(4)
async def largest_lines(flooder):
    def largest():
        return frame(line("lobby", f"{next(_numbers):9}" + "😀" * 1990, data={"a": "x" * 2000}))

    await flooder.keep_writing(LOBBY, largest, pause=0.2)


@flood(990)
async def own_audience(flooder):
    """Each line that gets through is sent to them all."""
    await flooder.keep_writing(LOBBY, lambda: frame(line("lobby", f"hi {next(_numbers)}")), pause=2)


@flood(4, push_words)
async def costly_text(flooder):
    def costly():
        return frame(line("lobby", f"{next(_numbers)} {COSTLY_TEXT}", data={"a": COSTLY_TEXT[-600:]}))

    await flooder.keep_writing(LOBBY, costly, pause=0.2)


@flood(20)
async def socket_io_events(flooder):
    event = masked(b'421["send",{"room":"lobby","text":"hi"}]')
    await flooder.keep_writing(f"{ENGINE}websocket", lambda: event * 200, first=masked(b"40"))


@flood(20)
async def socket_io_connects(flooder):
    visit = masked(b"40") + masked(b'42["join",{"room":"lobby"}]') + masked(b"41")
    await flooder.keep_writing(f"{ENGINE}websocket", lambda: visit * 100)


@flood(20)
async def socket_io_posts(flooder):
    async with flooder.connect() as stream:
        status, body = await flooder.ask(stream, get(f"{ENGINE}polling"))
        if status == 200:
            path = f"{ENGINE}polling&sid={json.loads(body[1:])['sid']}"
            await flooder.ask(stream, post(path, b"40"))
            while (await flooder.ask(stream, post(path, b"\x1e".join([b'42["x"]'] * 5000))))[0] == 200:
                pass


@flood(200)
async def socket_io_nested(flooder):
    """A CONNECT, an event, and an event whose attachment never comes."""
    data = b'{"data":{"a":[%b0]}}' % (b"[[]]," * 12_000)
    packets = b"".join(masked(form % data) for form in (b"40%b", b'42["send",%b]', b'451-["send",%b]'))
    await flooder.keep_writing(f"{ENGINE}websocket", lambda: b"", first=packets, pause=60)


@flood(200)
async def socket_io_opens(flooder):
    await flooder.keep_asking(lambda: get(f"{ENGINE}polling"))


@flood(200)
async def public_pages(flooder):
    await flooder.keep_asking(lambda: get(random.choice(["/", "/hubbub.js", "/healthz", "/readyz", "/no"])))


@flood(200)
async def long_heads(flooder):
    """The head is as long as is allowed, and has nearly as many parts."""
    query = "&".join(f"a{n}={'x' * 55}" for n in range(490))
    request = get(f"/v1/poll?wait=0&{query}", **{f"h{n}": "x" * 55 for n in range(490)})
    await flooder.keep_asking(lambda: request)


@flood(200)
async def reconnects(flooder):
    async with flooder.connect() as stream:
        await flooder.ask(stream, upgrade(LOBBY))


@flood(200, tls=True)
async def tls_handshakes(flooder):
    async with flooder.connect() as stream:
        await stream.do_handshake()


def _http2_frame(kind, flags, stream, payload):
    return len(payload).to_bytes(3) + struct.pack("!BBI", kind, flags, stream) + payload


@flood(20, tls=True)
async def http2_pings(flooder):
    async with flooder.connect() as stream:
        await flooder.pour(stream, lambda: _http2_frame(6, 0, 0, bytes(8)) * 1000, HTTP2)


@flood(20, tls=True)
async def http2_resets(flooder):
    ids, encoder = itertools.count(1, 2), hpack.Encoder()
    fields = {":method": "GET", ":scheme": "https", ":authority": "localhost", ":path": "/v1/poll?room=lobby"}

    def streams():
        return b"".join(
            _http2_frame(1, 5, number, encoder.encode(fields)) + _http2_frame(3, 0, number, (8).to_bytes(4))
            for number in itertools.islice(ids, 50)
        )

    async with flooder.connect() as stream:
        await flooder.pour(stream, streams, HTTP2)


async def while_flooding(flooder, name, done, connections=None):
    """Floods until `done`, an async function, returns."""
    async with trio.open_nursery() as nursery:
        nursery.start_soon(flooder.run, FLOODS[name].behave, connections or FLOODS[name].connections)
        result = await done()
        nursery.cancel_scope.cancel()
    return result
