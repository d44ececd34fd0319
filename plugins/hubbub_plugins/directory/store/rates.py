"""The rate limits of sources and indexes, over all nodes."""

from hubbub import Store

from ..model.layout import Index
from .signals import key

# Each key is the time up to which its budget is spent. A source waits for the index only while it is over
# its equal share of it, so that one source's flood does not delay another's trickle.
_CHARGE = """
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
local function spend(key, seconds, at_most)
  local spent = math.min(math.max(tonumber(redis.call('GET', key)) or 0, now) + seconds, at_most)
  redis.call('SET', key, string.format('%.6f', spent), 'EX', math.ceil(spent - now) + 1)
  return spent
end
local source = spend(KEYS[1], ARGV[1], math.huge)
local share = spend(KEYS[3], ARGV[3], spend(KEYS[2], ARGV[2], math.huge))
return tostring(math.max(source, share) - now)
"""


async def charge(store: Store, index: Index, source: str, source_rate: int, count: int) -> float:
    """Spends `count` updates. Returns the seconds that the source must let pass before its next."""
    own, shared = (count / rate if rate else 0 for rate in (source_rate, index.rate))
    keys = [key(f"rate:{name}") for name in (f"source:{source}", index.uid, f"{index.uid}:{source}")]
    return float(await store.script(_CHARGE, keys, [own, shared, shared * len(index.sources)]))
