"""The WebSocket frames that nearly all clients keep to: masked, unfragmented data, and pongs."""

from enum import Enum, auto

_TEXT, _BINARY, _PONG = 0x81, 0x82, 0x8A
_MASKED = 0x80
_LONGEST_SHORT = 125
_TWO_BYTES = 126


class Stop(Enum):
    NEED_DATA = auto()
    NOT_PLAIN = auto()
    """The buffer starts with a frame for a full implementation to read, or to refuse."""


def take_message(buffer: bytearray, limit: int) -> str | bytes | Stop:
    """Removes the next message from `buffer`, with any pongs before it."""
    while len(buffer) >= 2:
        kind, size, start = buffer[0], buffer[1] - _MASKED, 6
        if kind not in (_TEXT, _BINARY, _PONG) or not 0 <= size <= _TWO_BYTES - (kind == _PONG):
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
        try:
            message = payload.decode() if kind == _TEXT else payload
        except UnicodeDecodeError:
            return Stop.NOT_PLAIN
        del buffer[:end]
        return message
    return Stop.NEED_DATA
