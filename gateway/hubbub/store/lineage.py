"""Names the stretch of a server's life in which it cannot have lost a write.

A lineage is `RUN.PROMOTION.DURABLE`: which run of a server this is, where in the replication stream it
became master (-1 if it began as one), and 1 if it has an append-only file. Each append records it, and a
script that finds another in a log adds a gap.

INFO gives all three. Where that is forbidden, or the embedded store carries a lineage over a clean
restart, a **mark** gives it: the lineage is in a key, and in a script that the server has cached. The
key is replicated and saved, and the cache is neither, so they agree only on the server that was marked.

Nodes that named one server differently would add gaps without end. So those that may run INFO mark the
server with what it says, and follow a mark that another has made first.
"""

import hashlib
import re
import secrets
from typing import Any

from redis.exceptions import NoScriptError, ResponseError

from ..api.node import Argument, StoreRefused
from .keys import URGENT, tagged
from .lane import Lane, unwrap
from .urls import parse_store_url

FIRST_LINEAGE = "first.-1.1"
"""It takes over from every other without a gap."""
LEAST_VERSION = 7
ASKING_SECONDS = 10
_SECTIONS = ("server", "replication", "persistence")
_REPLACE = f"""{URGENT}
if (redis.call('GET', KEYS[1]) or '') == ARGV[1] then redis.call('SET', KEYS[1], ARGV[2]) end
return redis.call('GET', KEYS[1])"""


def mark_key(number: int = 0) -> str:
    """Each shard of a cluster uses the first that it holds."""
    return tagged("server", str(number), "lineage")


def may_have_lost(writer: str, lineage: str) -> bool:
    """The same rule as in `lua/common.lua`. A server forgets its promotion after a while."""
    run, promotion, _ = lineage.split(".")
    writers_run, writers_promotion, _ = writer.split(".")
    return run != writers_run or promotion not in ("-1", writers_promotion)


class Lineages:
    """Asks one address for its lineage, over any number of lanes."""

    def __init__(self, *, shares: bool) -> None:
        """Unless it `shares` what INFO says with other nodes, it marks a server only if it must."""
        self._shares = shares
        self._may_run_info = True
        self.began_as_master = False
        """Whether the last answer showed that the server has never taken over from another."""

    async def ask(self, lane: Lane, key: str) -> str:
        sections = [("INFO", section) for section in _SECTIONS if self._may_run_info]
        *info, stored = await lane.ask(*sections, ("GET", key))
        told = self._read_info(info) if info else None
        self.began_as_master = ".-1." in (told or "")
        try:
            return await self._from_mark(lane, key, (unwrap(stored) or b"").decode(), told)
        except StoreRefused:
            if told is None:
                raise
            return told

    async def _from_mark(self, lane: Lane, key: str, mark: str, told: str | None) -> str:
        if mark == told:
            return mark
        if mark and not _is_of_run(mark, told) and await _is_cached(lane, _script_of(mark)):
            return mark
        if told and not self._shares:
            return told
        # Or each try on a server that takes no writes would leave a script in its cache.
        unwrap(*await lane.ask(("EVAL", URGENT + "return 1", 0)))
        mine = told or f"{secrets.token_hex(4)}.-1.1"
        # What EVAL caches may be evicted, but not every user may load a script.
        _, cached = await lane.ask(("SCRIPT", "LOAD", _script_of(mine)), ("EVAL", _script_of(mine), 0))
        unwrap(cached)
        # Of nodes that do this together, all get the first one's.
        standing: str = unwrap(*await lane.ask(("EVAL", _REPLACE, 1, key, mark, mine))).decode()
        return mine if _is_of_run(standing, told) else standing

    def _read_info(self, replies: list[Any]) -> str | None:
        if isinstance(refusal := replies[0], ResponseError) and refusal.status_code in ("NOPERM", "ERR"):
            self._may_run_info = False
            return None
        info = dict(re.findall(r"(\w+):(\S*)", b"".join(map(unwrap, replies)).decode(errors="replace")))
        if int((version := info.get("redis_version", "7")).partition(".")[0]) < LEAST_VERSION:
            raise StoreRefused(f"it is Redis {version}, and Hubbub needs Redis {LEAST_VERSION} or Valkey")
        try:
            return f"{info['run_id'][:8]}.{info['second_repl_offset']}.{info['aof_enabled']}"
        except KeyError:
            return None  # a proxy has answered


def _is_of_run(mark: str, told: str | None) -> bool:
    """Of such a mark, INFO knows better whether the server has been promoted since."""
    return told is not None and mark.partition(".")[0] == told.partition(".")[0]


async def _is_cached(lane: Lane, script: str) -> bool:
    [reply] = await lane.ask(("EVALSHA", hashlib.sha1(script.encode(), usedforsecurity=False).hexdigest(), 0))
    return not isinstance(reply, NoScriptError) and bool(unwrap(reply))


def _script_of(lineage: str) -> str:
    return f"#!lua flags=no-writes\nreturn '{lineage}'"


def _lane_to(url: str) -> Lane:
    parsed = parse_store_url(url)
    return Lane(parsed.dial(parsed.seeds[0]), ASKING_SECONDS)


async def ask_server(url: str, *command: Argument) -> Any:
    """Runs one command on the embedded server, over a connection of its own."""
    lane = _lane_to(url)
    try:
        return unwrap(*await lane.ask(command))
    finally:
        lane.close()


async def lineage_of(url: str) -> str:
    """The embedded server's lineage."""
    lane = _lane_to(url)
    try:
        return await Lineages(shares=False).ask(lane, mark_key())
    finally:
        lane.close()


async def vouch(url: str, lineage: str) -> None:
    """Gives the embedded server the lineage of its last run, of which it is known to have lost nothing."""
    await ask_server(url, "EVAL", URGENT + "redis.call('SET', KEYS[1], ARGV[1])", 1, mark_key(), lineage)
    await ask_server(url, "SCRIPT", "LOAD", _script_of(lineage))
