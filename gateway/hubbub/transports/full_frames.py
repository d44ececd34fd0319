"""wsproto as trio-websocket is given it: with a bound on each message, and with one close, which is last."""

from collections.abc import Callable, Generator

from wsproto.connection import Connection, ConnectionState, ConnectionType
from wsproto.events import CloseConnection, Event
from wsproto.extensions import Extension
from wsproto.frame_protocol import CloseReason, Opcode, RsvBits

from hubbub_protocols.deflate import Inflater

from ..api.following import Followed


class FullReader(Connection):
    """It begins past the handshake."""

    def __init__(
        self, limit: Followed[int], inflater: Inflater | None, write_last: Callable[[bytes], None]
    ) -> None:
        super().__init__(ConnectionType.SERVER, [_Bounded(limit, inflater)])
        self._write_last = write_last
        self.fault: int | None = None
        """This is the close code for a broken frame, on which trio-websocket hangs up without a word."""

    def events(self) -> Generator[Event, None, None]:
        for event in super().events():
            if isinstance(event, CloseConnection) and self.state is ConnectionState.OPEN:
                self.fault = event.code
            yield event

    def send(self, event: Event) -> bytes:
        """A batch after the close would make a browser report an error."""
        data = super().send(event)
        if isinstance(event, CloseConnection) and event.code != CloseReason.ABNORMAL_CLOSURE:
            self._write_last(data)
            return b""
        return data


class _Bounded(Extension):
    """wsproto's own extension inflates without bound, and trio-websocket counts text in characters."""

    name = "permessage-deflate"

    def __init__(self, limit: Followed[int], inflater: Inflater | None) -> None:
        self._in_force = limit
        self._inflater = inflater
        self._room = self._limit = limit.now
        self._deflated: bytearray | None = None
        self._in_control_frame = False

    def enabled(self) -> bool:
        return True

    def offer(self) -> bool:
        return False

    def frame_inbound_header(
        self, proto: object, opcode: Opcode, rsv: RsvBits, payload_length: int
    ) -> RsvBits:
        self._in_control_frame = opcode.iscontrol()
        if begins := opcode in (Opcode.TEXT, Opcode.BINARY):
            self._limit = self._in_force.now
            self._deflated = bytearray() if rsv.rsv1 else None
            # What does not compress grows a little.
            self._room = 2 * self._limit if rsv.rsv1 else self._limit
        return RsvBits(begins and self._inflater is not None, False, False)

    def frame_inbound_payload_data(self, proto: object, data: bytes) -> bytes | CloseReason:
        if self._in_control_frame:
            return data
        self._room -= len(data)
        if self._room < 0:
            return CloseReason.MESSAGE_TOO_BIG
        if self._deflated is None:
            return data
        self._deflated += data
        return b""

    def frame_inbound_complete(self, proto: object, fin: bool) -> bytes | CloseReason | None:
        if self._in_control_frame or self._deflated is None or not (fin and self._inflater):
            return None
        message, self._deflated = self._inflater.inflate(bytes(self._deflated), self._limit), None
        if message is None:
            return CloseReason.INVALID_FRAME_PAYLOAD_DATA
        if len(message) > self._limit:
            return CloseReason.MESSAGE_TOO_BIG
        self._inflater.keep(message)
        return message
