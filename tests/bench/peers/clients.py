"""How a viewer joins each server, and how it speaks there."""

import json

from wsproto.connection import Connection, ConnectionType
from wsproto.events import Message, Ping
from wsproto.extensions import PerMessageDeflate

from hubbub.bench.framing import split_nothing
from hubbub.bench.viewers import PollViewer, StreamViewer, WebSocketViewer

ENGINE = "/socket.io/?EIO=4&transport="


class _Speaking(WebSocketViewer):
    """With no room, it only speaks."""

    envelope = b"%b"
    accepted = 0

    def speak(self, line):
        self.say(self.envelope % line)

    def take(self, data, split):
        super().take(data, split)
        for _ in range(split(data).payload.count(b'"status":"accepted"')):
            self.accepted += 1
            self.on_accepted()

    def on_accepted(self):
        pass


class HubbubSocket(_Speaking):
    def query(self):
        return super().query() if self.room else f"token={self.token}"

    def is_welcome(self, reading):
        return reading.cursor if self.room else b'"hello"' in reading.payload


class BunSocket(_Speaking):
    def target(self):
        return f"/?room={self.room}"

    def is_welcome(self, reading):
        return True


class BunWithToken(BunSocket):
    def target(self):
        return f"/?{self.query()}"


class NchanSocket(BunSocket):
    def target(self):
        """A publisher is bound to one channel, so Nchan takes part only where there is one room."""
        return f"/listen?room={self.room}" if self.room else f"/say?room={room_name(0)}"


class SocketIoSocket(_Speaking):
    envelope = b'421["send",%b]'

    def target(self):
        return f"{ENGINE}websocket"

    def is_welcome(self, reading):
        if reading.payload.startswith(b"0{"):
            self.say(self.connect_packet())
        return reading.payload.startswith(b"40{")

    def connect_packet(self):
        return _connect_packet(self.room)


class SocketIoWithToken(SocketIoSocket):
    def connect_packet(self):
        return _connect_packet(self.room, token=self.token)


class HubbubOverSocketIo(SocketIoSocket):
    def is_welcome(self, reading):
        if reading.payload.startswith(b"0{"):
            self.say(b"40" + json.dumps({"token": self.token}).encode())
            self.say(b"42" + json.dumps(["join", {"room": self.room}]).encode())
        return reading.cursor


class _Inflating(WebSocketViewer):
    """It makes Chromium's offer. Its bytes are counted before wsproto inflates them."""

    def opening_request(self):
        extension = PerMessageDeflate()
        extension.finalize(extension.name)
        self._frames, self._parts = Connection(ConnectionType.CLIENT, [extension]), []
        offer = b"Sec-WebSocket-Extensions: permessage-deflate; client_max_window_bits\r\n\r\n"
        return super().opening_request().removesuffix(b"\r\n") + offer

    def take(self, data, split):
        self._unread = b""
        self._frames.receive_data(data)
        for event in self._frames.events():
            if isinstance(event, Ping):
                self.write(self._frames.send(event.response()))
            elif isinstance(event, Message):
                self._parts.append(event.data)
                if event.message_finished:
                    super().take("".join(self._parts).encode(), split_nothing)
                    self._parts = []


class HubbubDeflated(_Inflating, HubbubSocket):
    pass


class HubbubDeflatedOverSocketIo(_Inflating, HubbubOverSocketIo):
    pass


class SocketIoPoll(PollViewer):
    _path = f"{ENGINE}polling"

    def opening_request(self):
        return self.endpoint.request(self._path)

    def next_request(self, answer):
        if not answer.startswith(b"0{"):
            return self.endpoint.request(self._path)
        self._path += "&sid=" + json.loads(answer[1:])["sid"]
        packet = _connect_packet(self.room)
        return self.endpoint.request(self._path, f"Content-Length: {len(packet)}\r\n", "POST") + packet

    def is_welcome(self, reading):
        return reading.payload.startswith(b"40{")


def room_name(number):
    return f"room-{number}"


def _connect_packet(room, **auth):
    return b"40" + json.dumps({"room": room, **auth}).encode()


CLIENTS = {
    "hubbub": {
        "websocket": HubbubSocket,
        "stream": StreamViewer,
        "poll": PollViewer,
        "socket.io": HubbubOverSocketIo,
        "tls": HubbubSocket,
        "deflate": HubbubDeflated,
        "socket.io+deflate": HubbubDeflatedOverSocketIo,
    },
    "hubbub+activity": {"websocket": HubbubSocket},
    "bun+redis": {"websocket": BunWithToken},
    "socket.io+redis": {"websocket": SocketIoWithToken},
    "bun": {"websocket": BunSocket},
    "nchan": {"websocket": NchanSocket},
    "socket.io": {"websocket": SocketIoSocket, "poll": SocketIoPoll},
    "python-socketio": {"websocket": SocketIoSocket},
}
