"""Values that every node holds: pushed on change, compared now and then, and kept on disk.

The newest stamp wins in both directions. A value that the store lacks was lost, not deleted, so a
node that holds it puts it back; a deletion is a version with an empty value.
"""

import hashlib
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import msgspec
import trio

from ..api.node import Argument, Snapshot, StoreError
from ..datafolder import write_private
from ..logger import logger
from ..tasks import Boundary, Nudge
from .client import StoreClient
from .deeds import act
from .keys import lua, tagged, urgent
from .subscriptions import Subscriber

COMPARE_INTERVAL = 5
WATCHER_DEADLINE = 60
_FETCH = "return {redis.call('HGET', KEYS[1], ARGV[1]), redis.call('HGET', KEYS[2], ARGV[1])}"
_HISTORY = """
local kept = {}
for _, listed in ipairs(redis.call('LRANGE', KEYS[1], 0, -1)) do
  if redis.call('HEXISTS', KEYS[2], string.match(listed, '%d+')) == 1 then
    kept[#kept + 1] = listed
  end
end
return kept"""
_ABSENT = Snapshot(b"", 0, 0)


class Outdated(Exception):
    pass


class Collection:
    def __init__(self, name: str, store: StoreClient, data_dir: Path) -> None:
        self.name = name
        self._store = store
        self._folder = data_dir / "replicated" / name
        self._keys = [tagged("values", name, part) for part in ("versions", "values")]
        self.keeps_history = False
        self._held: dict[str, Snapshot] = {}
        self._refused_stamps: dict[str, int] = {}
        self.refusals: dict[str, str] = {}
        """Why a watcher would not take a name's newest version."""
        self._watchers: list[Callable[[str, Snapshot], Awaitable[None]]] = []
        self._adopting = trio.Lock()
        self._nudge = Nudge()

    @property
    def snapshots(self) -> Mapping[str, Snapshot]:
        return {name: snapshot for name, snapshot in self._held.items() if snapshot.value}

    @property
    def removals(self) -> Mapping[str, Snapshot]:
        return {name: snapshot for name, snapshot in self._held.items() if not snapshot.value}

    def latest(self, name: str) -> Snapshot:
        """Its value is empty if the name was removed, or never stored."""
        return self._held.get(name, _ABSENT)

    def watch(self, changed: Callable[[str, Snapshot], Awaitable[None]]) -> None:
        self._watchers.append(changed)

    async def put(self, name: str, value: bytes, *, over: Snapshot | None = None) -> Snapshot:
        """With `over`, raises Outdated if the store has a later version."""
        [snapshot] = await self.put_all({name: value}, over=over)
        return snapshot

    async def put_all(self, values: Mapping[str, bytes], *, over: Snapshot | None = None) -> list[Snapshot]:
        """In one step."""
        stored = await act(self._store, lua("replicate"), *self._writing("put", values, over))
        if stored is None:
            raise Outdated
        snapshots = [
            Snapshot(value, number, stamp)
            for value, (stamp, number) in zip(values.values(), stored, strict=True)
        ]
        for name, snapshot in zip(values, snapshots, strict=True):
            await self._adopt(name, snapshot)
        return snapshots

    async def offer(self, name: str, snapshot: Snapshot) -> bool:
        """Stores a version under its own number and stamp, and says whether it is now the one in force.

        An earlier one only fills a hole in the history, as after the store was emptied.
        """
        held = self._held.get(name, _ABSENT)
        if self.keeps_history and snapshot.number < held.number and snapshot.stamp < held.stamp:
            version = snapshot.number, snapshot.stamp, snapshot.value
            await self._store.script(lua("past_version"), self._history_keys(name), version)
        if snapshot.number <= held.number or snapshot.stamp <= held.stamp:
            return False
        keys = self._keys + self._history_keys(name) * self.keeps_history
        arguments = "reseed", "", name, snapshot.value, snapshot.stamp, snapshot.number
        [[stamp, _]] = await self._store.script(lua("replicate"), keys, arguments)
        return bool(stamp == snapshot.stamp)

    async def history(self, name: str) -> list[tuple[int, int, int]]:
        """The number, stamp and size of each version that is kept, newest first."""
        listed = await self._store.script(_HISTORY, self._history_keys(name), [])
        return [(int(number), int(stamp), int(size)) for number, stamp, size in map(bytes.split, listed)]

    async def recall(self, name: str, number: int) -> bytes | None:
        value: bytes | None = await self._store.call("HGET", self._history_keys(name)[1], number)
        return value

    def _history_keys(self, name: str) -> list[str]:
        return [tagged("values", self.name, f"{part}:{name}") for part in ("history", "past")]

    async def load(self) -> None:
        """Take up the copies on disk, then whatever the store has, if it answers."""
        for path in sorted(self._folder.glob("*.v1")):
            try:
                name, snapshot = msgspec.msgpack.decode(path.read_bytes(), type=tuple[str, Snapshot])
            except (OSError, msgspec.DecodeError) as error:
                logger.warning("a saved value cannot be read", file=str(path), problem=str(error))
            else:
                await self._adopt(name, snapshot, save=False)
        await self.compare()

    async def follow(self) -> NoReturn:
        self._store.subscriptions.add(self._keys[0], Subscriber(lambda _: self._nudge(), self._nudge))
        while True:
            await self._nudge.wait(COMPARE_INTERVAL)
            await self.compare()

    async def compare(self) -> None:
        with suppress(StoreError):
            listing = urgent(lua("versions"))
            flat = await self._store.script(listing, self._keys, [])
            pairs = zip(flat[::2], flat[1::2], strict=True)
            stamps = {name.decode(): int(version.split()[0]) for name, version in pairs}
            for name in stamps.keys() | self._held.keys():
                held = self._held.get(name, _ABSENT)
                if held.stamp > stamps.get(name, 0):
                    keys, arguments = self._writing("reseed", {name: held.value}, None)
                    await self._store.script(urgent(lua("replicate")), keys, arguments)
                elif max(held.stamp, self._refused_stamps.get(name, 0)) < stamps[name]:
                    version, value = await self._store.script(_FETCH, self._keys, [name])
                    if version is not None and value is not None:
                        stamp, number = map(int, version.split())
                        await self._adopt(name, Snapshot(value, number, stamp))

    def _writing(
        self, mode: str, values: Mapping[str, bytes], over: Snapshot | None
    ) -> tuple[list[str], list[Argument]]:
        keys = [*self._keys]
        arguments: list[Argument] = [mode, over.stamp if over else ""]
        for name, value in values.items():
            held = self._held.get(name, _ABSENT)
            arguments += name, value, held.stamp, held.number
            keys += self._history_keys(name) * self.keeps_history
        return keys, arguments

    async def _adopt(self, name: str, snapshot: Snapshot, *, save: bool = True) -> None:
        async with self._adopting:
            if snapshot.stamp <= self._held.get(name, _ABSENT).stamp:
                return
            with Boundary() as boundary, trio.fail_after(WATCHER_DEADLINE):
                for changed in self._watchers:
                    await changed(name, snapshot)
            if boundary.error:
                self._refused_stamps[name] = snapshot.stamp
                self.refusals[name] = problem = f"version {snapshot.number}: {boundary.error}"[:300]
                logger.error("a new value was refused", collection=self.name, name=name, problem=problem)
                return
            self._held[name] = snapshot
            self.refusals.pop(name, None)
            if save:
                await trio.to_thread.run_sync(self._save, name, snapshot)

    def _save(self, name: str, snapshot: Snapshot) -> None:
        path = self._folder / f"{hashlib.sha256(name.encode()).hexdigest()[:32]}.v1"
        try:
            write_private(path, msgspec.msgpack.encode((name, snapshot)))
        except OSError as error:
            logger.warning("a value cannot be saved", file=str(path), problem=error.strerror)
