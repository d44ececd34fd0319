"""Async work for a sync caller, who may itself be inside a Trio loop."""

from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

import trio

Result = TypeVar("Result")


def run_apart(work: Callable[[], Awaitable[Result]], clock: trio.abc.Clock | None = None) -> Result:
    """Blocks until it is done. The thread is a daemon, so that Ctrl-C need not wait for it."""
    outcome = Future[Result]()

    def run() -> None:
        try:
            outcome.set_result(trio.run(work, clock=clock))
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    return outcome.result()
