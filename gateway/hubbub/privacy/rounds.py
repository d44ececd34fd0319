"""Has every node forget a user, and finds out which have."""

from collections.abc import Collection
from dataclasses import dataclass

import trio

from ..store.client import StoreClient
from ..store.keys import tagged, urgent
from ..store.registry import Reports

PATIENCE = 5
LOOK_SECONDS = 0.05
_CONFIRM = urgent("redis.call('HSET', KEYS[1], ARGV[1], 1) redis.call('EXPIRE', KEYS[1], 60)")


@dataclass(eq=False)
class Rounds:
    _store: StoreClient
    _registry: Reports

    async def confirm(self, name: str) -> None:
        await self._store.script(_CONFIRM, [_key(name)], [self._registry.node_id])

    async def silent_nodes(self, name: str, expected_silent: Collection[str]) -> list[str]:
        """Waits for the live nodes to confirm the round, and lists those that do not in time."""
        silent = {node["node"] for node in await self._registry.nodes()} | {self._registry.node_id}
        with trio.move_on_after(PATIENCE):
            while True:
                silent -= set(map(bytes.decode, await self._store.call("HKEYS", _key(name))))
                if silent.issubset(expected_silent):
                    break
                await trio.sleep(LOOK_SECONDS)
        return sorted(silent)


def _key(name: str) -> str:
    return tagged("erasures", "all", f"round:{name}")
