"""What tests do with a link, and with a raw socket."""

import json
import secrets
import socket
import struct
import zlib

import trio

from hubbub.client import LinkLost, open_link

PATIENCE = 30
_PRESENCE = b'{"type":"presence"'


async def next_frame(link, kind):
    with trio.fail_after(PATIENCE):
        while (frame := await link.receive())["type"] != kind:
            assert frame["type"] in ("batch", "hello", "presence", "standing"), frame
    return frame


async def batches_until(link, text):
    """Every batch up to the one that holds `text`."""
    batches = []
    while not batches or text not in texts_of(batches[-1]):
        batches.append(await next_frame(link, "batch"))
    return batches


async def texts_until(link, text):
    batches = await batches_until(link, text)
    assert not any(batch.get("gap") or batch.get("skipped") for batch in batches)
    return texts_of(*batches)


async def read_until(client, text):
    batches = []
    with trio.fail_after(PATIENCE):
        while text not in texts_of(*batches[-1:]):
            batches.append(await anext(client))
    assert not any(batch.get("gap") for batch in batches)
    return texts_of(*batches)


def texts_of(*batches):
    return [event.get("text") for batch in batches for event in batch.get("events", [])]


def line(room, text, ref=None, **fields):
    return {"op": "send", "room": room, "text": text, "ref": ref or secrets.token_hex(6), **fields}


async def say(link, room, text, ref=None, **fields):
    """The receipt. Batches that come before it are dropped, so listen on another link."""
    await link.command(line(room, text, ref, **fields))
    return await next_frame(link, "receipt")


def post(node, token, command):
    response = node.api.post("/v1/send", json=command, headers={"Authorization": f"Bearer {token}"})
    return response.raise_for_status().json()


def send(node, room, text, ref=None):
    return post(node, node.token("ana"), line(room, text, ref))


async def send_until_accepted(node, room, text):
    await eventually(lambda: send(node, room, text, ref=text)["status"] == "accepted")


async def cursor_of(node, room="show"):
    async with open_link(node.url, rooms=[room]) as link:
        return (await next_frame(link, "batch"))["cursor"]


async def resume(node, cursor):
    """Whether a viewer of `show` is told of a gap, and the lines that it gets."""
    await send_until_accepted(node, "show", end := secrets.token_hex(4))
    async with open_link(node.url, rooms=["show"], cursors=[cursor]) as link:
        batches = await batches_until(link, end)
    return any(batch.get("gap") for batch in batches), texts_of(*batches)[:-1]


async def frames_to_the_end(link):
    frames = []
    with trio.fail_after(PATIENCE):
        try:
            while True:
                frames.append(await link.receive())
        except LinkLost:
            return frames


async def eventually(condition):
    with trio.fail_after(PATIENCE):
        while not (result := condition()):
            await trio.sleep(0.05)
    return result


def upgrade(path, **headers):
    fields = {
        "Host": "localhost",
        "Upgrade": "websocket",
        "Connection": "Upgrade",
        "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
        "Sec-WebSocket-Version": "13",
    }
    return get(path, **fields | headers)


def get(path, version="1.1", **headers):
    lines = "".join(f"{name}: {value}\r\n" for name, value in ({"Host": "localhost"} | headers).items())
    return f"GET {path} HTTP/{version}\r\n{lines}\r\n".encode("latin-1")


def masked(payload, first_byte=0x81):
    size = len(payload)
    length = bytes([0x80 | size]) if size < 126 else struct.pack("!BQ", 0xFF, size)
    if 126 <= size < 1 << 16:
        length = struct.pack("!BH", 0xFE, size)
    return bytes([first_byte]) + length + bytes(4) + payload


def deflated(payload):
    deflater = zlib.compressobj(wbits=-15)
    return (deflater.compress(payload) + deflater.flush(zlib.Z_SYNC_FLUSH))[:-4]


class Raw:
    """A blocking socket that says exactly what it is told to."""

    def __init__(self, port, data=b"", receive_buffer=None, tls=None):
        self.socket = socket.socket()
        if receive_buffer:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        self.socket.settimeout(PATIENCE)
        self.socket.connect(("127.0.0.1", port))
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="127.0.0.1")
        self.deflated_messages = 0
        self._inflater = zlib.decompressobj(-15)
        self.reader = self.socket.makefile("rb")
        self.send(data)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.reader.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def head(self):
        status = int(self.reader.readline().split()[1])
        fields = (row.decode().partition(":") for row in iter(self.reader.readline, b"\r\n"))
        return status, {name.lower(): value.strip() for name, _, value in fields}

    def response(self):
        status, headers = self.head()
        body = self.reader.read(int(headers.get("content-length", 0)))
        return status, json.loads(body) if body else None

    def message(self):
        """The next WebSocket frame's opcode and payload."""
        first, size = self.reader.read(2)
        if size >= 126:
            size = int.from_bytes(self.reader.read(2 if size == 126 else 8))
        payload = self.reader.read(size)
        if first & 0x40:
            self.deflated_messages += 1
            payload = self._inflater.decompress(payload + b"\0\0\xff\xff")
        return first & 0xF, payload

    def frame(self):
        opcode, payload = self.message()
        return self.frame() if opcode == 0x9 or payload.startswith(_PRESENCE) else json.loads(payload)

    def event(self):
        """The next server-sent event's fields. The request must have been HTTP/1.0, which has no chunks."""
        rows = (row.decode().rstrip("\n").partition(": ") for row in iter(self.reader.readline, b"\n"))
        fields = {name: value for name, _, value in rows}
        if "data" not in fields or fields["data"].encode().startswith(_PRESENCE):
            return self.event()
        return fields | {"data": json.loads(fields["data"])}
