"""What a node tells a viewer. Errors are in `errors`; batches are built by a codec."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from .errors import Refusal
from .events import check_data

MAX_FRAME_BYTES = 64 << 10
# Socket.IO's clients keep the last three for their own events.
_TAKEN = "hello|batch|receipt|presence|error|bye|ping|left|done|connect|connect_error|disconnect"
_FRAME_TYPE = re.compile(f"(?!({_TAKEN})$)[a-z][a-z0-9_]{{0,63}}")


class _Frame(msgspec.Struct, tag_field="type", omit_defaults=True):
    pass


class Hello(_Frame, tag="hello"):
    session: str
    user: str
    name: str
    node: str
    now: int
    expires_in: float
    heartbeat: float


class Receipt(_Frame, tag="receipt"):
    status: Literal["accepted", "rejected", "held"]
    ref: str | None = None
    id: str | None = None
    text: str | None = None
    reason: str | None = None
    message: str | None = None
    retry_after: float | None = None
    op: str | None = None
    """It is absent for a `send`."""


class Presence(_Frame, tag="presence"):
    room: str
    viewers: int


class Bye(_Frame, tag="bye"):
    reason: str
    reconnect: bool
    retry_after: float | None = None


class Ping(_Frame, tag="ping"):
    pass


def check_frame_type(name: object) -> str:
    if not (isinstance(name, str) and _FRAME_TYPE.fullmatch(name)):
        raise ValueError("a frame's `type` is up to 64 of a-z, 0-9 and _, and is not one of the node's own")
    return name


def check_frame(frame: Mapping[str, Any]) -> dict[str, Any]:
    """Gives a plugin's frame with its `type` first, which is where Socket.IO's wire looks for it."""
    checked = {"type": check_frame_type(frame.get("type")), **frame}
    try:
        check_data(checked, MAX_FRAME_BYTES)
    except Refusal as refusal:
        raise ValueError(refusal.message.replace("`data`", "a frame")) from None
    return checked
