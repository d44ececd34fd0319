"""Joins a backup's tables to what the site has done since."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, delete, insert, select, text

from .clock import Tick, latest
from .tables import clock

_NOTE = """CREATE TEMPORARY TABLE deleted_posts AS
    SELECT seq, author, deleted FROM timeline_posts WHERE deleted IS NOT NULL"""
_DELETE_AGAIN = """UPDATE timeline_posts SET body = NULL, deleted = gone.deleted FROM deleted_posts AS gone
    WHERE gone.seq = timeline_posts.seq AND gone.author = timeline_posts.author AND gone.deleted > :since"""


@contextmanager
def settle_restored(connection: Connection) -> Iterator[None]:
    """Deletes again the posts that have been deleted since, and leaves one of the two clocks.

    Where a history is replaced, the origin is new. That voids every inbox and cursor, and the numbers go on
    from the highest, so none is used twice.
    """
    own = latest(connection)
    connection.execute(text(_NOTE))
    yield
    ticks = sorted(map(Tick._make, connection.execute(select(clock))), key=lambda each: each.seq)
    # With another origin, the same number may be another post's, unless it was deleted after the backup.
    since = next((each.seq for each in ticks if each.origin != own.origin), 0)
    connection.execute(text(_DELETE_AGAIN), {"since": since})
    connection.execute(text("DROP TABLE deleted_posts"))
    is_move = len(ticks) > 1 and ticks[0].seq == 0
    kept = ticks[-1] if is_move else ticks[-1]._replace(origin=os.urandom(4))
    connection.execute(delete(clock))
    connection.execute(insert(clock).values(kept._asdict()))
