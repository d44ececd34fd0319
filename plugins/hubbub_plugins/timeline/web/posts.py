"""A user's outbox."""

from dataclasses import replace
from typing import Annotated, Any

import msgspec
import quart

from hubbub import Caller, Message, Route, read_body, read_limit

from ..sql import outboxes
from ..sql.outboxes import Receipt
from ..timelines import Timelines
from .common import USER, Pace, answer, post_number, read_before, require_key

_Short = Annotated[str, msgspec.Meta(max_length=128)]


class _Draft(msgspec.Struct):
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
            Route("POST", f"{USER}/posts", self.post, "self"),
            Route("GET", f"{USER}/posts", self.outbox, "self"),
            Route("DELETE", f"{USER}/posts/<id>", self.delete, "self"),
        ]

    async def post(self, user: str, caller: Caller) -> quart.Response:
        draft, identity, room = await read_body(_Draft), caller.identity, f"@{user}"
        if draft.name:
            require_key(caller, "giving a `name`")
        message = Message(draft.text, room, user, draft.name or user, data=draft.data or {})
        if identity:
            roles = identity.roles_in(room)
            message = replace(message, name=identity.name or user, roles=roles, address=caller.address)
        receipt = await self._timelines.posting.submit(message, draft.ref)
        return answer(describe(receipt), 200 if receipt.held_for is None else 202)

    async def outbox(self, user: str, caller: Caller) -> quart.Response:
        before, after = read_before("after"), post_number(quart.request.args.get("after") or "0", "after")
        posts, more = await self._timelines.database.read(outboxes.page, user, after, before, read_limit())
        cursor = str(max(posts, default=after))
        return answer({"posts": list(map(msgspec.Raw, posts.values())), "cursor": cursor, "more": more})

    async def delete(self, user: str, id: str, caller: Caller) -> dict[str, Any]:
        self._pace.admit(caller)
        await self._timelines.posting.delete(user, post_number(id, "id"))
        if not caller.identity:
            await self._timelines.node.audit("timeline.delete", user=user, id=id)
        return {"id": id, "status": "deleted"}
