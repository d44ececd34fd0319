"""Searches a test's embedded store byte by byte, so that it also finds what is only marked as deleted."""

from collections.abc import Collection

from ..lineage import ask_server

_SEARCH = """
local found = {}
for _, key in ipairs(redis.call('KEYS', '*')) do
  local content = key .. redis.call('DUMP', key)
  for _, needle in ipairs(ARGV) do
    if string.find(content, needle, 1, true) then
      found[#found + 1] = key
      break
    end
  end
end
return found"""


async def keys_containing(url: str, needles: Collection[bytes]) -> list[str]:
    await ask_server(url, "CONFIG", "SET", "rdbcompression", "no")
    return sorted(key.decode(errors="replace") for key in await ask_server(url, "EVAL", _SEARCH, 0, *needles))
