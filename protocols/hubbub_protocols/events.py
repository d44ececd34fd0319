"""What happens in a room, and the rules for the `data` that an event may carry."""

import math
import re
from typing import Any, Literal

import msgspec

from .codecs import JSON
from .errors import Refusal
from .names import is_blank, is_text, is_user_id

MAX_DATA_DEPTH = 8
MAX_ROLES = 100
MAX_PROFILE_BYTES = 1024
MAX_VALUE_BYTES = 16 << 10
_STATE_KEY = re.compile(r"[^\W_][\w.:-]{0,63}")
_CUSTOM_NAME = re.compile(r"[\w.:-]{1,64}")


class _Event(msgspec.Struct, tag_field="kind", omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """`id` and `at` are set by the node that accepts the event."""

    id: str = ""
    at: int = 0
    data: dict[str, Any] | None = None


class Chat(_Event, tag="chat"):
    user: str
    text: str
    name: str = ""
    roles: tuple[str, ...] = ()
    profile: dict[str, Any] | None = None
    reply_to: str | None = None


class Notice(_Event, tag="notice"):
    text: str


class Custom(_Event, tag="custom"):
    """The site's own event, such as a gift. No viewer can send one."""

    name: str

    def __post_init__(self) -> None:
        if not _CUSTOM_NAME.fullmatch(self.name):
            raise ValueError("a custom event's `name` is 1-64 letters, digits or -_.:")


class Delete(_Event, tag="delete"):
    target: str | None = None
    user: str | None = None

    def __post_init__(self) -> None:
        if (self.target is None) == (self.user is None):
            raise ValueError("a deletion names either `target` or `user`")


class Clear(_Event, tag="clear"):
    """The chat lines in the room's log are deleted. Only a node makes one."""


class Decision(_Event, tag="decision"):
    """Tells a sender what became of a held line. Only a node makes one."""

    target: str
    status: Literal["accepted", "rejected"]
    ref: str | None = None


class StateChange(_Event, tag="state"):
    """Sets a key of the room's state, or with None removes it. Only a node makes one.

    A value that shows the line `target`, or the words of `user`, is deleted with them.
    """

    key: str
    value: Any
    target: str | None = None
    user: str | None = None


Event = Chat | Notice | Custom | Delete


def parse_events(value: object) -> list[Event]:
    """One decoded event, or a list of them."""
    for fields in value if isinstance(value, list) else [value]:
        if isinstance(fields, dict) and (supplied := fields.keys() & {"id", "at"}):
            advice = "leave it out, and give an idempotency key to publish only once"
            raise Refusal("bad_event", f"`{max(supplied)}` is set by the node: {advice}")
    try:
        if isinstance(value, list):
            events: list[Event] = msgspec.convert(value, list[Event])
        else:
            events = [msgspec.convert(value, Event)]
    except msgspec.ValidationError as error:
        raise Refusal("bad_event", str(error)[:200]) from None
    for event in events:
        for field in ("user", "target", "reply_to"):
            if (name := getattr(event, field, None)) is not None and not is_user_id(name):
                raise Refusal("bad_event", f"`{field}` must be 1-128 printable characters")
        if isinstance(event, Chat) and not (
            len(event.roles) <= MAX_ROLES and all(map(is_user_id, event.roles))
        ):
            raise Refusal(
                "bad_event", f"`roles` has at most {MAX_ROLES} names, of 1-128 printable characters"
            )
    return events


def check_text(text: str, limit: int) -> None:
    if is_blank(text):
        raise Refusal("empty", "`text` is empty")
    if len(text) > limit:
        raise Refusal("too_long", f"`text` is longer than {limit} characters")
    if not is_text(text):
        raise Refusal("bad_text", "`text` holds a lone surrogate")


def check_profile(profile: dict[str, Any] | None, code: str) -> None:
    """A profile is in every line of its user's, and in the session string, so it must be small."""
    try:
        check_data(profile, MAX_PROFILE_BYTES)
    except Refusal as refusal:
        raise Refusal(code, refusal.message.replace("`data`", "`profile`")) from None


def check_state(key: str, value: object) -> None:
    if not _STATE_KEY.fullmatch(key):
        raise Refusal(
            "bad_request", "a key is 1-64 letters, digits or -_.: and starts with a letter or digit"
        )
    try:
        _check_value(value, MAX_DATA_DEPTH)
    except Refusal as refusal:
        raise Refusal("bad_request", refusal.message.replace("`data`", "a value")) from None
    if len(JSON.encode(value)) > MAX_VALUE_BYTES:
        raise Refusal("too_large", f"a value is at most {MAX_VALUE_BYTES} bytes as JSON")


def check_data(data: dict[str, Any] | None, limit: int) -> None:
    """Refuse what either codec could not carry, since every viewer must be able to get it."""
    if data is None:
        return
    _check_value(data, MAX_DATA_DEPTH)
    if len(JSON.encode(data)) > limit:
        raise Refusal("bad_data", f"`data` is larger than {limit} bytes as JSON")


def _check_value(value: object, depth: int) -> None:
    if type(value) is dict or type(value) is list:
        if depth == 0:
            raise Refusal("bad_data", f"`data` is nested more than {MAX_DATA_DEPTH} deep")
        if isinstance(value, dict) and not all(map(is_text, value)):
            raise Refusal("bad_data", "the keys of `data` must be text")
        for item in value.values() if isinstance(value, dict) else value:
            _check_value(item, depth - 1)
    elif not (
        value is None
        or is_text(value)
        or (isinstance(value, int) and -(2**63) <= value < 2**64)
        or (isinstance(value, float) and math.isfinite(value))
    ):
        raise Refusal("bad_data", "`data` may hold only text, finite 64-bit numbers, booleans and null")
