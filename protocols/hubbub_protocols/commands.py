"""What a viewer can ask for."""

from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from operator import or_
from typing import Annotated, Any

import msgspec

from .codecs import JSON, Codec, Undecodable
from .errors import Refusal

MAX_REF = 128
Ref = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_REF)]


class Send(msgspec.Struct, tag_field="op", tag="send", frozen=True):
    room: str
    text: str
    ref: Ref | None = None
    data: dict[str, Any] | None = None
    reply_to: Ref | None = None


class Join(msgspec.Struct, tag_field="op", tag="join", frozen=True):
    room: str
    cursor: str | None = None


class Leave(msgspec.Struct, tag_field="op", tag="leave", frozen=True):
    room: str


class Refresh(msgspec.Struct, tag_field="op", tag="refresh", frozen=True):
    token: str


class RoomCommand(msgspec.Struct, tag_field="op", frozen=True, kw_only=True):
    """A plugin's command subclasses this, with its `op` as the `tag`. A misfit gets `bad_command`."""

    room: str
    ref: Ref | None = None


Command = Send | Join | Leave | Refresh | RoomCommand
BUILT_IN_OPS = ("send", "join", "leave", "refresh")


def op_of(shape: type[msgspec.Struct]) -> str:
    return str(shape.__struct_config__.tag)


class CommandParser:
    """Reads the built-in commands, and those of the `added` shapes."""

    def __init__(self, added: Iterable[type[RoomCommand]] = ()) -> None:
        shapes: list[Any] = [Send, Join, Leave, Refresh, *added]
        self._type = reduce(or_, shapes)
        self._decode_json = msgspec.json.Decoder(self._type).decode

    def parse(self, raw: bytes | str, codec: Codec) -> Command:
        if codec is JSON:
            # The longer way says what is wrong.
            with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
                command: Command = self._decode_json(raw)
                return command
        try:
            return self.convert(codec.decode(raw))
        except Undecodable as error:
            raise Refusal("bad_command", str(error)) from None

    def convert(self, value: object) -> Command:
        try:
            command: Command = msgspec.convert(value, self._type)
        except msgspec.ValidationError as error:
            # With its ref, the sender knows which command will get no receipt.
            ref = value.get("ref") if isinstance(value, dict) else None
            raise Refusal(
                "bad_command", str(error)[:200], ref=ref[:MAX_REF] if isinstance(ref, str) else None
            ) from None
        return command
