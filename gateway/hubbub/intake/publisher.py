"""Gives events their id and time, and appends those that the backend or a plugin publishes."""

import os
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress

import msgspec

from hubbub_protocols.errors import Refusal
from hubbub_protocols.events import (
    Chat,
    Clear,
    Decision,
    Delete,
    Event,
    Notice,
    check_data,
    check_profile,
    check_text,
)
from hubbub_protocols.names import MAX_NAME, check_room_name

from ..api.node import StoreError
from ..live import Live, Loaded
from ..store.log import Logs, Record, Write
from ..store.once import Claim
from ..store.traces import Traces, shard_of

MAX_EVENTS = 10_000
MAX_KEY = 255
Screen = Callable[[str, list[Event]], Awaitable[set[str] | None]]


def finish_event(event: Event | Decision | Clear, seed: bytes = b"") -> msgspec.Raw:
    """Gives the event its id and time, and encodes it."""
    event.id = _id_of(event, seed or os.urandom(8))
    event.at = time.time_ns() // 1_000_000
    return msgspec.Raw(msgspec.json.encode(event))


def _id_of(event: Event | Decision | Clear, seed: bytes) -> str:
    return shard_of(event.user if isinstance(event, Chat) else "") + seed.hex()


class Publisher:
    def __init__(self, logs: Logs, traces: Traces, live: Live) -> None:
        self.on_deleted: Callable[[str], Awaitable[None]] | None = None
        """This removes what a room's state showed of the deleted lines."""
        self._logs = logs
        self._traces = traces
        self._settings_for = live.settings_for
        live.follow(self._configure)

    def _configure(self, now: Loaded) -> None:
        self._limits, self._shown_roles = now.config.limits, now.config.auth.shown_roles

    async def publish(
        self,
        room: str,
        events: list[Event],
        *,
        sender: str = "",
        key: str | None = None,
        screen: Screen | None = None,
        audit: AbstractAsyncContextManager[object] | None = None,
    ) -> list[str]:
        """Appends all of the events or none, for every bucket, and returns their ids.

        A repeat under the `sender`'s idempotency `key` is not shown to `screen`, which may change or refuse
        the events, and leaves no entry by `audit`, which is entered round the write.
        """
        self._check(room, events, key)
        claim = None if key is None else Claim(self._logs, room, sender, key, (events, bool(screen)))
        if not events:
            if claim:
                await claim.is_met()  # which refuses a key that has been used
            return []
        async with claim.turn() if claim and screen else nullcontext():
            return await self._append(room, events, claim, screen, audit)

    async def _append(
        self,
        room: str,
        events: list[Event],
        claim: Claim | None,
        screen: Screen | None,
        audit: AbstractAsyncContextManager[object] | None,
    ) -> list[str]:
        for line in (lines := [event for event in events if isinstance(event, Chat)]):
            line.name = line.name[:MAX_NAME] or line.user
        shadowed = await _screen_unless_met(screen, room, events, claim) if screen else set()
        if shadowed is None:
            assert claim
            return [_id_of(event, claim.seed(index)) for index, event in enumerate(events)]
        for line in lines:
            line.roles, line.profile = tuple(sorted(self._shown_roles & {*line.roles})), line.profile or None
        records = [
            Record(finish_event(each, claim.seed(n) if claim else b"")) for n, each in enumerate(events)
        ]
        for event, record in zip(events, records, strict=True):
            if isinstance(event, Chat) and event.user in shadowed:
                record.buckets, record.users = (), (event.user,)
        async with audit or nullcontext():
            await (claim.append(records) if claim else self._logs.write(room, list(map(Write, records))))
        if self.on_deleted and any(isinstance(event, Delete) for event in events):
            with suppress(StoreError, Refusal):  # the deletions stand, and the room's nodes see them too
                await self.on_deleted(room)
        if lines:
            for user in {line.user for line in lines}:
                self._traces.note_room(user, room)
            await self._traces.flush()  # a purge may be the backend's next call
        return [event.id for event in events]

    def _check(self, room: str, events: list[Event], key: str | None) -> None:
        check_room_name(room)
        if key is not None and not (0 < len(key) <= MAX_KEY and key.isprintable()):
            raise Refusal("bad_request", f"an idempotency key is 1-{MAX_KEY} printable characters")
        if len(events) > MAX_EVENTS:
            raise Refusal("too_large", f"at most {MAX_EVENTS} events can be published at once")
        length = self._settings_for(room).text_length
        for event in events:
            check_data(event.data, self._limits.data_bytes)
            if isinstance(event, Notice):  # a room of short lines must still be told of its modes
                check_text(event.text, max(length, self._limits.text_length))
            elif isinstance(event, Chat):
                check_text(event.text, length)
                check_profile(event.profile, "bad_event")


async def _screen_unless_met(
    screen: Screen, room: str, events: list[Event], claim: Claim | None
) -> set[str] | None:
    """Gives the shadowed users, or None if the events are published already, which no later ban can undo."""
    if claim and await claim.is_met():
        return None
    try:
        return await screen(room, events) or set()
    except Refusal:
        if claim and await claim.is_met():  # the first attempt was still under way
            return None
        raise
