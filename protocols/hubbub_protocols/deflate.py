"""permessage-deflate (RFC 7692), with no zlib state kept for any connection.

A peer's window ends with the last message that it inflated. So a message that is deflated with the one before
it as its dictionary suits every viewer who got that one, and one with no dictionary suits them all.
"""

import re
import zlib
from functools import cache
from typing import NamedTuple

CONTEXT_BYTES = 4096
_NAME = "permessage-deflate"
_END = b"\x00\x00\xff\xff"
_OUR_BITS = 13
_ASKED_BITS = 11
"""A client that allows it is asked for this small window, which the node must keep for it."""
_MOST_OFFERS = 8
_BITS = '(?:8|9|1[0-5]|"(?:8|9|1[0-5])")'
_PARAMETER = re.compile(
    rf"(?:server|client)_no_context_takeover|server_max_window_bits={_BITS}|client_max_window_bits(?:={_BITS})?"
)


class Deflation(NamedTuple):
    """How a server may deflate for one client."""

    bits: int
    takeover: bool

    def deflate(self, payload: bytes, context: bytes) -> bytes:
        """`context` is how the last deflated message to this client ended, or is empty."""
        # Setting up larger tables would cost more than a short message does.
        deflater = zlib.compressobj(6, wbits=-self.bits, memLevel=5, zdict=context)
        return (deflater.compress(payload) + deflater.flush(zlib.Z_SYNC_FLUSH)).removesuffix(_END)

    def context_after(self, payload: bytes) -> bytes:
        return payload[-CONTEXT_BYTES:] if self.takeover else b""


class Agreement(NamedTuple):
    answer: str
    """This is the value of `Sec-WebSocket-Extensions` in the response."""
    deflation: Deflation
    client_window: int


def agree(offers: str) -> Agreement | None:
    """Accepts the first offer that is well formed and can be met."""
    for offer in offers.split(",", _MOST_OFFERS)[:_MOST_OFFERS]:
        name, *parameters = ("=".join(map(str.strip, part.split("=", 1))) for part in offer.split(";", 5))
        given = {key: value.strip('"') for key, _, value in (each.partition("=") for each in parameters)}
        well_formed = len(given) == len(parameters) and all(map(_PARAMETER.fullmatch, parameters))
        # zlib cannot deflate with a window of 8 bits.
        if name == _NAME and well_formed and given.get("server_max_window_bits") != "8":
            return _agreement(frozenset(given.items()))
    return None


@cache
def _agreement(offer: frozenset[tuple[str, str]]) -> Agreement:
    """It never asks for `client_no_context_takeover`, on which Safari before 15.4 breaks."""
    given, answer, client_bits = dict(offer), [_NAME], zlib.MAX_WBITS
    bits = min(_OUR_BITS, int(given.get("server_max_window_bits", _OUR_BITS)))
    if not (takeover := "server_no_context_takeover" not in given):
        answer.append("server_no_context_takeover")
    if "server_max_window_bits" in given:
        answer.append(f"server_max_window_bits={bits}")
    if "client_max_window_bits" in given:
        client_bits = min(_ASKED_BITS, int(given["client_max_window_bits"] or _ASKED_BITS))
        answer.append(f"client_max_window_bits={client_bits}")
    # zlib takes 8 bits to mean 9.
    return Agreement("; ".join(answer), Deflation(bits, takeover), 1 << max(client_bits, 9))


class Inflater:
    """It keeps only as much of a client's window as the client has filled."""

    __slots__ = ("_size", "_window")

    def __init__(self, size: int) -> None:
        self._size = size
        self._window = b""

    def inflate(self, data: bytes, limit: int) -> bytes | None:
        """Gives the message, cut off one byte past `limit`, or None if it is damaged. `keep` must follow."""
        inflater = zlib.decompressobj(-zlib.MAX_WBITS, self._window)
        try:
            message = inflater.decompress(data + _END, limit + 1)
        except zlib.error:
            return None
        # zlib stops at a final block, which only the head of an empty one may follow.
        return message if len(inflater.unused_data) <= 1 + len(_END) else None

    def keep(self, message: bytes) -> None:
        self._window = (self._window + message)[-self._size :]
