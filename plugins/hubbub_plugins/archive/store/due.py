"""The rooms that have lines to archive."""

from contextlib import suppress
from typing import NoReturn

import trio
from prometheus_client import Gauge

from hubbub import BackgroundNode, StoreError
from hubbub.kit import DueRooms

LAG_SECONDS = 5


def is_archived(room: str) -> bool:
    """What is said in a user's private room is no part of any show."""
    return not room.startswith("@")


def due_rooms(node: BackgroundNode) -> DueRooms:
    return DueRooms(node, "archive:all")


async def report_lag(due: DueRooms, lag: Gauge) -> NoReturn:
    """Runs where viewers are served, so that it goes on when the archive's own process hangs or dies."""
    while True:
        with suppress(StoreError):
            lag.set((await due.backlog())[1])
        await trio.sleep(LAG_SECONDS)
