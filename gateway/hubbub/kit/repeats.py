"""Keeps a job going through outages."""

from collections.abc import Awaitable, Callable
from typing import NoReturn

import trio
from structlog.stdlib import BoundLogger

from ..api.database import DatabaseError
from ..api.node import StoreError
from ..tasks import sole_error

OUTAGES = (StoreError, DatabaseError)
FIRST_DELAY = 0.1
LONGEST_DELAY = 2
RECOVERED_SECONDS = 60
"""A step that fails after running this long has met a new outage."""


async def repeat(
    log: BoundLogger,
    job: str,
    step: Callable[[], Awaitable[float]],
    outages: tuple[type[Exception], ...] = OUTAGES,
) -> NoReturn:
    """Runs `step` again after the seconds that it returns. An outage is logged once, and waited out."""
    delay = 0.0
    while True:
        began = trio.current_time()
        try:
            pause, delay = await step(), 0
        except* outages as errors:
            if not delay or trio.current_time() - began > RECOVERED_SECONDS:
                log.warning(f"{job} has to wait", problem=str(sole_error(errors)))
            pause = delay = min(2 * delay or FIRST_DELAY, LONGEST_DELAY)
        await trio.sleep(pause)
