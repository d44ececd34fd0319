"""`GET /v1/activity`."""

from typing import Annotated, Any, NotRequired, TypedDict

import msgspec
import quart
import trio
from msgspec import Meta

from hubbub import (
    Caller,
    EventId,
    Limit,
    Node,
    Refusal,
    RoomName,
    Route,
    Time,
    UserId,
    documented,
    read_limit,
)

from .store.feed import OLDEST, TOPIC, Cursor, Feed, Page, Selection

MAX_WAIT = 60
MAX_WAITING = 200
LOOK_SECONDS = 1
After = Annotated[str, Meta(description="The `next` of the last answer. Without it, from the oldest kept.")]
Wait = Annotated[float, Meta(ge=0, description=f"Seconds to wait for an item. More is taken as {MAX_WAIT}.")]


class ActivityItem(TypedDict):
    """Plugins add types and fields of their own."""

    id: str
    type: str
    room: RoomName | None
    at: Time
    event: NotRequired[dict[str, Any]]
    deleted: NotRequired[bool]
    user: NotRequired[UserId]
    target: NotRequired[EventId]


class ActivityPage(TypedDict):
    items: list[ActivityItem]
    next: str
    more: bool
    gap: NotRequired[bool]


class ActivityRoutes:
    def __init__(self, node: Node, feed: Feed) -> None:
        self._node = node
        self._feed = feed
        self._waiting = 0

    def routes(self) -> list[Route]:
        return [Route("GET", "/v1/activity", self.read, "staff", scope="activity")]

    @documented(
        "getActivity",
        callers="A key with the scope `activity`. One with `rooms` is given only those rooms' items.",
        query={"after": After, "limit": Limit, "wait": Wait},
        answer=ActivityPage,
    )
    async def read(self, caller: Caller) -> quart.Response:
        """Read what has happened in all rooms, oldest first.

        `gap` says that items may be missing before these.
        """
        if caller.identity:
            raise Refusal("forbidden", "this needs a key with the scope `activity`")
        after, limit, wait = quart.request.args.get("after"), read_limit(), _read_wait()
        wanted = Selection(caller.key.reaches)
        page = await self._feed.page(Cursor.parse(after) if after else OLDEST, wanted, limit)
        if wait and not (page.rows or page.gap):
            page = await self._wait(page, wanted, limit, wait)
        body = msgspec.json.encode(page.body() | {"next": str(page.next), "more": page.more})
        return quart.Response(body, mimetype="application/json", headers={"Cache-Control": "no-store"})

    async def _wait(self, page: Page, wanted: Selection, limit: int, seconds: float) -> Page:
        if self._waiting >= MAX_WAITING:
            raise Refusal("overloaded", "too many requests are waiting for activity", retry_after=1)
        self._waiting += 1
        try:
            with trio.move_on_after(seconds), self._node.listen(TOPIC) as news:
                while not (page.rows or page.gap):
                    with trio.move_on_after(0 if page.more else LOOK_SECONDS):
                        await news.receive()
                    page = await self._feed.page(page.next, wanted, limit)
        finally:
            self._waiting -= 1
        return page


def _read_wait() -> float:
    arguments = quart.request.args
    wait = arguments.get("wait", type=float) if arguments.get("wait") else 0
    if wait is None or not wait >= 0:
        raise Refusal("bad_request", "`wait` is a number of seconds, from 0 up")
    return min(wait, MAX_WAIT)
