"""A user's inbox, and their devices' places in it."""

from typing import Annotated, Any

import msgspec
import quart

from hubbub import (
    Caller,
    Limit,
    Refusal,
    Route,
    documented,
    read_body,
    read_limit,
)

from ..cursors import Cursor
from ..sql import devices
from ..timelines import Timelines
from . import shapes
from .common import USER, Pace, answer, read_before

MAX_DEVICE_NAME = 64
_START = {
    "after": Annotated[str, msgspec.Meta(description="An earlier `cursor`. Without it, from the start.")],
    "device": Annotated[str, msgspec.Meta(description="Start from this device's saved cursor.")],
}


class Place(msgspec.Struct):
    cursor: str


class InboxRoutes:
    def __init__(self, timelines: Timelines, pace: Pace) -> None:
        self._reading = timelines.reading
        self._database = timelines.database
        self._pace = pace

    def routes(self) -> list[Route]:
        return [
            Route("GET", f"{USER}/inbox", self.inbox, "self", scope="read"),
            Route("GET", f"{USER}/unread", self.unread, "self", scope="read"),
            Route("GET", f"{USER}/devices", self.devices, "self"),
            Route("PUT", f"{USER}/devices/<device>", self.save_device, "self"),
            Route("DELETE", f"{USER}/devices/<device>", self.forget_device, "self"),
        ]

    @documented(
        "readInbox", query={**_START, "before": shapes.Before, "limit": Limit}, answer=shapes.InboxPage
    )
    async def inbox(self, user: str, caller: Caller) -> quart.Response:
        """Page through the user's inbox."""
        if (before := read_before("after", "device")) is not None:
            return answer(await self._reading.backward(user, before, read_limit()))
        return answer(await self._reading.forward(user, await self._read_cursor(user), read_limit()))

    @documented("countUnread", query=_START, answer=shapes.Unread)
    async def unread(self, user: str, caller: Caller) -> dict[str, Any]:
        """Count the posts after a cursor."""
        return await self._count(user, await self._read_cursor(user))

    @documented("listDevices", answer={"devices": list[shapes.Device]})
    async def devices(self, user: str, caller: Caller) -> dict[str, Any]:
        """List the user's devices."""
        saved = await self._database.read(devices.cursors, user)
        return {"devices": [await self._describe(user, *each) for each in saved.items()]}

    @documented("saveDevice", body=Place, answer=shapes.Device)
    async def save_device(self, user: str, device: str, caller: Caller) -> dict[str, Any]:
        """Save a device's cursor."""
        self._pace.admit(caller)
        cursor = Cursor.parse(user, (await read_body(Place)).cursor).encode()
        await self._database.write(devices.save, user, _checked(device), cursor)
        return await self._describe(user, device, cursor)

    @documented("forgetDevice", answer={"removed": bool})
    async def forget_device(self, user: str, device: str, caller: Caller) -> dict[str, Any]:
        """Forget a device."""
        self._pace.admit(caller)
        return {"removed": await self._database.write(devices.forget, user, _checked(device))}

    async def _read_cursor(self, user: str) -> Cursor:
        query = quart.request.args
        if not (text := query.get("after")) and (device := query.get("device")):
            text = (await self._database.read(devices.cursors, user)).get(_checked(device))
        return Cursor.parse(user, text)

    async def _describe(self, user: str, device: str, cursor: str) -> dict[str, Any]:
        return {"device": device, "cursor": cursor, **await self._count(user, Cursor.parse(user, cursor))}

    async def _count(self, user: str, cursor: Cursor) -> dict[str, Any]:
        unseen = await self._reading.unseen(user, cursor)
        return {"unread": len(unseen.posts)} | ({"gap": True} if unseen.cut else {})


def _checked(device: str) -> str:
    if len(device) > MAX_DEVICE_NAME or not device.isprintable():
        raise Refusal("bad_request", f"a device's name is 1-{MAX_DEVICE_NAME} printable characters")
    return device
