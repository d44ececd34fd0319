"""Finds the rooms whose logs still have a user's lines from long ago.

The note of where a user has spoken lasts for `rooms.retention`, but a log lasts for as long as it is used.
"""

from collections.abc import Container

import msgspec
import trio

from ..api.node import StoreError
from .client import StoreClient
from .keys import room_key
from .log import PUSHED
from .log_reader import LogReader

ROOMS_AT_ONCE = 16
NOTED_SHARE = 0.4
"""A line younger than this share of the retention is surely noted."""
# ARGV: where to start, how many to read, the least age in seconds, the user, and the user's id as JSON.
# Returns 1 for a find, where to go on from, or nil.
_SEARCH = """
local newest = (redis.call('TIME')[1] + 1 - ARGV[3]) * 1000000
local batch = redis.call('XRANGE', KEYS[1], ARGV[1], '+', 'COUNT', ARGV[2])
for _, entry in ipairs(batch) do
  if tonumber(string.match(entry[1], '%d+$')) > newest then
    return false
  elseif string.find(entry[2][2], ARGV[5], 1, true) then
    local event = cjson.decode(entry[2][2]).e
    if event and event.kind == 'chat' and event.user == ARGV[4] then
      return 1
    end
  end
end
return #batch == tonumber(ARGV[2]) and '(' .. batch[#batch][1]"""


class OldLines:
    def __init__(self, store: StoreClient, reader: LogReader) -> None:
        self._store = store
        self._reader = reader

    async def rooms_of(self, user: str, known: Container[str], *, any_age: bool) -> list[str]:
        """Searches every log but the `known` ones, and of each only the part that is old enough."""
        age = 0 if any_age else NOTED_SHARE * self._reader.retention
        rooms = iter({room async for room in self._reader.rooms() if room not in known})
        found: list[str] = []
        failures: list[StoreError] = []

        async def search() -> None:
            try:
                for room in rooms:
                    for part in ("log", PUSHED):
                        if await self._has_line(room_key(room, part), user, age):
                            found.append(room)
                            break
            except StoreError as error:
                failures.append(error)

        async with trio.open_nursery() as nursery:
            for _ in range(ROOMS_AT_ONCE):
                nursery.start_soon(search)
        if failures:
            raise failures[0]
        return sorted(found)

    async def _has_line(self, key: str, user: str, age: float) -> bool:
        # Most logs have nothing old, which their first entry shows.
        reply, count = b"-", 1
        while isinstance(reply, bytes):
            arguments = reply, count, age, user, msgspec.json.encode(user)
            reply, count = await self._store.script(_SEARCH, [key], arguments), 250
        return bool(reply)
