"""Ranked items, moderation, and the state of the fan-out."""

import re
import time
from pathlib import Path
from typing import Annotated, Any

import msgspec
import quart

from hubbub import (
    PAGED,
    Caller,
    Next,
    Refusal,
    Route,
    Time,
    check_user_id,
    documented,
    read_body,
    read_limit,
)

from ..backlog import measure_backlog
from ..settings import DAY
from ..sql import outboxes
from ..store.offers import Offer
from ..timelines import Timelines
from . import shapes
from .common import SITE, post_number, require_key
from .posts import describe

MAX_USERS_AT_ONCE = 10_000
MAX_ITEM_BYTES = 16_000
_Scalar = str | int | float | bool | None


class NewRankedItem(msgspec.Struct, forbid_unknown_fields=True):
    users: Annotated[list[str], msgspec.Meta(min_length=1, max_length=MAX_USERS_AT_ONCE)]
    text: Annotated[str, msgspec.Meta(min_length=1)]
    score: Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]
    seconds: Annotated[float, msgspec.Meta(gt=0, le=366 * DAY)]
    user: Annotated[str, msgspec.Meta(max_length=128)] = ""
    data: dict[str, _Scalar | list[_Scalar]] | None = None


class SiteRoutes:
    def __init__(self, timelines: Timelines) -> None:
        self._timelines = timelines

    def routes(self, console_page: Path) -> list[Route]:
        return [
            Route("GET", SITE, self.status),
            Route("PUT", f"{SITE}/ranked/<id>", self.offer, "staff"),
            Route("DELETE", f"{SITE}/ranked/<id>", self.withdraw, "staff"),
            Route("GET", f"{SITE}/held", self.held, console_page=console_page, scope="moderate"),
            Route("POST", f"{SITE}/held/<id>/approve", self.approve, scope="moderate"),
            Route("POST", f"{SITE}/held/<id>/refuse", self.refuse, scope="moderate"),
            Route("POST", f"{SITE}/users/<user:user>/purge", self.purge, scope="moderate"),
        ]

    @documented(
        "getFanOut", answer={"mode": str, "queued_posts": int, "queued_inboxes": int, "lag_seconds": float}
    )
    async def status(self) -> dict[str, Any]:
        """Show what the fan-out has yet to do."""
        backlog = await measure_backlog(self._timelines.database, self._timelines.inboxes)
        return {"mode": self._timelines.settings.mode, **backlog._asdict()}

    @documented(
        "offerRankedItem",
        callers="key",
        body=NewRankedItem,
        answer={"id": str, "users": int, "expires_at": Time},
    )
    async def offer(self, id: str, caller: Caller) -> dict[str, Any]:
        """Put a ranked item into some inboxes.

        Repeat it with the same id for more users, or for other scores.
        """
        require_key(caller, "a ranked item")
        item, now = await read_body(NewRankedItem), int(time.time() * 1000)
        content = {"user": item.user, "text": item.text, "at": now} | (
            {"data": item.data} if item.data else {}
        )
        if len(msgspec.json.encode(content)) > MAX_ITEM_BYTES:
            raise Refusal("too_large", f"an item takes at most {MAX_ITEM_BYTES:,} bytes as JSON")
        offer = Offer(_checked(id), item.score, now + int(item.seconds * 1000))
        users = set(map(check_user_id, item.users))
        await self._timelines.offers.put(offer, content, users)
        return {"id": f"ranked:{offer.id}", "users": len(users), "expires_at": offer.expires_at}

    @documented("withdrawRankedItem", callers="key", answer={"removed": bool})
    async def withdraw(self, id: str, caller: Caller) -> dict[str, Any]:
        """Withdraw a ranked item from every inbox."""
        require_key(caller, "a ranked item")
        return {"removed": await self._timelines.offers.withdraw(_checked(id))}

    @documented("listHeldPosts", query=PAGED, answer={"held": list[shapes.PostReceipt], "next": Next})
    async def held(self) -> dict[str, Any]:
        """List the posts that wait for a moderator."""
        after, limit = post_number(quart.request.args.get("after") or "0", "after"), read_limit()
        page = list(map(describe, await self._timelines.database.read(outboxes.waiting, after, limit + 1)))
        return {"held": page[:limit], "next": page[limit - 1]["id"] if page[limit:] else None}

    @documented(
        "approvePost", path={"id": shapes.PostId}, answer=shapes.PostReceipt, errors={409: "`not_waiting`."}
    )
    async def approve(self, id: str) -> dict[str, Any]:
        """Publish a held post, under a new id."""
        return await self._decide(True, id)

    @documented(
        "refusePost", path={"id": shapes.PostId}, answer=shapes.PostReceipt, errors={409: "`not_waiting`."}
    )
    async def refuse(self, id: str) -> dict[str, Any]:
        """Drop a held post."""
        return await self._decide(False, id)

    async def _decide(self, approve: bool, id: str) -> dict[str, Any]:
        post = describe(await self._timelines.posting.decide(post_number(id, "id"), approve))
        action = "timeline.approve" if approve else "timeline.refuse"
        await self._timelines.node.audit(action, user=post["user"], id=post["id"])
        return post if approve else post | {"status": "rejected"}

    @documented("purgePosts", answer={"deleted": int})
    async def purge(self, user: str) -> dict[str, Any]:
        """Delete all of a user's posts, held ones too."""
        deleted = await self._timelines.posting.purge(check_user_id(user))
        await self._timelines.node.audit("timeline.purge", user=user, posts=deleted)
        return {"deleted": deleted}


def _checked(name: str) -> str:
    """Readers get an item's id with a prefix, and it is taken back in that form too."""
    if not re.fullmatch("[A-Za-z0-9._-]{1,64}", name := name.removeprefix("ranked:")):
        raise Refusal("bad_request", "an item's id is 1-64 of A-Z, a-z, 0-9 and ._-")
    return name
