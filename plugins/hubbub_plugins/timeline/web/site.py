"""Ranked items, moderation, and the state of the fan-out."""

import re
import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
import quart

from hubbub import Caller, Refusal, Route, check_user_id, read_body, read_limit

from ..backlog import measure_backlog
from ..settings import DAY
from ..sql import outboxes
from ..store.offers import Offer
from ..timelines import Timelines
from .common import SITE, post_number, require_key
from .posts import describe

MAX_USERS_AT_ONCE = 10_000
MAX_ITEM_BYTES = 16_000
_Scalar = str | int | float | bool | None


class _Item(msgspec.Struct, forbid_unknown_fields=True):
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
            Route("GET", f"{SITE}/held", self.held, console_page=console_page),
            Route("POST", f"{SITE}/held/<id>/approve", partial(self.decide, True)),
            Route("POST", f"{SITE}/held/<id>/refuse", partial(self.decide, False)),
            Route("POST", f"{SITE}/users/<user:user>/purge", self.purge),
        ]

    async def status(self) -> dict[str, Any]:
        backlog = await measure_backlog(self._timelines.database, self._timelines.inboxes)
        return {"mode": self._timelines.settings.mode, **backlog._asdict()}

    async def offer(self, id: str, caller: Caller) -> dict[str, Any]:
        require_key(caller, "a ranked item")
        item, now = await read_body(_Item), int(time.time() * 1000)
        content = {"user": item.user, "text": item.text, "at": now} | (
            {"data": item.data} if item.data else {}
        )
        if len(msgspec.json.encode(content)) > MAX_ITEM_BYTES:
            raise Refusal("too_large", f"an item takes at most {MAX_ITEM_BYTES:,} bytes as JSON")
        offer = Offer(_checked(id), item.score, now + int(item.seconds * 1000))
        users = set(map(check_user_id, item.users))
        await self._timelines.offers.put(offer, content, users)
        return {"id": f"ranked:{offer.id}", "users": len(users), "expires_at": offer.expires_at}

    async def withdraw(self, id: str, caller: Caller) -> dict[str, Any]:
        require_key(caller, "a ranked item")
        return {"removed": await self._timelines.offers.withdraw(_checked(id))}

    async def held(self) -> dict[str, Any]:
        after, limit = post_number(quart.request.args.get("after") or "0", "after"), read_limit()
        page = list(map(describe, await self._timelines.database.read(outboxes.waiting, after, limit + 1)))
        return {"held": page[:limit], "next": page[limit - 1]["id"] if page[limit:] else None}

    async def decide(self, approve: bool, id: str) -> dict[str, Any]:
        post = describe(await self._timelines.posting.decide(post_number(id, "id"), approve))
        action = "timeline.approve" if approve else "timeline.refuse"
        await self._timelines.node.audit(action, user=post["user"], id=post["id"])
        return post if approve else post | {"status": "rejected"}

    async def purge(self, user: str) -> dict[str, Any]:
        deleted = await self._timelines.posting.purge(check_user_id(user))
        await self._timelines.node.audit("timeline.purge", user=user, posts=deleted)
        return {"deleted": deleted}


def _checked(name: str) -> str:
    """Readers get an item's id with a prefix, and it is taken back in that form too."""
    if not re.fullmatch("[A-Za-z0-9._-]{1,64}", name := name.removeprefix("ranked:")):
        raise Refusal("bad_request", "an item's id is 1-64 of A-Z, a-z, 0-9 and ._-")
    return name
