"""Who has been told of a post, and by which event, so that they are told once and it can be taken back."""

from collections.abc import Iterable, Mapping

from hubbub import Store
from hubbub.kit import store_key

REMEMBERED_SECONDS = 3600
_CLAIM = """
local claimed = {}
for index = 2, #ARGV do
  if redis.call('HSETNX', KEYS[1], ARGV[index], '') == 1 then
    claimed[#claimed + 1] = ARGV[index]
  end
end
redis.call('EXPIRE', KEYS[1], ARGV[1])
return claimed"""
_RECORD = """
redis.call('HSET', KEYS[1], unpack(ARGV, 2))
redis.call('EXPIRE', KEYS[1], ARGV[1])"""
_TAKE = """
local taken = redis.call('HRANDFIELD', KEYS[1], ARGV[1], 'WITHVALUES')
for index = 1, #taken, 2 do
  redis.call('HDEL', KEYS[1], taken[index])
end
return taken"""


class Notices:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def claim(self, post: int, users: Iterable[str]) -> list[str]:
        """Those whom no other node is to tell."""
        claimed = await self._store.script(_CLAIM, [_key(post)], [REMEMBERED_SECONDS, *users])
        return [user.decode() for user in claimed]

    async def record(self, post: int, events: Mapping[str, str]) -> None:
        if fields := [part for pair in events.items() for part in pair]:
            await self._store.script(_RECORD, [_key(post)], [REMEMBERED_SECONDS, *fields])

    async def take(self, post: int, count: int) -> dict[str, str]:
        """Removes some users and gives their events: empty for one whom a node is still telling."""
        taken = [part.decode() for part in await self._store.script(_TAKE, [_key(post)], [count])]
        return dict(zip(taken[::2], taken[1::2], strict=True))


def _key(post: int) -> str:
    return store_key(f"timeline-told:{post}", "events")
