"""Carries a question from any node to an indexer that can reach the engine, and its answer back."""

import secrets
from functools import partial

import msgspec
import trio

from hubbub import Refusal, Store

from ..model.questions import Question
from .signals import LEASE_SECONDS, Bell, key

MAX_WAITING = 200
INDEXER_PATIENCE = 10
"""Long enough for one to start on a busy machine."""
_KEYS = [key("questions"), key("answering")]
# An entry is `DEADLINE ID JSON`.
_DROP_EXPIRED = """
local now = tonumber(redis.call('TIME')[1])
while tonumber((redis.call('LINDEX', KEYS[1], 0) or ''):match('^%d+') or now) < now do
  redis.call('LPOP', KEYS[1])
end
"""
_PUSH = f"""{_DROP_EXPIRED}
if redis.call('EXISTS', KEYS[2]) == 0 then return false end
if redis.call('LLEN', KEYS[1]) >= {MAX_WAITING} then return -1 end
return redis.call('RPUSH', KEYS[1], math.ceil(now + ARGV[1]) .. ' ' .. ARGV[2])
"""
_POP = f"{_DROP_EXPIRED} return redis.call('LPOP', KEYS[1])"


class Relay:
    def __init__(self, store: Store, bell: Bell, timeout: float) -> None:
        self._store = store
        self._bell = bell
        self._timeout = timeout

    async def ask(self, question: Question) -> bytes:
        """The answer's JSON, which is not even decoded here. Raises what the indexer refused with."""
        id_ = secrets.token_hex(12)
        arguments = (self._timeout, b"%b %b" % (id_.encode(), msgspec.json.encode(question)))
        place = None
        with trio.move_on_after(INDEXER_PATIENCE):
            place = await self._bell.until("", partial(self._store.script, _PUSH, _KEYS, arguments), 0.1)
        if place is None:
            problem = "no indexer is running; with the embedded engine, only its home node has one"
            raise Refusal("engine_unavailable", problem, status=503, retry_after=5)
        if place < 0:
            raise Refusal("overloaded", "too many queries are waiting", retry_after=1)
        await self._bell.ring("asked")
        with trio.move_on_after(self._timeout + INDEXER_PATIENCE):
            collect = partial(self._store.call, "GETDEL", key(f"answer:{id_}"))
            answer: bytes = await self._bell.until(id_, collect, every=0.5)
            status, _, body = answer.partition(b" ")
            if status == b"200":
                return body
            details = msgspec.json.decode(body)
            raise Refusal(details.pop("error"), details.pop("message"), status=int(status), **details)
        raise Refusal("engine_unavailable", "the indexer did not answer", status=503, retry_after=5)

    async def say_ready(self) -> None:
        await self._store.call("SET", _KEYS[1], 1, "EX", LEASE_SECONDS)

    async def next_question(self) -> tuple[str, bytes]:
        entry = await self._bell.until("asked", partial(self._store.script, _POP, _KEYS, []), every=1)
        _, id_, question = entry.split(b" ", 2)
        return id_.decode(), question

    async def answer(self, id_: str, status: int, body: object) -> None:
        answer = b"%d %b" % (status, msgspec.json.encode(body))
        await self._store.call("SET", key(f"answer:{id_}"), answer, "EX", 60)
        await self._bell.ring(id_)
