"""Applies a room's modes to a line."""

import math
from collections.abc import Awaitable

import trio

from hubbub import Message, Node, Reject, StoreError

from .regulars import Regulars
from .state import RoomModes

MAX_LOCAL_TURNS = 100_000
# Returns the milliseconds to wait, or 0 and takes the turn. The key holds the interval that it was set with.
_TAKE_TURN = """
local interval, set_with = tonumber(ARGV[1]), redis.call('GET', KEYS[1])
local wait = set_with and math.min(interval, set_with) - (set_with - redis.call('PTTL', KEYS[1])) or 0
if wait > 0 then
  return wait
end
redis.call('SET', KEYS[1], interval, 'PX', interval)
return 0"""


class ModeFilter:
    def __init__(self, node: Node, modes: RoomModes, regulars: Regulars) -> None:
        self._node = node
        self._modes = modes
        self._regulars = regulars
        self._last_turns: dict[str, float] = {}

    def check(self, message: Message) -> Awaitable[Reject | None] | None:
        return self._apply(message) if self._modes.may_have_any(message.room) else None

    async def _apply(self, message: Message) -> Reject | None:
        modes = await self._modes.of(message.room)
        if modes.closed:
            return Reject("room_closed")
        if message.privileged:
            return None
        if modes.privileged_only:
            return Reject("privileged_only")
        if modes.signed_in_only and message.guest:
            return Reject("signed_in_only")
        if modes.no_newcomers and not await self._regulars.include(message, modes.newcomer_seconds):
            return Reject("no_newcomers")
        if modes.slow and (wait := await self._take_turn(message, modes.slow)):
            return Reject("slow_mode", retry_after=wait)
        return None

    async def _take_turn(self, message: Message, interval: float) -> float:
        key = f"hb1:{{slow:{message.room}}}:{message.user}"
        try:
            return int(await self._node.store.script(_TAKE_TURN, [key], [math.ceil(interval * 1000)])) / 1000
        except StoreError:
            # This shard is away, or this is a replay: count on this node alone.
            now = trio.current_time()
            if (wait := self._last_turns.get(key, -math.inf) + interval - now) > 0:
                return math.ceil(wait * 1000) / 1000
            if len(self._last_turns) >= MAX_LOCAL_TURNS:
                self._last_turns.clear()
            self._last_turns[key] = now
            return 0
