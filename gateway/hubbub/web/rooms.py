"""A room's routes, for the platform's backend and for moderators."""

from typing import Any

import quart

from hubbub_protocols.codecs import JSON, Undecodable
from hubbub_protocols.errors import Refusal
from hubbub_protocols.events import Chat, parse_events

from ..api.bodies import read_limit
from ..api.node import Route
from ..live.hub import Hub
from ..transports.http import body_codec, respond
from .access import caller


class RoomRoutes:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub

    def routes(self) -> list[Route]:
        room = "/v1/rooms/<room:room>"
        return [
            Route("GET", room, self.room_state, "room"),
            Route("POST", f"{room}/events", self.publish, "room"),
            Route("GET", f"{room}/history", self.history, "room"),
            Route("GET", f"{room}/held", self.held, "room"),
            Route("GET", f"{room}/viewers", self.viewers, "room"),
        ]

    async def room_state(self, room: str) -> dict[str, Any]:
        sizes = (await self._hub.seats.buckets(room)).sizes
        return {
            "viewers": sum(sizes.values()),
            "buckets": [{"id": bucket, "viewers": viewers} for bucket, viewers in sizes.items()],
        }

    async def viewers(self, room: str) -> dict[str, Any]:
        limit = read_limit()
        page = await self._hub.seats.viewers(room, quart.request.args.get("after"), limit)
        return {
            "viewers": [{"user": user, "bucket": bucket} for user, bucket in page.items()],
            "next": max(page) if len(page) == limit else None,
        }

    async def publish(self, room: str) -> dict[str, Any]:
        try:
            events = parse_events(body_codec().decode(await quart.request.get_data()))
        except Undecodable as error:
            raise Refusal("bad_event", str(error)) from None
        if caller() and any(isinstance(event, Chat) for event in events):
            raise Refusal(
                "forbidden", "only the API key may publish chat, which skips the filters and names any user"
            )
        return {"ids": await self._hub.publisher.publish(room, events)}

    async def history(self, room: str) -> quart.Response:
        return respond(JSON.encode({"events": await self._hub.logs.history(room, self._limit())}))

    async def held(self, room: str) -> quart.Response:
        return respond(JSON.encode({"held": await self._hub.logs.held(room, self._limit())}))

    def _limit(self) -> int:
        return read_limit(self._hub.config.rooms.log_size)
