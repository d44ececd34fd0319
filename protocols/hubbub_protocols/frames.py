"""What a node tells a viewer. Errors are in `errors`; batches are built by a codec."""

from typing import Literal

import msgspec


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


class Presence(_Frame, tag="presence"):
    room: str
    viewers: int


class Bye(_Frame, tag="bye"):
    reason: str
    reconnect: bool
    retry_after: float | None = None


class Ping(_Frame, tag="ping"):
    pass
