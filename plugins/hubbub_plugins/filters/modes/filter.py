"""Applies a room's modes to a line."""

import math
from collections.abc import Awaitable

import trio

from hubbub import Message, Node, Reject, StoreError
from hubbub.kit import aliases, store_key

from .regulars import Regulars
from .state import RoomModes

MAX_LOCAL_TURNS = 100_000
GUESTS_PER_ADDRESS = 4
# Returns the milliseconds to wait, or 0 and takes the turns. A key holds the interval that it was set with.
_TAKE_TURNS = """
local wait = 0
for index, key in ipairs(KEYS) do
  local set_with = redis.call('GET', key)
  if set_with then
    wait = math.max(wait, math.min(ARGV[index], set_with) - (set_with - redis.call('PTTL', key)))
  end
end
for index, key in ipairs(wait == 0 and KEYS or {}) do
  redis.call('SET', key, ARGV[index], 'PX', ARGV[index])
end
return wait"""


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
        if modes.roles_only and message.roles.isdisjoint(modes.roles_only):
            return Reject("roles_only")
        if modes.signed_in_only and message.guest:
            return Reject("signed_in_only")
        if message.rehearsal:  # the rest depends on what the sender has said before
            return None
        if modes.no_newcomers and not await self._regulars.include(message, modes.newcomer_seconds):
            return Reject("no_newcomers")
        if not modes.slow:
            return None
        turns = {f"user:{message.user}": modes.slow}
        if message.guest:  # who could otherwise take a new id for each line
            alias = aliases(self._node.secret("addresses"))(message.subscriber)
            turns[f"address:{alias}"] = modes.slow / GUESTS_PER_ADDRESS
        turns = {store_key(f"slow:{message.room}", who): interval for who, interval in turns.items()}
        return Reject("slow_mode", retry_after=wait) if (wait := await self._take(turns)) else None

    async def _take(self, turns: dict[str, float]) -> float:
        """All of the turns, each of an interval; or else the seconds to wait."""
        milliseconds = [math.ceil(interval * 1000) for interval in turns.values()]
        try:
            return int(await self._node.store.script(_TAKE_TURNS, list(turns), milliseconds)) / 1000
        except StoreError:
            # This shard is away, or this is a replay: count on this node alone.
            now = trio.current_time()
            wait = max(
                self._last_turns.get(key, -math.inf) + interval - now for key, interval in turns.items()
            )
            if wait > 0:
                return math.ceil(wait * 1000) / 1000
            if len(self._last_turns) >= MAX_LOCAL_TURNS:
                self._last_turns.clear()
            self._last_turns |= dict.fromkeys(turns, now)
            return 0
