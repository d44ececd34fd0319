"""Other plugins change a room's modes by announcing a `Request` on the topic `modes.change`."""

from typing import Any

import msgspec

from hubbub import Node, Refusal, StoreError, check_room_name
from hubbub.kit import Lease, store_key

from .routes import ModeRoutes
from .state import Modes

TOPIC = "modes.change"
CLAIM_SECONDS = 60


class Request(msgspec.Struct):
    id: str
    """Random. Every node hears the request, and the first to claim this carries it out."""
    room: str
    modes: dict[str, Any]


async def follow_requests(node: Node, routes: ModeRoutes) -> None:
    with node.listen(TOPIC) as messages:
        async for message in messages:
            try:
                request = msgspec.json.decode(message, type=Request)
                wanted = msgspec.convert(request.modes, Modes)
                claim = store_key(f"modes:{check_room_name(request.room)}", f"request:{request.id}")
                if await Lease(node.store, claim, CLAIM_SECONDS).take():
                    await routes.apply(request.room, {mode: getattr(wanted, mode) for mode in request.modes})
            except (ValueError, Refusal, StoreError) as error:
                node.log.warning("a request to change modes failed", cause=str(error))
