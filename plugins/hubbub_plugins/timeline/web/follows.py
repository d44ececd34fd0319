"""Following, unfollowing, and the lists."""

from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any

import msgspec
import quart

from hubbub import (
    PAGED,
    Caller,
    Next,
    Refusal,
    Route,
    check_user_id,
    documented,
    read_body,
    read_limit,
)

from ..sql import graph
from ..sql.graph import Pair
from ..timelines import Timelines
from . import shapes
from .common import SITE, USER, Pace, require_key

MAX_AT_ONCE = 10_000
MAX_FOLLOWING_BY_TOKEN = 10_000


class FollowTerms(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """`mutual` acts in both directions, and needs the API key."""

    mutual: bool = False


class NewFollows(FollowTerms):
    follows: Annotated[list[Pair], msgspec.Meta(min_length=1, max_length=MAX_AT_ONCE)]


class FollowRoutes:
    def __init__(self, timelines: Timelines, pace: Pace) -> None:
        self._timelines = timelines
        self._pace = pace

    def routes(self) -> list[Route]:
        return [
            Route("PUT", f"{USER}/following/<user:other>", self.follow, "self"),
            Route("DELETE", f"{USER}/following/<user:other>", self.unfollow, "self"),
            Route("GET", f"{USER}/following", self._listing_of("following"), "self", scope="read"),
            Route("GET", f"{USER}/followers", self._listing_of("followers"), "self", scope="read"),
            Route("POST", f"{SITE}/follows", self.follow_many, "staff"),
        ]

    def _listing_of(self, side: str) -> Any:
        answer = {side: list[shapes.Neighbour], "total": int, "next": Next}
        document = documented(
            f"list{side.title()}", summary=f"List the user's {side}", query=PAGED, answer=answer
        )
        return document(partial(self.listing, side))

    @documented(
        "follow",
        query={"mutual": bool},
        body=FollowTerms,
        answer={"added": int},
        errors={409: "`too_many_follows`."},
    )
    async def follow(self, user: str, other: str, caller: Caller) -> dict[str, Any]:
        """Follow another user."""
        limit = MAX_FOLLOWING_BY_TOKEN if caller.identity else None
        return {"added": await self._timelines.follow(await self._read_pairs(user, other, caller), limit)}

    @documented("unfollow", query={"mutual": bool}, body=FollowTerms, answer={"removed": int})
    async def unfollow(self, user: str, other: str, caller: Caller) -> dict[str, Any]:
        """Unfollow another user."""
        return {"removed": await self._timelines.unfollow(await self._read_pairs(user, other, caller))}

    @documented(
        "addFollows",
        callers="key",
        body=NewFollows,
        example={"follows": [["bo", "ana"]]},
        answer={"added": int},
    )
    async def follow_many(self, caller: Caller) -> dict[str, Any]:
        """Add many follows.

        Each pair is a follower, and then whom they follow.
        """
        require_key(caller, "following for others")
        many = await read_body(NewFollows)
        added = await self._timelines.follow(_checked(many.follows, many.mutual))
        await self._timelines.node.audit("timeline.import", added=added, mutual=many.mutual)
        return {"added": added}

    async def listing(self, side: str, user: str, caller: Caller) -> dict[str, Any]:
        after, limit = quart.request.args.get("after"), read_limit()
        page, total = await self._timelines.database.read(
            graph.neighbours, user, side, after and check_user_id(after), limit + 1
        )
        return {side: page[:limit], "total": total, "next": page[limit - 1]["user"] if page[limit:] else None}

    async def _read_pairs(self, user: str, other: str, caller: Caller) -> list[Pair]:
        self._pace.admit(caller)
        # The query may say it too, since some clients cannot give a DELETE a body.
        queried = quart.request.args.get("mutual", "false").lower()
        if queried not in ("true", "1", "false", "0"):
            raise Refusal("bad_request", "`mutual` is true or false")
        if mutual := (await read_body(FollowTerms)).mutual or queried in ("true", "1"):
            require_key(caller, "`mutual` acts for both users, so it")
        return _checked([(user, other)], mutual)


def _checked(pairs: Iterable[Pair], mutual: bool) -> list[Pair]:
    checked = []
    for follower, followed in pairs:
        if check_user_id(follower) == check_user_id(followed):
            raise Refusal("bad_request", f"{follower!r} cannot follow themselves")
        checked += [(follower, followed), (followed, follower)] if mutual else [(follower, followed)]
    return list(dict.fromkeys(checked))
