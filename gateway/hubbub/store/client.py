"""The node's link to its store."""

import hashlib
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any, NoReturn

import trio
from redis.exceptions import AskError, MovedError, NoScriptError, ResponseError, TryAgainError

from ..api.node import Argument, StoreError
from ..logs import log
from ..tasks import Coalescer, Tasks, open_helpers
from .lane import PING, Command, Lane, pack
from .subscriptions import Subscriptions
from .topology import Topology
from .urls import Address, parse_store_url

PIPELINE_SIZE = 500
HEALTH_INTERVAL = 0.5
REDIRECTS = 6
SCAN_STEP = 1000


class StoreClient:
    """A command that has been handed over runs even if its caller is cancelled, and never runs twice."""

    def __init__(self, url: str, timeout: float, health_interval: float = HEALTH_INTERVAL) -> None:
        self._url = parse_store_url(url)
        self._topology = Topology(self._url)
        self._timeout = timeout
        self._health_interval = health_interval
        self._tasks = Tasks()
        self._lanes: dict[Address, Lane] = {}
        self._pipelines = Coalescer(self._tasks, self._exchange, PIPELINE_SIZE)
        self._checked = trio.Event()
        self.subscriptions = Subscriptions(self._topology, self._url.dial, self._tasks, timeout)
        self.problem: str | None = "not connected yet"
        self.on_new_masters: list[Callable[[], None]] = []

    @property
    def masters(self) -> set[Address]:
        return self._topology.masters

    def master_of(self, key: str) -> Address | None:
        return self._topology.master_of(key)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Does not wait for the server: commands fail until it is there."""
        try:
            async with self._tasks.open(), open_helpers() as nursery:
                self.subscriptions.follow_topology()
                nursery.start_soon(self._watch_topology)
                nursery.start_soon(self._watch_health)
                yield
        finally:
            self._topology.close()
            for lane in self._lanes.values():
                lane.close()

    async def wait_until_healthy(self, patience: float) -> None:
        with trio.move_on_after(patience):
            await self._checked.wait()
            while not await self._check_health():
                await trio.sleep(0.03)

    async def call(self, command: str, key: str, *arguments: Argument) -> Any:
        return _unwrap(await self._send(key, (command, key, *arguments)))

    async def script(self, source: str, keys: Sequence[str], arguments: Command) -> Any:
        reply = await self._send(keys[0], ("EVALSHA", _digest(source), len(keys), *keys, *arguments))
        if isinstance(reply, NoScriptError):
            reply = await self._send(keys[0], ("EVAL", source, len(keys), *keys, *arguments))
        return _unwrap(reply)

    async def scan(self, pattern: str) -> AsyncIterator[bytes]:
        """The matching keys of every master."""
        if not self._topology.masters:
            raise StoreError(self.problem)
        for master in self._topology.masters:
            cursor = None
            while cursor != b"0":
                command = pack(("SCAN", cursor or 0, "MATCH", pattern, "COUNT", SCAN_STEP))
                cursor, keys = _unwrap(*await self._pipelines.submit(master, [command]).result())
                for key in keys:
                    yield key

    async def _send(self, key: str, command: Command) -> Any:
        packed = pack(command)
        if (master := self._topology.master_of(key)) is None:
            raise StoreError(self.problem)
        commands = [packed]
        # A redirected command was not run, so this is not a second run.
        for attempt in range(REDIRECTS):
            *_, reply = await self._pipelines.submit(master, commands).result()
            if isinstance(reply, AskError):
                master = reply.host or master[0], reply.port
                commands = [packed] if isinstance(reply, MovedError) else [pack(["ASKING"]), packed]
            elif isinstance(reply, TryAgainError):
                await trio.sleep(0.02 * 2**attempt)
            else:
                break
        return reply

    async def _exchange(self, master: Address, commands: list[bytes]) -> list[Any]:
        if master not in self._lanes:
            self._lanes[master] = Lane(self._url.dial(master), self._timeout)
        return await self._lanes[master].exchange(commands)

    async def _watch_topology(self) -> NoReturn:
        while True:
            try:
                if (self.problem or not self._topology.alone) and await self._topology.refresh():
                    log.info("the store's masters", masters=sorted(self._topology.masters))
                    self.subscriptions.follow_topology()
                    for master in self._lanes.keys() - self._topology.masters:
                        self._lanes[master].retire()
                    for tell in self.on_new_masters:
                        tell()
            except StoreError as error:
                # The last known masters may well be fine, and the health check speaks for them.
                if not self._topology.masters:
                    self.problem = str(error)
            self._checked.set()
            await trio.sleep(self._health_interval if self._topology.alone else HEALTH_INTERVAL)

    async def _watch_health(self) -> NoReturn:
        while True:
            await trio.sleep(HEALTH_INTERVAL if self.problem else self._health_interval)
            before = self.problem
            if await self._check_health() and before:
                log.info("the store answers")
            elif self.problem and not before:
                log.error("the store is unavailable", problem=self.problem)

    async def _check_health(self) -> bool:
        pings = [self._pipelines.submit(master, [PING]) for master in self._topology.masters]
        try:
            for ping in pings:
                _unwrap(*await ping.result())
            if pings:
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
