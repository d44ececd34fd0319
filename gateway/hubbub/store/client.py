"""The node's link to its store."""

import hashlib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any, NoReturn

import trio
from redis.exceptions import NoScriptError, ResponseError

from ..api.node import Argument, StoreError
from ..logs import log
from ..tasks import Coalescer, Tasks, open_helpers
from .bridge import open_asyncio_loop
from .lane import Command, Lane
from .subscriptions import Subscriptions
from .topology import Shard, Topology

PIPELINE_SIZE = 500
HEALTH_INTERVAL = 0.5


class StoreClient:
    """A command that has been handed over runs even if its caller is cancelled, and never runs twice."""

    def __init__(self, url: str, timeout: float) -> None:
        self._topology = Topology(url)
        self._timeout = timeout
        self._tasks = Tasks()
        self._lanes: dict[Shard, Lane] = {}
        self._pipelines = Coalescer(self._tasks, self._exchange, PIPELINE_SIZE)
        self.subscriptions = Subscriptions(self._topology, timeout)
        self.problem: str | None = "not connected yet"

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Does not wait for the server: commands fail until it is there."""
        async with open_asyncio_loop():
            try:
                async with self._tasks.open(), open_helpers() as nursery:
                    nursery.start_soon(self.subscriptions.run)
                    nursery.start_soon(self._watch_health)
                    yield
            finally:
                for lane in self._lanes.values():
                    await lane.aclose()

    async def wait_until_healthy(self, patience: float) -> None:
        with trio.move_on_after(patience):
            while not await self._check_health():
                await trio.sleep(0.03)

    async def call(self, command: str, key: str, *arguments: Argument) -> Any:
        return _unwrap(await self._send(key, (command, key, *arguments)))

    async def script(self, source: str, keys: Sequence[str], arguments: Sequence[Argument]) -> Any:
        reply = await self._send(keys[0], ("EVALSHA", _digest(source), len(keys), *keys, *arguments))
        if isinstance(reply, NoScriptError):
            reply = await self._send(keys[0], ("EVAL", source, len(keys), *keys, *arguments))
        return _unwrap(reply)

    async def _send(self, key: str, command: Command) -> Any:
        # Checked here, or one bad argument would fail every command in its pipeline.
        command = [part.encode() if isinstance(part, str) else part for part in command]
        if not all(type(part) in (bytes, int, float) for part in command):
            raise TypeError("a store argument must be bytes, str, int or float")
        [reply] = await self._pipelines.submit(self._topology.shard_of(key), [command]).result()
        return reply

    async def _exchange(self, shard: Shard, commands: list[Command]) -> list[Any]:
        if shard not in self._lanes:
            self._lanes[shard] = Lane(self._topology.connection(shard), self._timeout)
        return await self._lanes[shard].exchange(commands)

    async def _watch_health(self) -> NoReturn:
        while True:
            await trio.sleep(HEALTH_INTERVAL)
            before = self.problem
            if await self._check_health() and before:
                log.info("the store answers")
            elif self.problem and not before:
                log.error("the store is unavailable", problem=self.problem)

    async def _check_health(self) -> bool:
        try:
            _unwrap(await self._send("", ("PING",)))
            self.problem = None if self.subscriptions.healthy else "no subscription"
        except StoreError as error:
            self.problem = str(error)
        return self.problem is None


def _unwrap(reply: Any) -> Any:
    if isinstance(reply, ResponseError):
        raise StoreError(str(reply))
    return reply


@lru_cache(maxsize=256)
def _digest(source: str) -> str:
    return hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()
