"""A viewer on each transport. None comes back after losing its connection, which would hide the loss."""

import re
from abc import abstractmethod
from collections.abc import Callable
from urllib.parse import urlencode

from . import framing
from .connection import Connection, Endpoint
from .framing import Response, Splitter
from .meter import Meter, Reading
from .reactor import Reactor

_UPGRADE = (
    "Connection: Upgrade\r\nUpgrade: websocket\r\n"
    "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: aHViYnViIGJlbmNoIGtleQ==\r\n"
)
_ERROR = re.compile(rb'"error": ?"(\w{1,40})"')
_SESSION = re.compile(rb'"session":"([^"]+)"')


class Viewer(Connection):
    def __init__(self, reactor: Reactor, endpoint: Endpoint, meter: Meter, room: str, token: str) -> None:
        super().__init__(reactor, endpoint, meter)
        self.room = room
        self.token = token
        self.on_answer: Callable[[Viewer], None] = lambda viewer: None
        """Called when the viewer has joined, or has failed to."""
        self.joined = False
        self.ended: str | None = None
        self.received = 0
        self.skipped = 0
        self.gap = False
        self.cursor = b""
        self._unread = b""
        self._split: Splitter | None = None

    @abstractmethod
    def opening_request(self) -> bytes: ...

    @abstractmethod
    def on_response(self, response: Response) -> None:
        """Called with each read from the head of a successful response on, until `_split` is set."""

    def open(self) -> None:
        self.ended, self._unread, self._split = None, b"", None
        self.connect(self.opening_request())

    def on_broken(self, reason: str) -> None:
        if self.ended is None:
            self.ended = reason
            self.disconnect()
            if not self.joined:
                self.on_answer(self)

    def on_data(self, data: bytes) -> None:
        try:
            if self._split:
                return self.take(self._unread + data, self._split)
            self._unread += data
            if (response := framing.read_response(self._unread)) is None:
                return None
            if response.status in (101, 200):
                self.on_response(response)
            elif response.whole:
                error = _ERROR.search(response.body)
                self.on_broken(error[1].decode() if error else f"http_{response.status}")
        except ValueError:
            self.on_broken("bad_response")
        return None

    def take(self, data: bytes, split: Splitter) -> None:
        reading = self.meter.read(data, split)
        self._unread = reading.rest
        self.received += len(reading.numbers)
        self.skipped += reading.skipped
        self.gap |= reading.gap
        self.cursor = reading.cursor or self.cursor
        if reading.reply:
            self.write(reading.reply)
        if reading.bye:
            self.on_broken(reading.bye)
        elif not self.joined and self.is_welcome(reading):
            self.joined = True
            self.on_answer(self)

    def is_welcome(self, reading: Reading) -> bool:
        return bool(reading.cursor)

    def query(self) -> str:
        return urlencode({"room": self.room, "token": self.token})


class WebSocketViewer(Viewer):
    def target(self) -> str:
        return f"/v1/ws?{self.query()}"

    def opening_request(self) -> bytes:
        return self.endpoint.request(self.target(), _UPGRADE)

    def on_response(self, response: Response) -> None:
        self._split = framing.split_websocket
        self.take(response.body, self._split)

    def say(self, message: bytes) -> None:
        self.write(framing.client_frame(message))


class StreamViewer(Viewer):
    def opening_request(self) -> bytes:
        return self.endpoint.request(f"/v1/stream?{self.query()}")

    def on_response(self, response: Response) -> None:
        self._split = framing.split_chunked_events if response.chunked else framing.split_events
        self.take(response.body, self._split)


class PollViewer(Viewer):
    _resume = ""

    def opening_request(self) -> bytes:
        return self.endpoint.request(f"/v1/poll?{self.query()}")

    def next_request(self, answer: bytes) -> bytes:
        if not self._resume and (session := _SESSION.search(answer)):
            self._resume = urlencode({"room": self.room, "session": session[1]})
        return self.endpoint.request(f"/v1/poll?{self._resume}&{urlencode({'cursor': self.cursor})}")

    def on_response(self, response: Response) -> None:
        if response.whole:
            self.take(response.body, framing.split_nothing)
            if self.ended is None:
                self.write(self.next_request(response.body))

    def on_broken(self, reason: str) -> None:
        # A proxy may close a kept-alive connection between two polls.
        if reason == "closed" and self._resume and self.ended is None:
            self.disconnect()
            self._unread = b""
            self.connect(self.next_request(b""))
        else:
            super().on_broken(reason)


VIEWERS: dict[str, type[Viewer]] = {"websocket": WebSocketViewer, "stream": StreamViewer, "poll": PollViewer}
