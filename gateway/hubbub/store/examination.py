"""Finds out whether a store will do, before a node depends on it."""

import trio

from ..api.node import StoreError
from ..config import ConfigError
from .client import StoreClient
from .keys import tagged
from .master import HANDOVER
from .subscriptions import Subscriber

COMMANDS = """
    del exists expire get hdel hexists hget hgetall hincrby hkeys hlen hmget hscan hset hsetnx incr lindex
    lpush lrange lrem ltrim mget persist pexpire pexpireat pttl rename rpop set spublish time unlink xadd xdel
    xlen xrange xrevrange xsetid xtrim zadd zcard zcount zpopmin zrange zrangebylex zrangebyscore zrem
    zremrangebyrank zremrangebyscore zrevrange zscore
"""
"""Those that a node uses with the default plugins, and that a script can try."""
_KEY = tagged("cluster", "all", "check")
# Each is run on a key of no use, once the server finds its arguments enough. `redis.acl_check_cmd` would be
# neater, but it can crash Redis 7.0.
_FORBIDDEN = """
local forbidden, arguments = {}, {KEYS[1], KEYS[1], KEYS[1], KEYS[1]}
for _, command in ipairs(ARGV) do
  for count = 0, #arguments do
    local reply = redis.pcall(command, unpack(arguments, 1, count))
    local words = type(reply) == 'table' and reply.err or ''
    if words:find('ACL failure') or words:find("can't run this") or words:find('Unknown.* command') then
      table.insert(forbidden, command)
    end
    if not words:find('Wrong number of args') then
      break
    end
  end
end
redis.pcall('DEL', KEYS[1])
return forbidden"""
_INSPECT = """
local reply = redis.pcall('XINFO', 'STREAM', KEYS[1])
return not reply.err:find('no such key') and reply"""


async def examine(url: str, patience: float) -> None:
    """Raises ConfigError, with the store's own words, if a node could not work with it."""
    store = StoreClient(url, patience, visiting=True)
    async with store.open():
        try:
            return await _examine(store, patience)
        except StoreError as error:
            problem = str(error)
    raise ConfigError(f"store.url: {problem}")


async def _examine(store: StoreClient, patience: float) -> None:
    await store.wait_until_healthy(patience + HANDOVER)
    if problem := store.complaints.current or store.problem:
        raise StoreError(problem)
    await store.call("SPUBLISH", _KEY, "")
    subscribed = trio.Event()
    store.subscriptions.add(_KEY, Subscriber(lambda _: None, subscribed.set))
    with trio.move_on_after(patience):
        while not (subscribed.is_set() or store.complaints.current):
            await trio.sleep(0.02)
    if not subscribed.is_set():
        raise StoreError(store.complaints.current or "it does not confirm a subscription")
    if forbidden := await store.script(_FORBIDDEN, [_KEY], COMMANDS.split()):
        raise StoreError(
            f"its user may not run {b', '.join(forbidden).decode()}; docs/store.md gives the ACL"
        )
    await store.call("XREAD", "STREAMS", _KEY, 0)
    await store.script(_INSPECT, [_KEY], [])
    await store.script("return redis.call('SCAN', 0, 'COUNT', 1)", [_KEY], [])
    await store.call("SUNSUBSCRIBE", _KEY)
