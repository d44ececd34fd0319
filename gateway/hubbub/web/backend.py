"""Routes for the platform's backend, for moderators and for operators."""

from typing import Any

import quart
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from hubbub_protocols.codecs import JSON, Undecodable
from hubbub_protocols.errors import Refusal
from hubbub_protocols.events import Chat, parse_events

from ..api.node import Route
from ..live.hub import Hub
from ..transports.http import body_codec, respond
from .access import caller

DEFAULT_LIMIT = 100


class BackendRoutes:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub

    def routes(self) -> list[Route]:
        room = "/v1/rooms/<room:room>"
        return [
            Route("GET", room, self.room_state, "room"),
            Route("POST", f"{room}/events", self.publish, "room"),
            Route("GET", f"{room}/history", self.history, "room"),
            Route("GET", f"{room}/held", self.held, "room"),
            Route("GET", "/healthz", self.alive, "public"),
            Route("GET", "/readyz", self.ready, "public"),
            Route("GET", "/metrics", self.metrics),
        ]

    async def room_state(self, room: str) -> dict[str, Any]:
        sizes = (await self._hub.seats.buckets(room)).sizes
        return {
            "viewers": sum(sizes.values()),
            "buckets": [{"id": bucket, "viewers": viewers} for bucket, viewers in sizes.items()],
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
        arguments = quart.request.args
        limit = arguments.get("limit", type=int) if arguments.get("limit") else DEFAULT_LIMIT
        if limit is None or limit < 1:
            raise Refusal("bad_request", "`limit` is a whole number, from 1 up")
        return min(limit, self._hub.config.rooms.log_size)

    async def alive(self) -> dict[str, Any]:
        return {"status": "ok", "node": self._hub.node_id}

    async def ready(self) -> tuple[dict[str, Any], int]:
        hub = self._hub
        status = "draining" if hub.sessions.draining else "degraded" if hub.store.problem else "ok"
        # Degraded is still ready: when the store is down for all, the balancer must not eject them all.
        return {"status": status, "node": hub.node_id}, 503 if hub.sessions.draining else 200

    async def metrics(self) -> tuple[bytes, dict[str, str]]:
        return generate_latest(self._hub.metrics.registry), {"Content-Type": CONTENT_TYPE_LATEST}
