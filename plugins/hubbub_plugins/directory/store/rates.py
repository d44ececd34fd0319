"""How sources share the engine, over all nodes: their rate limits, and who gives way to whom."""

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
MEMORY_SECONDS = 10
# The keys name the last source that was behind, and the last other one that kept up meanwhile.
_MEET = f"""
local function is_another(key) return (redis.call('GET', key) or ARGV[1]) ~= ARGV[1] end
if ARGV[2] == '1' then
  redis.call('SET', KEYS[1], ARGV[1], 'EX', {MEMORY_SECONDS})
  return is_another(KEYS[2])
end
if is_another(KEYS[1]) then redis.call('SET', KEYS[2], ARGV[1], 'EX', {MEMORY_SECONDS}) end
"""


async def must_give_way(store: Store, source: str, *, is_behind: bool) -> bool:
    """Notes that the source is about to write. True if it has a backlog, and another with none writes too."""
    return bool(await store.script(_MEET, [key("behind"), key("keeping-up")], [source, int(is_behind)]))


async def charge(store: Store, index: Index, source: str, source_rate: int, count: int) -> float:
    """Spends `count` updates. Returns the seconds that the source must let pass before its next."""
    own, shared = (count / rate if rate else 0 for rate in (source_rate, index.rate))
    keys = [key(f"rate:{name}") for name in (f"source:{source}", index.uid, f"{index.uid}:{source}")]
    return float(await store.script(_CHARGE, keys, [own, shared, shared * len(index.sources)]))
