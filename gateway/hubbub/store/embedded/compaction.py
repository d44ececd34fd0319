"""The append-only file keeps every write, even of what has since been deleted, until it is written anew."""

import re

import trio

from ...api.node import StoreError
from ..lineage import ask_server

LOOK_SECONDS = 0.05


async def compact(url: str) -> None:
    """Returns once the server's files hold only what it holds now."""
    await _rewritten(url)  # one that is under way began from older data
    await ask_server(url, "SLOWLOG", "RESET")
    await ask_server(url, "BGREWRITEAOF")
    if not await _rewritten(url):
        raise StoreError("the embedded store could not write its files anew; its disk may be full")


async def _rewritten(url: str) -> bool:
    """Waits for any rewrite to end, and says whether the last one succeeded."""
    while True:
        info = await ask_server(url, "INFO", "persistence")
        if not re.search(rb"aof_rewrite_(in_progress|scheduled):1", info):
            return b"aof_last_bgrewrite_status:ok" in info
        await trio.sleep(LOOK_SECONDS)
