"""JSON and MessagePack. Both can build a frame around parts that are already encoded."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import msgpack
import msgspec

_LONE_SURROGATE = re.compile(rb"\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]", re.IGNORECASE)


class Undecodable(ValueError):
    """The bytes are not one well-formed value."""


class Codec(Protocol):
    media_type: str

    def encode(self, value: object) -> bytes: ...

    def decode(self, data: bytes | str) -> Any: ...

    def array(self, items: Sequence[bytes]) -> bytes:
        """An array of values that are already encoded."""

    def batch(self, fields: Mapping[str, object], events: Sequence[bytes]) -> bytes:
        """An object with `fields` (at least one), and the encoded `events` under that name."""


class _Json:
    media_type = "application/json"

    def encode(self, value: object) -> bytes:
        return msgspec.json.encode(value)

    def decode(self, data: bytes | str) -> Any:
        try:
            return msgspec.json.decode(data)
        except RecursionError:
            raise Undecodable("nested too deeply") from None
        except (msgspec.DecodeError, UnicodeError) as error:
            if _LONE_SURROGATE.search(data.encode(errors="replace") if isinstance(data, str) else data):
                raise Undecodable("the text holds a lone surrogate: half of a character") from None
            raise Undecodable(f"not valid JSON: {error}") from None

    def array(self, items: Sequence[bytes]) -> bytes:
        return b"[%b]" % b",".join(items)

    def batch(self, fields: Mapping[str, object], events: Sequence[bytes]) -> bytes:
        return b'%b,"events":[%b]}' % (self.encode(fields)[:-1], b",".join(events))


class _MessagePack:
    media_type = "application/msgpack"

    def __init__(self) -> None:
        self._packer = msgpack.Packer(default=msgspec.to_builtins)

    def encode(self, value: object) -> bytes:
        return self._packer.pack(value)

    def decode(self, data: bytes | str) -> Any:
        try:
            return msgpack.unpackb(data.encode() if isinstance(data, str) else data)
        except msgpack.StackError:
            raise Undecodable("nested too deeply") from None
        except (ValueError, TypeError) as error:
            raise Undecodable(f"not valid MessagePack: {error}") from None

    def array(self, items: Sequence[bytes]) -> bytes:
        return self._packer.pack_array_header(len(items)) + b"".join(items)

    def batch(self, fields: Mapping[str, object], events: Sequence[bytes]) -> bytes:
        # An empty array is one byte, and comes last.
        return self.encode({**fields, "events": []})[:-1] + self.array(events)


JSON: Codec = _Json()
MSGPACK: Codec = _MessagePack()
MSGPACK_SUBPROTOCOL = "hubbub.msgpack"
