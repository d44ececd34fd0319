"""Viewers' reading, which any guest may ask for, gets only a share of the core that serves the sockets."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import trio

from hubbub import Database, Refusal, charge_work

if TYPE_CHECKING:
    from sqlalchemy import Connection

SHARE = 0.25
AT_ONCE = 2
MAX_WAITING = 1000
PATIENCE = 10
Answer = TypeVar("Answer")


class PacedReads:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._turns = trio.CapacityLimiter(AT_ONCE)
        self._rested_at = 0.0

    async def read(self, work: Callable[..., Answer], *arguments: object) -> Answer:
        def timed(connection: "Connection") -> tuple[Answer, float]:
            started = time.thread_time()
            return work(connection, *arguments), time.thread_time() - started

        if self._turns.statistics().tasks_waiting < MAX_WAITING:
            with trio.move_on_after(PATIENCE):
                async with self._turns:
                    await trio.sleep_until(self._rested_at)
                    answer, spent = await self._database.read(timed)
                    charge_work(spent)
                    self._rested_at = max(self._rested_at, trio.current_time()) + spent * (1 / SHARE - 1)
                    return answer
        raise Refusal("overloaded", "too many viewers are reading the archive", retry_after=PATIENCE / 2)
