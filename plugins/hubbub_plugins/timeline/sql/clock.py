"""Numbers every change: a post, a deletion, or a batch of follows.

A change holds the clock's row until it commits, so changes become visible in the order of their numbers,
and whoever reads the number N can see every change up to N. Cursors and the queue rest on this.
"""

import time
from typing import NamedTuple

from sqlalchemy import Connection, case, select, update

from .tables import clock


class Tick(NamedTuple):
    origin: bytes
    seq: int
    at: int
    """Unix milliseconds, which never go back, whatever the nodes' own clocks say."""


def tick(connection: Connection) -> Tick:
    """Call it first in a change, which then has the tables to itself."""
    now = time.time_ns() // 1_000_000
    later = case((clock.c.at > now, clock.c.at), else_=now)
    moved = update(clock).values(seq=clock.c.seq + 1, at=later)
    return Tick._make(connection.execute(moved.returning(clock)).one())


def latest(connection: Connection) -> Tick:
    return Tick._make(connection.execute(select(clock)).one())
