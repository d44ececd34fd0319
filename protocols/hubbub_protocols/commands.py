"""What a viewer can ask for."""

from contextlib import suppress
from typing import Annotated, Any

import msgspec

from .codecs import JSON, Codec, Undecodable
from .errors import Refusal

MAX_REF = 128


class Send(msgspec.Struct, tag_field="op", tag="send", frozen=True):
    room: str
    text: str
    ref: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_REF)] | None = None
    data: dict[str, Any] | None = None


class Join(msgspec.Struct, tag_field="op", tag="join", frozen=True):
    room: str
    cursor: str | None = None


class Leave(msgspec.Struct, tag_field="op", tag="leave", frozen=True):
    room: str


class Refresh(msgspec.Struct, tag_field="op", tag="refresh", frozen=True):
    token: str


Command = Send | Join | Leave | Refresh


_decode_json = msgspec.json.Decoder(Command).decode


def parse_command(raw: bytes | str, codec: Codec) -> Command:
    if codec is JSON:
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):  # the longer way says what is wrong
            command: Command = _decode_json(raw)
            return command
    try:
        return convert_command(codec.decode(raw))
    except Undecodable as error:
        raise Refusal("bad_command", str(error)) from None


def convert_command(value: object) -> Command:
    try:
        command: Command = msgspec.convert(value, Command)
    except msgspec.ValidationError as error:
        # With its ref, the sender knows which line will get no receipt.
        ref = value.get("ref") if isinstance(value, dict) else None
        raise Refusal(
            "bad_command", str(error)[:200], ref=ref[:MAX_REF] if isinstance(ref, str) else None
        ) from None
    return command
