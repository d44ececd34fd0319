"""A user's outbox."""

from dataclasses import replace
from typing import Annotated, Any

import msgspec
import quart

from hubbub import (
    Caller,
    Limit,
    Message,
    Route,
    documented,
    read_body,
    read_limit,
)

from ..sql import outboxes
from ..sql.outboxes import Receipt
from ..timelines import Timelines
from . import shapes
from .common import USER, Pace, answer, post_number, read_before, require_key

_Short = Annotated[str, msgspec.Meta(max_length=128)]


class NewPost(msgspec.Struct):
    """A repeat of a `ref` gets the first's answer. Only the API key may give a `name`."""

    text: str
    ref: _Short | None = None
    name: _Short | None = None
    data: dict[str, Any] | None = None


def describe(receipt: Receipt) -> dict[str, Any]:
    if receipt.post is None:
        return {"id": str(receipt.seq), "status": "deleted"}
    status = (
        {"status": "accepted"} if receipt.held_for is None else {"status": "held", "reason": receipt.held_for}
    )
    return {**msgspec.to_builtins(receipt.post), **status}


class PostRoutes:
    def __init__(self, timelines: Timelines, pace: Pace) -> None:
        self._timelines = timelines
        self._pace = pace

    def routes(self) -> list[Route]:
        return [
            Route("POST", f"{USER}/posts", self.post, "self", scope="publish"),
            Route("GET", f"{USER}/posts", self.outbox, "self", scope="read"),
            Route("DELETE", f"{USER}/posts/<id>", self.delete, "self", scope="moderate"),
        ]

    @documented(
        "addPost",
        body=NewPost,
        example={"text": "Live at eight!", "ref": "c1"},
        answer=shapes.PostReceipt,
        also={202: "Held for a moderator."},
        errors={
            422: "A filter rejected it, and `error` is the filter's reason.",
            429: "Such as `rate_limited` or `too_many_held`.",
        },
    )
    async def post(self, user: str, caller: Caller) -> quart.Response:
        """Post to the user's followers.

        Answered once the post is durable. One that a filter holds is answered with 202.
        """
        draft, identity, room = await read_body(NewPost), caller.identity, f"@{user}"
        if draft.name:
            require_key(caller, "giving a `name`")
        message = Message(draft.text, room, user, draft.name or user, data=draft.data or {})
        if identity:
            roles = identity.roles_in(room)
            message = replace(message, name=identity.name or user, roles=roles, address=caller.address)
            message = replace(message, profile=msgspec.to_builtins(identity.profile))
        receipt = await self._timelines.posting.submit(message, draft.ref)
        return answer(describe(receipt), 200 if receipt.held_for is None else 202)

    @documented(
        "listPosts",
        query={"after": shapes.PostId, "before": shapes.Before, "limit": Limit},
        answer={"posts": list[shapes.Post], "cursor": str, "more": bool},
    )
    async def outbox(self, user: str, caller: Caller) -> quart.Response:
        """Page through the user's outbox."""
        before, after = read_before("after"), post_number(quart.request.args.get("after") or "0", "after")
        posts, more = await self._timelines.database.read(outboxes.page, user, after, before, read_limit())
        cursor = str(max(posts, default=after))
        return answer({"posts": list(map(msgspec.Raw, posts.values())), "cursor": cursor, "more": more})

    @documented(
        "deletePost",
        path={"id": shapes.PostId},
        answer=shapes.PostReceipt,
        errors={404: "`not_found`: this user never made such a post."},
    )
    async def delete(self, user: str, id: str, caller: Caller) -> dict[str, Any]:
        """Delete a post."""
        self._pace.admit(caller)
        await self._timelines.posting.delete(user, post_number(id, "id"))
        if not caller.identity:
            await self._timelines.node.audit("timeline.delete", user=user, id=id)
        return {"id": id, "status": "deleted"}
