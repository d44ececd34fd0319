"""A viewer's place in a room.

Format 1 is the MessagePack array `[1, room, offset, stamp, bucket]`, signed.
"""

from collections.abc import Iterable
from typing import NamedTuple

from .codecs import MSGPACK
from .errors import Refusal
from .signing import BadSignature, Signer

FORMAT = 1


class Position(NamedTuple):
    """One entry of a room's log.

    Offsets count entries, and start again or repeat after a store is emptied or fails over. The
    stamp, the store's clock in microseconds, does not: it tells one history from another.
    """

    offset: int
    stamp: int


class Cursor(NamedTuple):
    room: str
    position: Position
    bucket: int


class CursorCodec:
    def __init__(self, secret: str, extra_secrets: Iterable[str] = ()) -> None:
        # Every batch carries a cursor and none grants access, so the signature is short.
        self._signer = Signer(secret, "cursor", mac_bytes=8, extra=extra_secrets)
        self.is_outgoing = self._signer.is_outgoing
        self.use_secrets = self._signer.use_secrets

    def encode(self, cursor: Cursor) -> str:
        return self._signer.sign(MSGPACK.encode([FORMAT, cursor.room, *cursor.position, cursor.bucket]))

    def decode(self, text: str) -> Cursor:
        try:
            version, *fields = MSGPACK.decode(self._signer.verify(text))
        except BadSignature:
            raise Refusal("bad_cursor", "the cursor is damaged or was not issued here") from None
        if version != FORMAT:
            raise Refusal("bad_cursor", "the cursor comes from a newer release")
        room, offset, stamp, bucket = fields
        return Cursor(room, Position(offset, stamp), bucket)
