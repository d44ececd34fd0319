"""A pin and a poll for the demo to show, put there by the routes that any backend would use."""

from functools import partial
from typing import Any

import click
import trio

from ..kit.backend import Backend
from ..logger import logger

PIN = {"text": "Welcome! Send a heart."}
POLL = {
    "question": "Which transport will you try?",
    "options": ["WebSocket", "Streaming", "Polling"],
    "seconds": 86_400,
}


async def stage_sample_show(node: Backend) -> None:
    async def call(method: str, path: str, **options: Any) -> None:
        request = partial(node.request, method, path, **options)
        await trio.to_thread.run_sync(request, abandon_on_cancel=True)

    while True:
        try:
            await call("GET", "/readyz")
            break
        except click.ClickException:
            await trio.sleep(0.1)
    try:
        await call("PUT", "/v1/rooms/lobby/state/pin", json=PIN)
        await call("POST", "/v1/rooms/lobby/polls", json=POLL)
    except click.ClickException as error:
        logger.warning("the sample show could not be staged", problem=error.message)
