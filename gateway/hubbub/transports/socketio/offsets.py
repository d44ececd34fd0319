"""Frames as Socket.IO events, with the offset that a client recovers from: its cursors, joined by dots."""

from collections.abc import Callable, Collection
from functools import cache

from hubbub_protocols.codecs import JSON
from hubbub_protocols.wires import Place, Wire

from ...live.sinks import send_nothing
from ..engineio.links import Link

SEPARATOR = "."
_TYPE_AT = len(b'{"type":"')


class _Batch(bytes):
    """Ready for a viewer of this room alone."""

    payload: bytes
    place: Place


def _event(payload: bytes, offset: str | None = None) -> bytes:
    name = payload[_TYPE_AT : payload.index(b'"', _TYPE_AT)]
    return b'42["%b",%b%b]' % (name, payload, b"" if offset is None else b',"%b"' % offset.encode())


@cache
def wire_for(wrap: Callable[[bytes], bytes]) -> Wire:
    def envelope(payload: bytes, place: Place | None) -> bytes:
        if place is None:
            return payload
        batch = _Batch(wrap(_event(payload, place.cursor)))
        batch.payload, batch.place = payload, place
        return batch

    return Wire(JSON, envelope)


class OffsetSink:
    """Viewers of one room share their bytes. For one in several, each batch is given all of its cursors."""

    __slots__ = ("_link", "_write", "cursors", "drained")
    send_now = staticmethod(send_nothing)

    def __init__(self, link: Link, cursors: dict[str, str]) -> None:
        self._link = link
        self._write = link.sink.write
        self.drained = link.sink.drained
        self.cursors = cursors

    @property
    def on_overflow(self) -> Callable[[], None] | None:
        return self._link.sink.on_overflow

    @on_overflow.setter
    def on_overflow(self, callback: Callable[[], None] | None) -> None:
        self._link.sink.on_overflow = callback

    def write(self, data: bytes) -> None:
        if type(data) is not _Batch:
            return self._link.write(_event(data))
        room, self.cursors[room] = data.place
        if len(self.cursors) > 1:
            data = self._link.wrap(_event(data.payload, SEPARATOR.join(self.cursors.values())))
        return self._write(data)

    def restate(self, frame: object) -> None:
        """Sends a frame with the offset as it now is."""
        self._link.write(_event(JSON.encode(frame), SEPARATOR.join(self.cursors.values())))

    def keep_only(self, rooms: Collection[str]) -> None:
        for room in [room for room in self.cursors if room not in rooms]:
            del self.cursors[room]
            self.restate({"type": "left", "room": room})
