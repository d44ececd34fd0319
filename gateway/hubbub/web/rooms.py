"""A room's routes, for the platform's backend and for moderators."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
import quart

from hubbub_protocols.codecs import JSON, Undecodable
from hubbub_protocols.errors import Refusal
from hubbub_protocols.events import Chat, Custom, Delete, Event, Notice, parse_events
from hubbub_protocols.names import is_user_id

from ..api.documenting import (
    PAGED,
    EventId,
    Limit,
    Next,
    documented,
)
from ..api.filters import Message
from ..api.identity import Caller, Identity
from ..api.node import Route
from ..cluster.switches import Switches
from ..host.screening import screen_chat
from ..intake.after.follower import Follower
from ..intake.ingress import Ingress
from ..intake.publisher import Publisher, Screen
from ..kit.bodies import read_limit
from ..rooms.overview import Overview
from ..rooms.past import Past
from ..store.audit import AuditLog
from ..store.log import Logs
from ..store.seats import Seats
from ..transports.http import body_codec, read_stamp, respond
from . import shapes
from .access import caller

MAX_EVENTS_BY_TOKEN = 100
MAX_EARLIER = 200


@dataclass(eq=False)
class RoomRoutes:
    _overview: Overview
    _past: Past
    _seats: Seats
    _logs: Logs
    _log_size: int
    _publisher: Publisher
    _ingress: Ingress
    _audit_log: AuditLog
    _chat_only: Collection[str]
    _after_filters: Collection[Follower]
    _switches: Switches

    def routes(self) -> list[Route]:
        room = "/v1/rooms/<room:room>"
        return [
            Route("GET", "/v1/rooms", self.listing, "staff", scope="read"),
            Route("GET", room, self.state, "room", scope="read"),
            Route("POST", f"{room}/events", self.publish, "room", scope="publish"),
            Route("GET", f"{room}/history", self.history, "room", scope="read"),
            Route("GET", f"{room}/earlier", self.earlier, "viewer", scope="read"),
            Route("GET", f"{room}/viewers", self.viewers, "room", scope="read"),
        ]

    @documented("listRooms", answer={"rooms": list[shapes.ListedRoom]})
    async def listing(self, caller: Caller) -> dict[str, Any]:
        """List the largest rooms, and those with held lines."""
        return {"rooms": await self._overview.listing(caller.may_moderate)}

    @documented("getRoom", answer=shapes.RoomNow)
    async def state(self, room: str) -> dict[str, Any]:
        """Count a room's viewers, over all nodes."""
        unjudged = {each.name: await each.unjudged(room) for each in self._after_filters}
        switches = self._switches.describe()
        extras = {"unjudged": unjudged, "switches": any(switches.values()) and switches}
        return await self._overview.state(room) | {name: extra for name, extra in extras.items() if extra}

    @documented("listViewers", query=PAGED, answer={"viewers": list[shapes.Viewer], "next": Next})
    async def viewers(self, room: str) -> dict[str, Any]:
        """List a room's viewers, by id."""
        limit = read_limit()
        page = await self._seats.viewers(room, quart.request.args.get("after"), limit)
        return {
            "viewers": [{"user": user, "bucket": bucket} for user, bucket in page.items()],
            "next": max(page) if len(page) == limit else None,
        }

    @documented(
        "publishEvents",
        body=shapes.NewEvent | list[shapes.NewEvent],
        example={"kind": "notice", "text": "We start in five minutes."},
        accepts=["application/json", "application/msgpack"],
        query={"screen": shapes.Screen},
        headers={"Idempotency-Key": shapes.IdempotencyKey},
        answer={"ids": list[EventId]},
        errors={
            409: "`conflict`: the `Idempotency-Key` was used with another body.",
            422: "`rejected`: a filter has stopped a screened line, for the `reason` given.",
        },
    )
    async def publish(self, room: str) -> dict[str, Any]:
        """Publish events to every bucket.

        All are published or none, at most 10,000. Only a key may publish `chat` and `custom`, and for a
        `delete` it needs the scope `moderate` too.
        """
        try:
            events = parse_events(body_codec().decode(await quart.request.get_data()))
        except Undecodable as error:
            raise Refusal("bad_event", str(error)) from None
        who = caller()
        screen: Screen | None = partial(screen_chat, self._ingress.judge) if _asks_to_screen() else None
        # The backend's own events may be thousands, and are no one's deed.
        deeds = [event for event in events if who.identity or isinstance(event, Delete)]
        if who.identity:
            if any(isinstance(event, Chat | Custom) for event in events):
                raise Refusal(
                    "forbidden", "only the API key may publish chat, which names any user, or custom events"
                )
            screen = partial(self._screen, who.identity, who.address)
        elif deeds:
            who.key.require_scope("moderate")
        ids = await self._publisher.publish(
            room,
            events,
            sender=who.actor,
            key=quart.request.headers.get("Idempotency-Key"),
            screen=screen,
            audit=self._audit_log.publishing(room, deeds),
        )
        return {"ids": ids}

    async def _screen(self, identity: Identity, address: str, room: str, events: list[Event]) -> None:
        """A token's notices meet the filters that its chat would, but for those that are for chat only."""
        if len(events) > MAX_EVENTS_BY_TOKEN:
            raise Refusal("too_large", f"a token can publish {MAX_EVENTS_BY_TOKEN} events at once")
        for notice in (event for event in events if isinstance(event, Notice)):
            message = Message(
                notice.text,
                room,
                identity.user,
                "",
                identity.roles_in(room),
                address,
                notice.data or {},
                msgspec.to_builtins(identity.profile),
            )
            message, stop, _ = await self._ingress.judge(message, self._chat_only)
            if stop:
                raise Refusal("forbidden", f"a filter has stopped the notice: {stop.reason}")
            notice.text, notice.data = message.text, dict(message.data) or None

    @documented(
        "getHistory",
        query={"limit": Limit, "after": shapes.AfterStamp},
        answer={"events": list[shapes.Event], "next": str},
    )
    async def history(self, room: str) -> quart.Response:
        """Get the last events of all buckets, oldest first.

        A page holds at most `rooms.log_size`. Pass `next` as `after` for only what is newer.
        """
        limit = read_limit(self._log_size)
        events, newest = await self._logs.history(room, limit, read_stamp())
        return respond(JSON.encode({"events": events, "next": str(newest)}))

    @documented(
        "getEarlierEvents",
        query={"before": shapes.Before, "limit": Limit},
        answer={"events": list[shapes.Chat | shapes.Notice | shapes.Custom], "more": bool},
        errors={404: "`not_found`: neither the log nor the archive has the event `before`."},
    )
    async def earlier(self, room: str, caller: Caller) -> quart.Response:
        """Scroll back through a room's chat.

        The events are oldest first, and a page holds at most 200. A viewer gets those of its own bucket.
        """
        before = quart.request.args.get("before") or None
        if before and not is_user_id(before):
            raise Refusal("bad_request", "`before` is an event's id")
        user = caller.identity.user if caller.identity else None
        events, more = await self._past.earlier(room, before, read_limit(MAX_EARLIER), user)
        return respond(JSON.batch({"more": more}, events))


def _asks_to_screen() -> bool:
    if (asked := quart.request.args.get("screen", "false").lower()) not in ("true", "false", "1", "0"):
        raise Refusal("bad_request", "`screen` is `true` or `false`")
    return asked in ("true", "1")
