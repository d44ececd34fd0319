"""Reads an inbox: the stored copy with recent changes laid over it, or else the outboxes."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from hubbub import Database

from .bodies import Bodies
from .cursors import Cursor, Step, checksum
from .ranking import Ranking
from .recent import Recent
from .sql.merging import Inbox, merge
from .store.inboxes import Inboxes, Progress
from .store.offers import Offer, unexpired


class Unseen(NamedTuple):
    """What a cursor has yet to be given."""

    cursor: Cursor
    follows: int
    posts: Sequence[int]
    cut: int
    """The newest that there was no room for, or 0."""
    offers: list[Offer]


class Page(msgspec.Struct, omit_defaults=True):
    posts: list[msgspec.Raw | dict[str, Any]]
    cursor: str
    more: bool
    unread: int
    gap: bool = False


class Reading:
    def __init__(
        self, database: Database, inboxes: Inboxes, recent: Recent, ranking: Ranking, cap: int
    ) -> None:
        self._database = database
        self._inboxes = inboxes
        self._recent = recent
        self._ranking = ranking
        self._cap = cap
        self._bodies = Bodies(database)

    async def forward(self, user: str, cursor: Cursor, limit: int) -> Page:
        cursor, follows, posts, cut, offers = await self.unseen(user, cursor)
        bodies = await self._bodies.of(posts[:limit])
        items = {checksum(offer.id) for offer in offers}.intersection(cursor.items)
        fresh = [offer for offer in offers if checksum(offer.id) not in items]
        entries: list[Any] = list(map(msgspec.Raw, bodies.values()))
        given = min(limit, len(posts))
        if fresh:
            entries, placed = await self._ranking.place(user, entries, fresh, limit)
            items.update(map(checksum, placed))
            if crowded_out := list(bodies)[len(entries) - len(placed) :]:
                given = bisect_left(posts, crowded_out[0])
        seen = posts[given - 1] if given else cut
        if given == len(posts):
            seen = max(seen, cursor.furthest)  # all follows have caught up, so the cursor is one step again
        onwards = cursor.past(Step(follows, seen), items)
        return Page(entries, onwards.encode(), given < len(posts), len(posts) - given, bool(cut))

    async def backward(self, user: str, before: int, limit: int) -> Page:
        """The last posts before one. Its cursor leads on from them."""
        cursor, follows, posts, cut, _ = await self.unseen(user, Cursor.parse(user))
        end = bisect_left(posts, before)
        start = max(end - limit, 0)
        bodies = await self._bodies.of(posts[start:end])
        onwards = cursor.past(Step(follows, posts[end - 1] if end else 0))
        entries: list[Any] = list(map(msgspec.Raw, bodies.values()))
        return Page(entries, onwards.encode(), start > 0, len(posts) - end, bool(cut) and not start)

    async def unseen(self, user: str, cursor: Cursor) -> Unseen:
        recent = self._recent
        # Another node may have been ahead of this one.
        recent.hear(newest := max(cursor.furthest, cursor.known))
        await recent.settle()
        if newest > recent.head:  # the database has been taken back, or replaced
            anew = await self.unseen(user, Cursor.parse(user))
            return anew._replace(cut=anew.cut or 1)

        progress, stored, offers = await self._inboxes.load(user)
        inbox = self._brought_up_to_date(user, stored, progress, cursor) if stored and progress else None
        if inbox is None:
            now, inboxes = await self._database.read(merge, [user], self._cap)
            await self._inboxes.keep(user, inbox := inboxes[user], now)
        after = cursor.furthest
        if not cursor.is_level(inbox.follows):
            # The stored copy does not say which follow brought each post.
            _, inboxes = await self._database.read(merge, [user], self._cap, cursor.steps)
            inbox, after = inboxes[user], 0
        posts = inbox.posts[bisect_right(inbox.posts, after) :]
        cut = inbox.cut if inbox.cut > after else 0
        if len(posts) > self._cap:
            cut = posts[-self._cap - 1]
        return Unseen(cursor, inbox.follows, posts[-self._cap :], cut, unexpired(offers))

    def _brought_up_to_date(
        self, user: str, inbox: Inbox, progress: Progress, cursor: Cursor
    ) -> Inbox | None:
        """With just the posts after the cursor. None if what is recent does not reach back to the copy."""
        recent, built = self._recent, inbox.built
        delivered = max(built, progress.posts.done)
        if (
            not progress.is_of(recent.origin)
            or recent.pushed.floor > delivered
            or recent.changed.floor > max(built, progress.follows.done)
            or max(recent.pulled.floor, recent.deleted.floor) > built
            or recent.changed.of([user], built)
            or cursor.known > inbox.follows
        ):
            return None
        # The workers may be ahead of this node, which would then lack the pulled posts among theirs.
        after, through = max(cursor.furthest, inbox.cut), min(delivered, max(built, recent.head))
        posts = [
            *inbox.posts[bisect_right(inbox.posts, after) : bisect_right(inbox.posts, through)],
            *recent.pushed.of(inbox.following or (), max(after, delivered)),
            *recent.pulled.of(inbox.following or (), max(after, built)),
        ]
        deleted = recent.deleted.by_subject
        inbox.posts = sorted(post for post in posts if post not in deleted)
        return inbox
