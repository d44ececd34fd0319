"""The node's link to its store."""

import hashlib
import math
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import lru_cache, partial
from typing import Any, Literal, NoReturn

import msgspec
import trio
from redis.crc import key_slot
from redis.exceptions import AskError, MovedError, NoScriptError, ResponseError, TryAgainError

from ..api.node import Argument, StoreError, StoreRefused
from ..logger import logger
from ..tasks import Coalescer, Tasks, open_helpers
from .complaints import Complaints
from .keys import REFUSAL_NOTE, lua, lua_file
from .lane import Command, pack, words_of
from .master import Master
from .subscriptions import Subscriptions
from .topology import Moves, Topology
from .urls import Address, parse_store_url

PIPELINE_SIZE = 500
REDIAL_SECONDS = 1
HEALTH_INTERVAL = 0.5
REDIRECTS = 7
SCAN_STEP = 1000
MOVING_SECONDS = 1

Form = Literal["whole", "apart", "sparing"]
"""While its slot is being moved, a script names only its first key; see `lua/split.lua`."""

_ASKING = pack(["ASKING"])
# With this first line, a server refuses the script for any reason for which it would refuse a write.
_MAY_WRITE = pack(["EVAL", "#!lua\nreturn 1", 0])


class StoreClient:
    """A command that has been handed over runs even if its caller is cancelled, and never runs twice."""

    def __init__(
        self, url: str, timeout: float, health_interval: float = HEALTH_INTERVAL, *, visiting: bool = False
    ) -> None:
        """A command that is only `visiting` the store leaves no mark there that it can do without."""
        self._visiting = visiting
        self._url = parse_store_url(url)
        self._timeout = timeout
        self._health_interval = health_interval
        self._tasks = Tasks()
        self._topology = Topology(self._url, self._tasks, self._follow_topology)
        self._masters: dict[Address, Master] = {}
        self._pipelines = Coalescer(self._tasks, Master.exchange, PIPELINE_SIZE)
        self._checked = trio.Event()
        self._moving = -1, -math.inf
        self._refused_slots = False
        # Channels belong to no database, so deployments that share a server would hear each other.
        self._channel_suffix = f":db{self._url.database}" if self._url.database else ""
        self.complaints = Complaints()
        self.subscriptions = Subscriptions(
            self._topology, self._url.dial, self._tasks, timeout, self._channel_suffix, self.complaints
        )
        self.problem: str | None = "not connected yet"
        """Why nothing gets through, if so. A store that only refuses some commands has `complaints`."""
        self.on_new_lineage: list[Callable[[], None]] = []
        """These are called before the first command to a server that may lack earlier writes."""

    @property
    def lineages(self) -> set[str]:
        return {self._master(address).lineage for address in self._topology.masters}

    @property
    def is_sharded(self) -> bool:
        """Says whether a command's keys may have to share a hash tag. Some proxies hide a cluster."""
        return self._refused_slots or not (self._topology.alone or self._url.service)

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
            for master in self._masters.values():
                master.close()

    async def wait_until_healthy(self, patience: float) -> None:
        with trio.move_on_after(patience):
            await self._checked.wait()
            while not await self._check_health():
                await trio.sleep(0.03)

    async def call(self, command: str, key: str, *arguments: Argument) -> Any:
        if command.upper() == "SPUBLISH":
            key += self._channel_suffix
        return await self._unwrap(await self._send(key, lambda _: (command, key, *arguments)))

    async def get_all(self, keys: Sequence[str]) -> list[bytes | None]:
        """As MGET, which a slot that is being moved would refuse."""
        reply = await self._send(keys[0], lambda _: ("MGET", *keys), patient=False)
        if isinstance(reply, TryAgainError):
            return [await self.call("GET", key) for key in keys]
        return list(await self._unwrap(reply))

    async def script(
        self, source: str, keys: Sequence[str], arguments: Command, *, split: bool = False
    ) -> Any:
        """With `split`, it also runs while a cluster has only some of its keys; see `lua/split.lua`."""

        def command(by_digest: bool, form: Form) -> Command:
            text, digest = _script(source, self._channel_suffix, form != "whole")
            declared: Command = (
                (len(keys), *keys)
                if form == "whole"
                else (1, keys[0], msgspec.msgpack.encode(list(keys)), form)
            )
            return *(("EVALSHA", digest) if by_digest else ("EVAL", text)), *declared, *arguments

        reply = await self._send(keys[0], partial(command, True), split=split)
        if isinstance(reply, NoScriptError):
            reply = await self._send(keys[0], partial(command, False), split=split)
        return await self._unwrap(reply, own_script=isinstance(reply, ResponseError) and lua() in source)

    def is_moving(self, key: str) -> bool:
        """Whether the key was just found on a shard that does not own its slot, or its subscribers, yet."""
        slot, until = self._moving
        return trio.current_time() < until and key_slot(key.encode()) == slot

    def key_on_each_shard(self, name: str) -> list[str]:
        return [f"{self._topology.mark_key_of(address)}:{name}" for address in self._topology.masters]

    async def scan(self, pattern: str) -> AsyncIterator[bytes]:
        """The matching keys of every master."""
        if not self._topology.masters:
            raise StoreError(self.problem)
        for master in list(map(self._master, self._topology.masters)):
            cursor = None
            while cursor != b"0":
                command = pack(("SCAN", cursor or 0, "MATCH", pattern, "COUNT", SCAN_STEP))
                cursor, keys = await self._unwrap(*await self._pipelines.submit(master, [command]).result())
                for key in keys:
                    yield key

    async def _send(
        self, key: str, command: Callable[[Form], Command], *, split: bool = False, patient: bool = True
    ) -> Any:
        if (address := self._topology.master_of(key)) is None:
            raise StoreError(self.problem)
        commands, apart = [pack(command("whole"))], False
        # A redirected command was not run, so this is not a second run.
        for attempt in range(REDIRECTS):
            master = self._master(address)
            *_, reply = await self._pipelines.submit(master, commands).result()
            if not isinstance(reply, AskError | TryAgainError):
                break
            if isinstance(reply, MovedError):
                with suppress(StoreError):
                    await self._topology.refresh()
                address, commands, apart = (
                    (reply.host or address[0], reply.port),
                    [pack(command("whole"))],
                    False,
                )
            elif isinstance(reply, AskError):
                # A key that is made on the other shard while this one has it too would stop the move.
                form: Form = "sparing" if apart else "apart"
                address, commands = (reply.host or address[0], reply.port), [_ASKING, pack(command(form))]
                self._topology.welcome(address)
                self._master(address).inherit(master)
                self._moving = reply.slot_id, trio.current_time() + MOVING_SECONDS
            elif not patient:
                break
            else:
                await trio.sleep(0.02 * 2**attempt if attempt else 0)
                apart = split and not apart
                commands = [pack(command("apart" if apart else "whole"))]
        return reply

    async def _unwrap(self, reply: Any, *, own_script: bool = False) -> Any:
        if not isinstance(reply, ResponseError):
            return reply
        words = words_of(reply)
        self._refused_slots |= words.startswith("CROSSSLOT")
        if isinstance(reply, AskError):
            words = f"TRYAGAIN slot {reply.slot_id} is being moved"
        elif (
            words.startswith("OOM") and self._url.is_local and (note := await self.call("GET", REFUSAL_NOTE))
        ):
            self.complaints.note(refusal := StoreRefused(note.decode()))
            raise refusal
        self.complaints.hear(refusal := StoreRefused(words), own_script=own_script)
        raise refusal

    def _master(self, address: Address) -> Master:
        if address not in self._masters:
            tell = partial(self._tell_of_lineage, address)
            self._masters[address] = Master(
                address, self._url.dial, self._topology, self._timeout, tell, visiting=self._visiting
            )
        return self._masters[address]

    def _tell_of_lineage(self, address: Address, replaced: bool) -> None:
        if replaced:
            self.subscriptions.redial(address)
        for tell in self.on_new_lineage:
            tell()

    def _follow_topology(self, moves: Moves) -> None:
        logger.info("the store's masters", masters=sorted(self._topology.masters))
        for source, target in moves:
            self._master(target).inherit(self._master(source))
        for address in filter(self._topology.is_retired, list(self._masters)):
            self._masters.pop(address).retire()
        self.subscriptions.follow_topology()

    async def _watch_topology(self) -> NoReturn:
        while True:
            try:
                if self.problem or not self._topology.alone:
                    await self._topology.refresh()
            except StoreError as error:
                # The last known masters may well be fine, and the health check speaks for them.
                if not self._topology.masters:
                    self._note_problem(error)
            self._checked.set()
            await trio.sleep(self._health_interval if self._topology.alone else HEALTH_INTERVAL)

    async def _watch_health(self) -> NoReturn:
        while True:
            await trio.sleep(HEALTH_INTERVAL if self.problem else self._health_interval)
            before = self.problem
            for master in list(map(self._master, self._topology.masters)):
                self._tasks.spawn(master.look_again)
            if await self._check_health() and before:
                logger.info("the store answers")
            elif self.problem and not before:
                logger.error("the store is unavailable", problem=self.problem)

    async def _check_health(self) -> bool:
        masters = map(self._master, self._topology.masters)
        probes = [self._pipelines.submit(master, [_MAY_WRITE]) for master in masters]
        try:
            for probe in probes:
                reply = await probe.result()
                try:
                    await self._unwrap(*reply)
                except StoreRefused as refusal:
                    self.complaints.note(refusal)
            if probes:
                await self._allow_for_a_redial()
                self.problem = None if self.subscriptions.healthy else "no subscription"
        except StoreError as error:
            self._note_problem(error)
        return self.problem is None

    async def _allow_for_a_redial(self) -> None:
        """A stall of this process can end a subscription, which is no outage if it comes straight back."""
        with trio.move_on_after(REDIAL_SECONDS):
            while not (self.problem or self.subscriptions.healthy):
                await trio.sleep(0.05)

    def _note_problem(self, error: StoreError) -> None:
        self.problem = str(error)
        if isinstance(error, StoreRefused):
            self.complaints.note(error, cause_of_all=True)


@lru_cache(maxsize=512)
def _script(source: str, channel_suffix: str, apart: bool) -> tuple[str, str]:
    """The text that is sent, and its digest."""
    flags = source[: source.find("\n") + 1] if source.startswith("#!") else ""
    prelude = f"local CHANNEL_SUFFIX, absent = '{channel_suffix}', {{}}\n" + lua_file("split") * apart
    text = flags + prelude + source.removeprefix(flags)
    return text, hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()
