"""Names the stretch of a server's life in which it cannot have lost a write.

A lineage is `RUN.PROMOTION.DURABLE`: which run of a server this is, where in the replication stream it
became master (-1 if it began as one), and 1 if it has an append-only file. Each append records it, and a
script that finds another in a log adds a gap.

INFO gives all three. Where that is forbidden, or the embedded store carries a lineage over a clean
restart, a **mark** gives it: the lineage is in a key, and in a script that the server has cached. The
key is replicated and saved, and the cache is neither, so they agree only on the server that was marked.
"""

import hashlib
import re
import secrets
from typing import Any

from redis.exceptions import ResponseError

from ..api.node import Argument, StoreRefused
from .keys import URGENT, tagged
from .lane import Lane, unwrap
from .urls import parse_store_url

FIRST_LINEAGE = "first.-1.1"
"""It takes over from every other without a gap."""
LEAST_VERSION = 7
ASKING_SECONDS = 10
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

    def __init__(self, *, local: bool) -> None:
        self._local = local
        self._may_run_info = True
        self.began_as_master = False
        """Whether the last answer showed that the server has never taken over from another."""

    async def ask(self, lane: Lane, key: str) -> str:
        told = await self._from_info(lane)
        self.began_as_master = ".-1." in (told or "")
        if told and not self._local:
            return told
        mark = (unwrap(*await lane.ask(("GET", key))) or b"").decode()
        digest = hashlib.sha1(_script_of(mark).encode(), usedforsecurity=False).hexdigest()
        if mark and unwrap(*await lane.ask(("SCRIPT", "EXISTS", digest))) == [1]:
            return mark
        if told:
            return told
        # Of nodes that do this together, all get the first one's.
        mine = f"{secrets.token_hex(4)}.-1.1"
        replies = await lane.ask(("SCRIPT", "LOAD", _script_of(mine)), ("EVAL", _REPLACE, 1, key, mark, mine))
        _, standing = map(unwrap, replies)
        return str(standing.decode())

    async def _from_info(self, lane: Lane) -> str | None:
        if not self._may_run_info:
            return None
        replies = await lane.ask(*(("INFO", section) for section in ("server", "replication", "persistence")))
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


def _script_of(lineage: str) -> str:
    return f"return '{lineage}'"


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
        return await Lineages(local=True).ask(lane, mark_key())
    finally:
        lane.close()


async def vouch(url: str, lineage: str) -> None:
    """Gives the embedded server the lineage of its last run, of which it is known to have lost nothing."""
    await ask_server(url, "EVAL", URGENT + "redis.call('SET', KEYS[1], ARGV[1])", 1, mark_key(), lineage)
    await ask_server(url, "SCRIPT", "LOAD", _script_of(lineage))
