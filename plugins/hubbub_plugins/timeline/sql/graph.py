"""Who follows whom."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Connection, delete, select, tuple_

from hubbub import Refusal, upsert

from ..store.shards import shard_of
from .clock import tick
from .tables import follows, posts, users

MAX_PARAMETERS = 5000
Pair = tuple[str, str]
"""A follower, and whom they follow."""
Item = TypeVar("Item")


class Change(NamedTuple):
    seq: int
    pairs: int


class Counts(NamedTuple):
    followers: int = 0
    following: int = 0


def in_batches(items: Sequence[Item], size: int = MAX_PARAMETERS) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def follow(connection: Connection, pairs: Sequence[Pair], backfill: int, limit: int | None = None) -> Change:
    """A follow that exists stays as it is. With `limit`, refuses to let the first follower pass it."""
    seq = tick(connection).seq
    since = _before_recent_posts(connection, {followed for _, followed in pairs}, backfill)
    rows = [
        {"follower": one, "followed": other, "shard": shard_of(one), "seq": seq, "since": since.get(other, 0)}
        for one, other in pairs
    ]
    add = upsert(connection, follows).on_conflict_do_nothing()
    added = connection.execute(add.returning(follows.c.follower, follows.c.followed), rows).all()
    _recount(connection, added, seq, +1)
    if added and limit is not None and counts(connection, pairs[0][0]).following > limit:
        raise Refusal("too_many_follows", f"a user may follow {limit:,} others", status=409)
    return Change(seq, len(added))


def unfollow(connection: Connection, pairs: Sequence[Pair]) -> Change:
    seq = tick(connection).seq
    removed = [
        (one, other)
        for one, other in pairs
        if connection.execute(delete(follows).filter_by(follower=one, followed=other)).rowcount
    ]
    _recount(connection, removed, seq, -1)
    return Change(seq, len(removed))


def _before_recent_posts(connection: Connection, authors: Collection[str], recent: int) -> dict[str, int]:
    """For each author who has more than `recent` posts, the newest of the others."""
    theirs = posts.alias()
    older = select(theirs.c.seq).where(theirs.c.author == users.c.name, theirs.c.deleted.is_(None))
    newest = older.order_by(theirs.c.seq.desc()).offset(recent).limit(1).scalar_subquery()
    # One who has posted has a row among the users.
    return {
        author: seq
        for batch in in_batches(list(authors))
        for author, seq in connection.execute(select(users.c.name, newest).where(users.c.name.in_(batch)))
        if seq
    }


def _recount(connection: Connection, pairs: Sequence[Sequence[str]], seq: int, sign: int) -> None:
    add = upsert(connection, users)
    for side, column in enumerate(("following", "followers")):
        changes: dict[str, Any] = {column: users.c[column] + add.excluded[column]}
        own = {"changed": seq} if column == "following" else {}
        if rows := [
            _new_user(name) | own | {column: sign * count}
            for name, count in Counter(pair[side] for pair in pairs).items()
        ]:
            connection.execute(add.on_conflict_do_update(index_elements=["name"], set_=changes | own), rows)


def _new_user(name: str) -> dict[str, Any]:
    return {"name": name, "shard": shard_of(name), "followers": 0, "following": 0, "changed": 0}


def enrol(connection: Connection, user: str) -> Counts:
    connection.execute(upsert(connection, users).on_conflict_do_nothing(), _new_user(user))
    return counts(connection, user)


def counts(connection: Connection, user: str) -> Counts:
    row = connection.execute(select(users.c.followers, users.c.following).filter_by(name=user)).first()
    return Counts(*row or ())


def neighbours(
    connection: Connection, user: str, side: str, after: str | None, limit: int
) -> tuple[list[dict[str, Any]], int]:
    """A page of the user's `followers` or `following`, in their index's order, and how many there are."""
    back = follows.alias()
    reverse = (back.c.follower == follows.c.followed) & (back.c.followed == follows.c.follower)
    # For EXISTS, PostgreSQL may hash the whole table.
    mutual = select(back.c.seq).where(reverse).scalar_subquery().is_not(None)
    if side == "following":
        other = follows.c.followed
        page = select(other, mutual).where(follows.c.follower == user, other > (after or "")).order_by(other)
    else:
        other = follows.c.follower
        onwards = tuple_(follows.c.shard, other) > ((shard_of(after), after) if after else (0, ""))
        page = select(other, mutual).where(follows.c.followed == user, onwards)
        page = page.order_by(follows.c.shard, other)
    found = [{"user": name, "mutual": both} for name, both in connection.execute(page.limit(limit))]
    return found, getattr(counts(connection, user), side)


def followers_among(connection: Connection, author: str, candidates: Collection[str]) -> list[str]:
    """It looks at the followers or at the candidates, whichever are fewer."""
    query = select(follows.c.follower).where(follows.c.followed == author)
    if counts(connection, author).followers <= len(candidates):
        return [user for user in connection.scalars(query) if user in candidates]
    # With a column that the followers' index lacks, a planner looks each one up instead of scanning that.
    probe = query.where(follows.c.seq > 0)
    return [
        user
        for batch in in_batches(list(candidates))
        for user in connection.scalars(probe.where(follows.c.follower.in_(batch)))
    ]
