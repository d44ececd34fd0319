"""Works out inboxes from the outboxes. This is what an inbox means; the store only holds copies."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, case, func, literal, select

from ..cursors import Step
from .clock import Tick, latest
from .tables import follows, posts, users

FIRST_SPAN = 100_000
MAX_STORED_FOLLOWS = 20_000


@dataclass(slots=True)
class Inbox:
    built: int
    """The change at which it was worked out."""
    follows: int
    """The change that made the user's follows what they were then."""
    cut: int
    """The newest post that there was no room for, or 0."""
    posts: Sequence[int]
    following: list[str] | None
    """None if there are too many to store."""


def merge(
    connection: Connection, readers: Sequence[str], cap: int, steps: Sequence[Step] = ()
) -> tuple[Tick, dict[str, Inbox]]:
    """Each reader's inbox, less the posts that `steps` cover."""
    now = latest(connection)
    rows = connection.execute(select(users).where(users.c.name.in_(readers))).all()
    changed = {row.name: row.changed for row in rows}
    too_many = {row.name for row in rows if row.following > MAX_STORED_FOLLOWS}
    following: dict[str, list[str]] = {reader: [] for reader in readers if reader not in too_many}
    pairs = select(follows.c.follower, follows.c.followed)
    for follower, followed in connection.execute(pairs.where(follows.c.follower.in_(following))).all():
        following[follower].append(followed)
    newest = _newest_posts(connection, readers, cap + 1, steps, now.seq)
    return now, {
        reader: Inbox(
            built=now.seq,
            follows=changed.get(reader, 0),
            cut=newest[reader][cap] if len(newest[reader]) > cap else 0,
            posts=newest[reader][:cap][::-1],
            following=following.get(reader),
        )
        for reader in readers
    }


def _newest_posts(
    connection: Connection, readers: Sequence[str], count: int, steps: Sequence[Step], head: int
) -> dict[str, list[int]]:
    """Newest first. It looks ever further back, so that a full inbox does not cost years of posts."""
    found: dict[str, list[int]] = defaultdict(list)
    through, span = head, FIRST_SPAN
    while through > 0 and (short := [reader for reader in readers if len(found[reader]) < count]):
        after = max(through - span, 0)
        start = _greater(follows.c.since, after)
        if steps:
            start = _greater(start, case(*((follows.c.seq <= known, seen) for known, seen in steps), else_=0))
        place = func.row_number().over(partition_by=follows.c.follower, order_by=posts.c.seq.desc())
        merged = (
            select(follows.c.follower, posts.c.seq, place.label("place"))
            .join(posts, posts.c.author == follows.c.followed)
            .where(follows.c.follower.in_(short))
            .where(posts.c.seq > start, posts.c.seq <= through, posts.c.deleted.is_(None))
            .subquery()
        )
        query = select(merged.c.follower, merged.c.seq).where(merged.c.place <= count)
        for reader, post in connection.execute(query.order_by(merged.c.place)).all():
            found[reader].append(post)
        through, span = after, span * 16
    return found


def _greater(one: ColumnElement[Any], other: ColumnElement[Any] | int) -> ColumnElement[Any]:
    other = literal(other, BigInteger) if isinstance(other, int) else other
    return case((one > other, one), else_=other)
