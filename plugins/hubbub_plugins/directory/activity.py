"""What each process that serves viewers tells the gateway's source: its rooms, and their chat rates."""

from collections import Counter
from contextlib import suppress
from itertools import islice

import msgspec
import trio

from hubbub import Node, Outcome, StoreError

from .store.shared import Shared
from .store.signals import key

MAX_ROOMS = 10_000
MISSED_REPORTS = 3
_REPORTS = key("activity")
_REPORT = """
local time = redis.call('TIME')
redis.call('HSET', KEYS[1], ARGV[1], (time[1] + math.ceil(ARGV[2]) + 1) .. ' ' .. ARGV[3])
"""
_READ = """
local now, flat, fresh = tonumber(redis.call('TIME')[1]), redis.call('HGETALL', KEYS[1]), {}
for at = 1, #flat, 2 do
  local deadline, report = flat[at + 1]:match('^(%d+) (.*)')
  if tonumber(deadline) < now then redis.call('HDEL', KEYS[1], flat[at]) else fresh[#fresh + 1] = report end
end
return fresh
"""


class Reporter:
    def __init__(self, node: Node, shared: Shared) -> None:
        self._node = node
        self._interval = shared.settings.gateway_interval
        self._lines = Counter[str]()
        node.observe(self._count)

    async def run(self) -> None:
        reported: dict[str, float] = {}
        while True:
            began = trio.current_time()
            await trio.sleep(self._interval)
            seconds = trio.current_time() - began
            rates = dict.fromkeys(islice(self._node.rooms, MAX_ROOMS), 0.0)
            rates |= {room: count / seconds for room, count in self._lines.items()}
            self._lines.clear()
            if rates or reported:
                with suppress(StoreError):
                    arguments = (self._node.id, MISSED_REPORTS * self._interval, msgspec.json.encode(rates))
                    await self._node.store.script(_REPORT, [_REPORTS], arguments)
            reported = rates

    def _count(self, outcome: Outcome) -> None:
        room = outcome.message.room
        if outcome.status == "accepted" and (len(self._lines) < MAX_ROOMS or room in self._lines):
            self._lines[room] += 1


async def read_chat_rates(shared: Shared) -> dict[str, float]:
    """Lines a second in each room that is open on any node."""
    totals: dict[str, float] = {}
    for report in await shared.node.store.script(_READ, [_REPORTS], []):
        for room, rate in msgspec.json.decode(report).items():
            totals[room] = totals.get(room, 0) + rate
    return totals
