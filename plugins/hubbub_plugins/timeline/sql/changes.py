"""The tables, read as a log of changes: by workers as their queue, and by nodes for what is recent."""

import time
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, func, select, tuple_

from .clock import latest
from .outboxes import decode
from .tables import follows, posts, users

POSTS_AT_ONCE = 500
FOLLOWERS_AT_ONCE = 20_000


class Position(NamedTuple):
    """How far a shard is in a queue: all changes up to `done`, and the next for the users up to `user`."""

    done: int
    user: str = ""


class Deliveries(NamedTuple):
    followers: dict[int, Sequence[str]]
    """By post. Both are in order."""
    end: Position


def deliveries(connection: Connection, shard: int, start: Position, head: int) -> Deliveries:
    """The next batch of a shard's fan-out: all of several small authors' posts, or part of a large one's."""
    queued = connection.execute(
        select(posts.c.seq, posts.c.author, users.c.followers)
        .join(users, users.c.name == posts.c.author)
        .where(posts.c.pushed, posts.c.seq > start.done, posts.c.seq <= head)
        .order_by(posts.c.seq)
        .limit(POSTS_AT_ONCE)
    ).all()
    if not queued:
        return Deliveries({}, Position(head))
    in_shard = select(follows.c.follower).where(follows.c.shard == shard).order_by(follows.c.follower)
    fitting = sum(total <= FOLLOWERS_AT_ONCE for total in accumulate(post.followers for post in queued))
    if start.user or not fitting:
        seq, author, _ = queued[0]
        onwards = in_shard.where(follows.c.followed == author, follows.c.follower > start.user)
        part = _names(connection, onwards.limit(FOLLOWERS_AT_ONCE))
        end = Position(seq - 1, part[-1]) if len(part) == FOLLOWERS_AT_ONCE else Position(seq)
        return Deliveries({seq: part}, end)
    audiences: dict[str, list[str]] = {post.author: [] for post in queued[:fitting]}
    theirs = in_shard.add_columns(follows.c.followed).where(follows.c.followed.in_(audiences))
    for follower, author in connection.execute(theirs).all():
        audiences[author].append(follower)
    batch: dict[int, Sequence[str]] = {post.seq: audiences[post.author] for post in queued[:fitting]}
    return Deliveries(batch, Position(max(batch)))


def _names(connection: Connection, query: Select[Any]) -> list[str]:
    """Fetched as one string, since a row costs more than all the rest of a delivery."""
    joined = connection.scalar(select(func.aggregate_strings(query.subquery().c[0], "\n")))
    return sorted(joined.split("\n")) if joined else []


def changed_users(
    connection: Connection, shard: int, start: Position, head: int, limit: int
) -> list[Position]:
    """The next users of a shard whose follows have changed, each as the position behind them."""
    order = users.c.changed, users.c.name
    query = select(*order).where(_changed_after(shard, start), users.c.changed <= head)
    rows = connection.execute(query.order_by(*order).limit(limit))
    return [Position(changed - 1, name) for changed, name in rows]


def _changed_after(shard: int, start: Position) -> ColumnElement[bool]:
    return (users.c.shard == shard) & (tuple_(users.c.changed, users.c.name) > (start.done + 1, start.user))


class Backlog(NamedTuple):
    queued_posts: int
    queued_inboxes: int
    lag_seconds: float


def backlog(connection: Connection, posts_done: int, follows_done: Mapping[int, Position]) -> Backlog:
    """`posts_done` is the slowest shard's."""
    count, last_change = select(func.count()), connection.scalar(select(func.max(users.c.changed))) or 0
    queued = posts.c.pushed & (posts.c.seq > posts_done)
    changed = (_changed_after(*each) for each in follows_done.items() if each[1].done < last_change)
    dated = select(posts.c.body).where(queued, posts.c.body.is_not(None))
    oldest = connection.scalar(dated.order_by(posts.c.seq).limit(1))
    return Backlog(
        connection.execute(count.where(queued)).scalar_one(),
        sum(connection.execute(count.where(shard)).scalar_one() for shard in changed),
        round(max(time.time() - decode(oldest).at / 1000, 0), 3) if oldest else 0,
    )


_KINDS: dict[str, Select[Any, Any]] = {
    "pushed": select(posts.c.seq, posts.c.author).where(posts.c.pushed),
    "pulled": select(posts.c.seq, posts.c.author).where(~posts.c.pushed),
    "deleted": select(posts.c.deleted, posts.c.seq),
    "changed": select(users.c.changed, users.c.name),
}


def since(connection: Connection, after: int, limits: dict[str, int]) -> tuple[bytes, int, dict[str, Any]]:
    """The clock's origin and number, and the newest changes of each kind: a number and a subject each."""
    origin, head, _ = latest(connection)
    found = {}
    for kind, limit in limits.items() if head > after else ():
        seq = _KINDS[kind].selected_columns[0]
        query = _KINDS[kind].where(seq > after).order_by(seq.desc()).limit(limit)
        found[kind] = connection.execute(query).all()[::-1]
    return origin, head, found
