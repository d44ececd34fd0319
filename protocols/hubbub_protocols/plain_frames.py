"""The WebSocket frames that nearly all clients keep to: masked, unfragmented data, and pongs."""

from enum import Enum, auto

from .deflate import Inflater

_TEXT, _BINARY, _PONG = 0x81, 0x82, 0x8A
_DEFLATED = (_TEXT | 0x40, _BINARY | 0x40)
_MASKED = 0x80
_LONGEST_SHORT = 125
_TWO_BYTES = 126


class Stop(Enum):
    NEED_DATA = auto()
    NOT_PLAIN = auto()
    """The buffer starts with a frame for a full implementation to read, or to refuse."""


def take_message(buffer: bytearray, limit: int, inflater: Inflater | None = None) -> str | bytes | Stop:
    """Removes the next message from `buffer`, with any pongs before it."""
    while len(buffer) >= 2:
        kind, size, start = buffer[0], buffer[1] - _MASKED, 6
        known = kind in (_TEXT, _BINARY, _PONG) or (inflater and kind in _DEFLATED)
        if not (known and 0 <= size <= _TWO_BYTES - (kind == _PONG)):
            return Stop.NOT_PLAIN
        if size == _TWO_BYTES:
            if len(buffer) < 4:
                break
            size, start = buffer[2] << 8 | buffer[3], 8
            if size <= _LONGEST_SHORT:
                return Stop.NOT_PLAIN
        if size > limit:
            return Stop.NOT_PLAIN
        if len(buffer) < (end := start + size):
            break
        if kind == _PONG:
            del buffer[:end]
            continue
        mask = (buffer[start - 4 : start] * (size // 4 + 1))[:size]
        payload = (int.from_bytes(buffer[start:end]) ^ int.from_bytes(mask)).to_bytes(size)
        message = _read(kind, payload, limit, inflater if kind in _DEFLATED else None)
        if message is not Stop.NOT_PLAIN:
            del buffer[:end]
        return message
    return Stop.NEED_DATA


def _read(kind: int, payload: bytes, limit: int, inflater: Inflater | None) -> str | bytes | Stop:
    whole = inflater.inflate(payload, limit) if inflater else payload
    if whole is None or len(whole) > limit:
        return Stop.NOT_PLAIN
    try:
        message = whole.decode() if kind in (_TEXT, _DEFLATED[0]) else whole
    except UnicodeDecodeError:
        return Stop.NOT_PLAIN
    if inflater:
        inflater.keep(whole)
    return message
