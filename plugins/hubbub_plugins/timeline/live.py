"""Tells followers who are online here of each new post, through their private rooms."""

from collections.abc import Awaitable, Callable, Iterable, Set
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import trio
from sqlalchemy import Connection

from hubbub import Database, Node, Refusal, StoreError
from hubbub.kit import repeat

from .recent import Recent
from .sql import graph, outboxes
from .sql.outboxes import Post
from .store.notices import Notices

POSTS_AT_ONCE = 50
USERS_AT_ONCE = 50


class Teller:
    def __init__(self, node: Node, database: Database, recent: Recent) -> None:
        self._node = node
        self._database = database
        self._recent = recent
        self._notices = Notices(node.store)
        self._online: set[str] = set()
        self._told = 0
        node.watch_rooms(self._note_room)

    def _note_room(self, room: str, is_open: bool) -> None:
        if room.startswith("@"):
            (self._online.add if is_open else self._online.discard)(room[1:])

    async def run(self) -> NoReturn:
        await repeat(self._node.log, "telling followers", self._tell_next)

    async def _tell_next(self) -> float:
        await self._recent.wait_past(self._told)
        after, through = max(self._told, self._recent.first_head or 0), self._recent.head
        news = []
        if self._online and through > after:
            news = await self._database.read(_audiences, after, through, self._online)
        for post, audience in news:
            for users in graph.in_batches(audience, USERS_AT_ONCE):
                await self._tell(post, users)
        for deleted in self._recent.deleted.subjects(after):
            while notices := await self._notices.take(deleted, USERS_AT_ONCE):
                await _for_each(filter(notices.get, notices), partial(self._retract, notices))
        self._told = int(news[-1][0].id) if len(news) == POSTS_AT_ONCE else through
        return 0

    async def _tell(self, post: Post, users: Iterable[str]) -> None:
        about = {"post": {"id": post.id, "user": post.user, "name": post.name, "at": post.at}}
        sent = {}

        async def tell(user: str) -> None:
            try:
                [sent[user]] = await self._publish(user, kind="notice", text=post.text, data=about)
            except Refusal:  # a filter has made the text longer than a room takes
                [sent[user]] = await self._publish(user, kind="notice", text="…", data=about)

        # A user may be online on several nodes, and one notice reaches them all.
        await _for_each(await self._notices.claim(int(post.id), users), tell)
        await self._notices.record(int(post.id), sent)

    async def _retract(self, notices: dict[str, str], user: str) -> None:
        await self._publish(user, kind="delete", target=notices[user])

    async def _publish(self, user: str, **event: Any) -> list[str]:
        return await self._node.publish(f"@{user}", event)


def _audiences(
    connection: Connection, after: int, through: int, online: Set[str]
) -> list[tuple[Post, list[str]]]:
    """`online` changes meanwhile, but a copy for each post would cost more than most posts do."""
    posts = outboxes.between(connection, after, through, POSTS_AT_ONCE)
    authors = {post.user for post in posts}
    audiences = {author: graph.followers_among(connection, author, online) for author in authors}
    return [(post, audiences[post.user]) for post in posts]


async def _for_each(users: Iterable[str], work: Callable[[str], Awaitable[None]]) -> None:
    """At once, so that they share a round trip. A notice that is lost is made good by the next sync."""

    async def attempt(user: str) -> None:
        with suppress(StoreError, Refusal):
            await work(user)

    async with trio.open_nursery() as nursery:
        for user in users:
            nursery.start_soon(attempt, user)
