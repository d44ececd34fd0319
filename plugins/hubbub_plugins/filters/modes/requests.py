"""Other plugins change a room's modes by leaving a `Request` on the stream `modes`, or by announcing it."""

from typing import Any, NoReturn

import msgspec
import trio

from hubbub import Node, Refusal, StoreError, check_room_name
from hubbub.kit import DurableStream, Lease, store_key

from .routes import ModeRoutes
from .state import Modes

TOPIC = "modes.change"
CLAIM_SECONDS = 60
BELL = "modes.look"
"""A writer announces anything here once it has added to the stream, so an idle node need hardly look."""
IDLE_SECONDS = 60
SETTLE_SECONDS = 1
PATIENCE = 5
_FAILED = "a request to change modes failed"


class Request(msgspec.Struct):
    room: str
    modes: dict[str, Any]

    def changes(self) -> dict[str, Any]:
        wanted = msgspec.convert(self.modes, Modes)
        return {mode: getattr(wanted, mode) for mode in self.modes}


class Announced(Request):
    id: str
    """Random. Every node hears the request, and the first to claim this carries it out."""


async def take_requests(node: Node, routes: ModeRoutes) -> NoReturn:
    stream = DurableStream(node.store, "modes")
    wait = SETTLE_SECONDS
    with node.listen(BELL) as rings:
        while True:
            with trio.move_on_after(wait):
                await anext(aiter(rings))
            try:
                async with stream.take("modes", Request, node.log, patience=PATIENCE, remove=True) as batch:
                    for _, request in batch.items:
                        try:
                            await routes.apply(check_room_name(request.room), request.changes())
                        except (ValueError, Refusal) as error:
                            node.log.warning(_FAILED, cause=str(error))
            except StoreError:
                wait = PATIENCE + SETTLE_SECONDS  # What was taken comes again by then.
            else:
                wait = 0 if batch.items else IDLE_SECONDS


async def follow_requests(node: Node, routes: ModeRoutes) -> None:
    with node.listen(TOPIC) as messages:
        async for message in messages:
            try:
                request = msgspec.json.decode(message, type=Announced)
                claim = store_key(f"modes:{check_room_name(request.room)}", f"request:{request.id}")
                if await Lease(node.store, claim, CLAIM_SECONDS).take():
                    await routes.apply(request.room, request.changes())
            except (ValueError, Refusal, StoreError) as error:
                node.log.warning(_FAILED, cause=str(error))
