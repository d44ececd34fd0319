"""Inflates for wsproto, whose own extension has no bound on what a small frame can become."""

from wsproto.extensions import Extension
from wsproto.frame_protocol import CloseReason, Opcode, RsvBits

from hubbub_protocols.deflate import Inflater


class Inflating(Extension):
    """A message that is too large comes out just past the limit, so that it is refused as any other is."""

    name = "permessage-deflate"

    def __init__(self, inflater: Inflater, limit: int) -> None:
        self._inflater = inflater
        self._limit = limit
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
            self._deflated = bytearray() if rsv.rsv1 else None
        return RsvBits(begins, False, False)

    def frame_inbound_payload_data(self, proto: object, data: bytes) -> bytes:
        if self._in_control_frame or self._deflated is None:
            return data
        self._deflated += data
        # What does not compress grows a little.
        if len(self._deflated) > 2 * self._limit:
            self._deflated = None
            return self._too_large()
        return b""

    def frame_inbound_complete(self, proto: object, fin: bool) -> bytes | CloseReason | None:
        if self._in_control_frame or self._deflated is None or not fin:
            return None
        message, self._deflated = self._inflater.inflate(bytes(self._deflated), self._limit), None
        if message is None:
            return CloseReason.INVALID_FRAME_PAYLOAD_DATA
        self._inflater.keep(message)
        return message if len(message) <= self._limit else self._too_large()

    def _too_large(self) -> bytes:
        return bytes(self._limit + 1)
