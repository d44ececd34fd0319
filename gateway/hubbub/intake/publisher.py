"""Gives events their id and time, and appends those that the backend or a plugin publishes."""

import os
import time

import msgspec

from hubbub_protocols.errors import Refusal
from hubbub_protocols.events import Chat, Decision, Delete, Event, check_data, check_profile, check_text
from hubbub_protocols.names import MAX_NAME, check_room_name

from ..config import Config
from ..store.log import Logs, Record, Write
from ..store.traces import Traces, shard_of

MAX_EVENTS = 10_000


def finish_event(event: Event | Decision) -> msgspec.Raw:
    """Gives the event its id and time, and encodes it."""
    event.id = shard_of(event.user if isinstance(event, Chat) else "") + os.urandom(8).hex()
    event.at = time.time_ns() // 1_000_000
    return msgspec.Raw(msgspec.json.encode(event))


class Publisher:
    def __init__(self, logs: Logs, traces: Traces, config: Config) -> None:
        self._logs = logs
        self._traces = traces
        self._limits = config.limits
        self._shown_roles = config.auth.shown_roles

    async def publish(self, room: str, events: list[Event]) -> list[str]:
        """Appends all of the events or none, unfiltered and for every bucket, and returns their ids."""
        check_room_name(room)
        if len(events) > MAX_EVENTS:
            raise Refusal("too_large", f"at most {MAX_EVENTS} events can be published at once")
        for event in events:
            check_data(event.data, self._limits.data_bytes)
            if not isinstance(event, Delete):
                check_text(event.text, self._limits.text_length)
            if isinstance(event, Chat):
                event.name = event.name[:MAX_NAME] or event.user
                event.roles = tuple(sorted(self._shown_roles.intersection(event.roles)))
                event.profile = event.profile or None
                check_profile(event.profile, "bad_event")
        await self._logs.write(room, [Write(Record(finish_event(event))) for event in events])
        if speakers := {event.user for event in events if isinstance(event, Chat)}:
            for user in speakers:
                self._traces.note_room(user, room)
            await self._traces.flush()  # a purge may be the backend's next call
        return [event.id for event in events]
