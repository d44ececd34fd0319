"""Finds text in a Redis stream, and takes it out.

Redis cannot change an entry, and XDEL and XTRIM only mark one, so that its bytes stay in memory and in
snapshots. The stream is therefore copied, a batch at a time, and the copy takes its place.
"""

import secrets
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from ..api.node import Store, StoreError

_REWRITE = Path(__file__).with_suffix(".lua").read_text()
_FIND = """
local batch, found = redis.call('XRANGE', KEYS[1], ARGV[1], '+', 'COUNT', 250), {}
for _, entry in ipairs(batch) do
  if string.find(entry[2][2], ARGV[2], 1, true) then
    found[#found + 1] = {entry[1], entry[2][2]}
  end
end
return {found, #batch == 250 and '(' .. batch[#batch][1]}"""


async def search_stream(store: Store, key: str, needle: bytes) -> AsyncIterator[tuple[str, bytes]]:
    """Yields the id and first value of each entry that has `needle` in that value, oldest first."""
    start = b"-"
    while start:
        found, start = await store.script(_FIND, [key], [start, needle])
        for entry_id, value in found:
            yield entry_id.decode(), value


async def rewrite_stream(store: Store, key: str, needle: bytes, change: Callable[[str, bytes], bytes]) -> int:
    """Gives those entries the value `change(id, value)`, and returns how many then differ.

    Ids, other fields, the expiry and readers' places stay as they are, and writers need not wait.
    """
    keys, name = [key, f"{key}:rewritten", f"{key}:rewriter"], secrets.token_hex(8)
    changed, begins, decisions = 0, 1, list[bytes]()
    while (reply := await store.script(_REWRITE, keys, [name, begins, needle, *decisions])) != b"done":
        if reply == b"overtaken":
            raise StoreError("another process is rewriting the stream")
        begins, decisions = 0, []
        for entry_id, value in () if reply == b"more" else reply:
            decisions += entry_id, change(entry_id.decode(), value)
            changed += decisions[-1] != value
    return changed
