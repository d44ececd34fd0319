"""Times out those whose lines the filters keep stopping."""

from contextlib import suppress
from typing import Annotated, Literal, NoReturn

import trio
from pydantic import BaseModel, Field, NonNegativeInt

from hubbub import Flag, Hold, Node, Outcome, Reject, Rewrite, StoreError
from hubbub.kit import store_key

from .entries import key_of
from .register import Register

BACKLOG = 10_000
MEMORY_SECONDS = 86_400
_VERDICTS = {"reject": Reject, "hold": Hold, "flag": Flag, "mask": Rewrite}
_NO_OFFENCE = {"bans", "danmaku", "modes", "send_limit"}
# Returns which timeout this is, or 0 if the strike does not earn one.
_STRIKE = """
local strikes, timeouts, limit, within = KEYS[1], KEYS[2], tonumber(ARGV[1]), ARGV[2] * 1000
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('LPUSH', strikes, string.format('%.0f', now))
redis.call('LTRIM', strikes, 0, limit - 1)
redis.call('PEXPIRE', strikes, math.ceil(within))
local oldest = redis.call('LINDEX', strikes, limit - 1)
if not oldest or now - oldest > within then
  return 0
end
redis.call('DEL', strikes)
local count = redis.call('INCR', timeouts)
redis.call('EXPIRE', timeouts, ARGV[3])
return count"""

Seconds = Annotated[float, Field(gt=0, le=1e9)]


class StrikeRule(BaseModel, extra="forbid"):
    strikes: Annotated[NonNegativeInt, Field(le=1000)] = 0
    """How many earn a timeout; 0 is off."""
    within: Seconds = 600
    timeouts: Annotated[list[Seconds], Field(min_length=1)] = [60, 600, 3600]
    offences: list[Literal["reject", "hold", "flag", "mask"]] = ["reject"]


class Strikes:
    def __init__(self, node: Node, register: Register, rule: StrikeRule) -> None:
        self._node = node
        self._register = register
        self._rule = rule
        self._offences = tuple(_VERDICTS[offence] for offence in rule.offences)
        self._sender, self._offenders = trio.open_memory_channel[tuple[str, str]](BACKLOG)
        node.observe(self._observe)

    def _observe(self, outcome: Outcome) -> None:
        # What may be tried again, such as a filter's own failure, is not the sender's doing.
        if outcome.retry_after is not None or outcome.reason == "filter_error" or outcome.message.privileged:
            return
        offended = any(
            name not in _NO_OFFENCE and isinstance(verdict, self._offences) for name, verdict in outcome.steps
        )
        if offended or (outcome.decided_by and outcome.reason == "refused" and Hold not in self._offences):
            with suppress(trio.WouldBlock):
                self._sender.send_nowait((outcome.message.user, outcome.message.room))

    async def run(self) -> NoReturn:
        while True:
            with suppress(StoreError):
                await self._strike(*await self._offenders.receive())

    async def _strike(self, user: str, room: str) -> None:
        # Lines that were already on their way must neither add to a ban nor shorten it.
        if await self._register.ledger.get(key_of("user", user, room)):
            return
        rule = self._rule
        keys = [store_key(f"strikes:{room}", f"{part}:{user}") for part in ("strikes", "timeouts")]
        if count := await self._node.store.script(_STRIKE, keys, [rule.strikes, rule.within, MEMORY_SECONDS]):
            await self._register.trails.follow([user], room)
            seconds = rule.timeouts[min(count, len(rule.timeouts)) - 1]
            reason = f"{rule.strikes} strikes within {rule.within:g} s"
            async with self._node.audited("ban", room=room, user=user, seconds=seconds, reason=reason):
                await self._register.ban("user", [user], room, seconds, reason)
