"""Frames as Socket.IO events, with the offset that a client recovers from: its cursors, joined by dots."""

from collections.abc import Callable, Collection
from functools import cache

from hubbub_protocols.codecs import JSON
from hubbub_protocols.wires import CURSOR_SEPARATOR, Place, PlacedBatch, Wire

from ...rooms.sinks import Rewriting
from ..engineio.links import Link

_TYPE_AT = len(b'{"type":"')


def _event(payload: bytes, offset: str | None = None) -> bytes:
    name = payload[_TYPE_AT : payload.index(b'"', _TYPE_AT)]
    return b'42["%b",%b%b]' % (name, payload, b"" if offset is None else b',"%b"' % offset.encode())


@cache
def wire_for(wrap: Callable[[bytes], bytes]) -> Wire:
    def envelope(payload: bytes, place: Place | None) -> bytes:
        return PlacedBatch.of(wrap(_event(payload, place.cursor)), payload, place) if place else payload

    return Wire(JSON, envelope)


class OffsetSink(Rewriting):
    """Viewers of one room share their bytes. For one in several, each batch is given all of its cursors."""

    __slots__ = ("_link", "_write", "cursors")

    def __init__(self, link: Link, cursors: dict[str, str]) -> None:
        super().__init__(link.sink)
        self._link = link
        self._write = link.sink.write
        self.cursors = cursors

    def write(self, data: bytes) -> None:
        if type(data) is not PlacedBatch:
            return self._link.write(_event(data))
        room, self.cursors[room] = data.place
        if len(self.cursors) > 1:
            self.context = b""  # this goes as it is, so the viewer's window does not move on
            data = self._link.wrap(_event(data.payload, CURSOR_SEPARATOR.join(self.cursors.values())))
        return self._write(data)

    def restate(self, frame: object) -> None:
        """Sends a frame with the offset as it now is."""
        self._link.write(_event(JSON.encode(frame), CURSOR_SEPARATOR.join(self.cursors.values())))

    def keep_only(self, rooms: Collection[str]) -> None:
        for room in [room for room in self.cursors if room not in rooms]:
            del self.cursors[room]
            self.restate({"type": "left", "room": room})
