"""All that the tables hold about one user, a page at a time."""

from typing import Any

from sqlalchemy import Connection, delete, select, update

from . import graph
from .outboxes import decode
from .tables import devices, follows, held, posts

PAIRS_AT_ONCE = 500


def waiting_posts(connection: Connection, user: str) -> list[dict[str, Any]]:
    rows = connection.execute(select(held).filter_by(author=user).order_by(held.c.seq))
    return [{"post": decode(row.body), "reason": row.reason.decode()} for row in rows]


def unfollow_some(connection: Connection, user: str) -> graph.Change:
    """Ends a batch of the follows from and to the user."""
    both = select(follows.c.follower, follows.c.followed).limit(PAIRS_AT_ONCE)
    pairs = connection.execute(both.filter_by(follower=user)).all()
    pairs = pairs or connection.execute(both.filter_by(followed=user)).all()
    return graph.unfollow(connection, [(one, other) for one, other in pairs]) if pairs else graph.Change(0, 0)


def forget_names(connection: Connection, user: str) -> int:
    """Drops the names that the user gave to deleted posts and to devices, and counts the devices."""
    named = update(posts).where(posts.c.author == user, posts.c.body.is_(None), posts.c.ref.is_not(None))
    connection.execute(named.values(ref=None))
    return connection.execute(delete(devices).filter_by(owner=user)).rowcount
