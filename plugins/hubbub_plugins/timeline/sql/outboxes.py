"""Each author's posts, and those that wait for a moderator."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, delete, func, insert, select, update

from hubbub import Refusal

from ..settings import Settings
from . import graph
from .clock import tick
from .tables import held, posts

MAX_HELD = 10_000
MAX_HELD_EACH = 20


class Post(msgspec.Struct, omit_defaults=True, kw_only=True):
    """The node gives it its `id` and `at`."""

    id: str = ""
    user: str
    name: str
    text: str
    at: int = 0
    data: dict[str, Any] | None = None


class Receipt(NamedTuple):
    seq: int
    post: Post | None
    """None if it has since been deleted."""
    held_for: str | None = None


def decode(body: bytes) -> Post:
    return msgspec.json.decode(body, type=Post)


def find(connection: Connection, author: str, ref: bytes | None) -> Receipt | None:
    """What became of the author's earlier post with this `ref`."""
    if ref is None:
        return None
    if waiting := connection.execute(select(held).filter_by(author=author, ref=ref)).first():
        return Receipt(waiting.seq, decode(waiting.body), waiting.reason.decode())
    row = connection.execute(select(posts.c.seq, posts.c.body).filter_by(author=author, ref=ref)).first()
    return Receipt(row.seq, row.body and decode(row.body)) if row else None


def add(connection: Connection, draft: Post, ref: bytes | None, settings: Settings) -> Receipt:
    _, seq, at = tick(connection)
    if first := find(connection, draft.user, ref):
        return first
    post = msgspec.structs.replace(draft, id=str(seq), at=at)
    # Each post keeps the way that it went, so it does not matter when its author crosses the threshold.
    pushed = settings.pushes(graph.enrol(connection, post.user).followers)
    row = {"seq": seq, "author": post.user, "pushed": pushed, "ref": ref, "body": msgspec.json.encode(post)}
    connection.execute(insert(posts), row)
    return Receipt(seq, post)


def remove(connection: Connection, author: str, post: int) -> int:
    """Returns the deletion's number. The row stays without its text, so that its `ref` cannot post again."""
    seq = tick(connection).seq
    theirs = update(posts).filter_by(seq=post, author=author)
    if not connection.execute(theirs.values(body=None, deleted=func.coalesce(posts.c.deleted, seq))).rowcount:
        raise Refusal("not_found", "this user has no such post")
    return seq


def purge(connection: Connection, author: str) -> tuple[int, int]:
    """Deletes all of the author's posts, held ones too. Returns the deletion's number, and how many."""
    seq = tick(connection).seq
    published = update(posts).filter_by(author=author, deleted=None).values(body=None, deleted=seq)
    unpublished = delete(held).filter_by(author=author)
    return seq, connection.execute(published).rowcount + connection.execute(unpublished).rowcount


def bodies(connection: Connection, wanted: Sequence[int]) -> dict[int, bytes]:
    rows = connection.execute(select(posts.c.seq, posts.c.body).where(posts.c.seq.in_(wanted)))
    return {seq: body for seq, body in rows if body}


def page(
    connection: Connection, author: str, after: int, before: int | None, limit: int
) -> tuple[dict[int, bytes], bool]:
    """The first posts after `after`, or the last before `before`, oldest first; and if there are more."""
    query = select(posts.c.seq, posts.c.body).filter_by(author=author, deleted=None).limit(limit + 1)
    if before is None:
        rows = connection.execute(query.where(posts.c.seq > after).order_by(posts.c.seq)).all()
    else:
        rows = connection.execute(query.where(posts.c.seq < before).order_by(posts.c.seq.desc())).all()
    return dict(sorted((seq, body) for seq, body in rows[:limit])), len(rows) > limit


def between(connection: Connection, after: int, through: int, limit: int) -> list[Post]:
    """Of all authors."""
    query = select(posts.c.body).where(posts.c.seq > after, posts.c.seq <= through, posts.c.body.is_not(None))
    return list(map(decode, connection.scalars(query.order_by(posts.c.seq).limit(limit))))


def hold(connection: Connection, draft: Post, ref: bytes | None, reason: str) -> Receipt:
    _, seq, at = tick(connection)
    if first := find(connection, draft.user, ref):
        return first
    count = select(func.count(), func.count().filter(held.c.author == draft.user))
    waiting, theirs = connection.execute(count).one()
    if waiting >= MAX_HELD or theirs >= MAX_HELD_EACH:
        raise Refusal("too_many_held", "too many posts are waiting for a moderator", status=429)
    post = msgspec.structs.replace(draft, id=str(seq), at=at)
    row = {"seq": seq, "author": post.user, "ref": ref, "reason": reason.encode()}
    connection.execute(insert(held), row | {"body": msgspec.json.encode(post)})
    return Receipt(seq, post, reason)


def waiting(connection: Connection, after: int, limit: int) -> list[Receipt]:
    rows = connection.execute(select(held).where(held.c.seq > after).order_by(held.c.seq).limit(limit))
    return [Receipt(row.seq, decode(row.body), row.reason.decode()) for row in rows]


def decide(connection: Connection, seq: int, approve: bool, settings: Settings) -> Receipt:
    """An approved post is a new one, with a new id: cursors may have passed its old place."""
    tick(connection)
    row = connection.execute(delete(held).filter_by(seq=seq).returning(held.c.body, held.c.ref)).first()
    if row is None:
        raise Refusal("not_waiting", "no such post is waiting", status=409)
    draft = decode(row.body)
    return add(connection, draft, row.ref, settings) if approve else Receipt(seq, draft)
