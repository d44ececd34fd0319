"""A mark says that one action has yet to act on one change. It is written with the change itself."""

import time
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from ..extensions import Action, Change
from .tables import MARKS, ROWS

PARTITIONS = 16
BATCH = 20
MAX_RETRY_SECONDS = 3600
FAILURES_SHOWN = 20


class Mark(NamedTuple):
    id: int
    row: int
    attempts: int
    change: Change


class Marks:
    def __init__(self, actions: Iterable[Action]) -> None:
        self._actions = list(actions)

    def add(self, connection: sa.Connection, row: int, change: Change, only: str | None = None) -> None:
        shared = {"part": row % PARTITIONS, "row_id": row, "change": encode(change), "attempts": 0, "due": 0}
        names = [action.name for action in self._actions if change.topic in action.topics]
        if marks := [shared | {"action": name} for name in names if only in (None, name)]:
            connection.execute(sa.insert(MARKS), marks)


def encode(value: object) -> str:
    return msgspec.json.encode(value).decode()


def now() -> int:
    return int(time.time() * 1000)


def _is_due() -> sa.ColumnElement[bool]:
    """While a mark waits to be tried again, so do the later ones of its row."""
    other = MARKS.alias()
    return ~sa.exists().where(
        other.c.row_id == MARKS.c.row_id, other.c.action == MARKS.c.action, other.c.due > now()
    )


def due_partitions(connection: sa.Connection) -> list[tuple[str, int]]:
    query = sa.select(MARKS.c.action, MARKS.c.part).where(MARKS.c.due <= now()).distinct()
    return [(action, part) for action, part in connection.execute(query)]


def next_due(connection: sa.Connection, action: str, partition: int) -> list[Mark]:
    query = sa.select(MARKS).where(MARKS.c.action == action, MARKS.c.part == partition, _is_due())
    return [
        Mark(mark.id, mark.row_id, mark.attempts, msgspec.json.decode(mark.change, type=Change))
        for mark in connection.execute(query.order_by(MARKS.c.id).limit(BATCH))
    ]


def clear(connection: sa.Connection, done: Sequence[int]) -> None:
    connection.execute(sa.delete(MARKS).where(MARKS.c.id.in_(done)))


def postpone(connection: sa.Connection, mark: Mark, error: str) -> None:
    due = now() + 1000 * min(2 ** min(mark.attempts, 20), MAX_RETRY_SECONDS)
    failed = {"attempts": mark.attempts + 1, "due": due, "error": error}
    connection.execute(sa.update(MARKS).where(MARKS.c.id == mark.id).values(failed))


def retry_now(connection: sa.Connection, action: str) -> int:
    waiting = sa.update(MARKS).where(MARKS.c.action == action, MARKS.c.attempts > 0)
    return connection.execute(waiting.values(due=0)).rowcount


def discard(connection: sa.Connection, action: str) -> int:
    return connection.execute(sa.delete(MARKS).where(MARKS.c.action == action)).rowcount


def backlog(connection: sa.Connection, actions: Collection[str]) -> list[dict[str, Any]]:
    """It also counts the marks of actions that are no longer configured."""
    counts = sa.select(MARKS.c.action, sa.func.count(), sa.func.count(MARKS.c.error)).group_by(MARKS.c.action)
    found = dict.fromkeys(actions, (0, 0)) | {
        name: (waiting, failing) for name, waiting, failing in connection.execute(counts)
    }
    failures = (
        sa.select(ROWS.c.site, ROWS.c.url, MARKS.c.attempts, MARKS.c.error)
        .join_from(MARKS, ROWS, ROWS.c.id == MARKS.c.row_id)
        .where(MARKS.c.attempts > 0)
        .order_by(MARKS.c.id)
        .limit(FAILURES_SHOWN)
    )
    return [
        {
            "name": name,
            "waiting": waiting,
            "failing": failing,
            "failures": [row._asdict() for row in connection.execute(failures.where(MARKS.c.action == name))]
            if failing
            else [],
        }
        for name, (waiting, failing) in found.items()
    ]
