-- KEYS: a ledger's state, entries (key -> 'STAMP UNTIL VALUE'), order of changes, and expiries. The
-- channel has the first's name. ARGV: what to do, its arguments, and this server's lineage.
-- A removal is an entry that has expired. Of two entries for a key, the later stamp wins.
local state, entries, order, expiries = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local lineage = table.remove(ARGV)
local command, now = ARGV[1], microseconds()
local MEND_STEP = 250

-- `filled` and `timed` say that the entries and the expiries should exist. `mending` is a cursor.
local epoch, previous, base, top, writer, filled, timed, mending, skew = unpack(redis.call(
  'HMGET', state, 'epoch', 'previous', 'base', 'top', 'writer', 'filled', 'timed', 'mending', 'skew'))
top = tonumber(top or redis.call('ZRANGE', order, -1, -1, 'WITHSCORES')[2] or 0)
local first_top = top

local function note(field, was, is)
  if is ~= was and is then
    redis.call('HSET', state, field, is)
  elseif is ~= was then
    redis.call('HDEL', state, field)
  end
  return is
end

local function exists(key)
  return redis.call('EXISTS', key) == 1 and '1'
end

local function index(key, ends)
  top = math.max(now, top + 1)
  redis.call('ZADD', order, digits(top), key)
  if ends == 'inf' then
    redis.call('ZREM', expiries, key)
  else
    redis.call('ZADD', expiries, ends, key)
  end
end

-- Any of the keys may have been evicted. Nodes put back entries; the other keys are made again from those.
local size, ordered = redis.call('HLEN', entries), redis.call('ZCARD', order)
if ordered > size or (filled and size == 0) then
  redis.call('UNLINK', order, expiries)
  epoch, mending = false, note('mending', mending, size > 0 and '0')
elseif (ordered < size and not mending) or (timed and not exists(expiries)) or (size > 0 and not epoch) then
  mending = note('mending', mending, '0')
end

-- An epoch ends when changes may have been lost: all of them, or those after `base`.
if not epoch or may_have_lost(writer, lineage) then
  previous, base, epoch = epoch or '', digits(epoch and top or 0), digits(now)
  redis.call('HSET', state, 'epoch', epoch, 'previous', previous, 'base', base)
  publish(state, '')
end
note('writer', writer, lineage)

local function finish(reply)
  if top ~= first_top then
    redis.call('HSET', state, 'top', digits(top))
  end
  note('filled', filled, exists(entries))
  note('timed', timed, exists(expiries))
  return reply
end

if command == 'write' then
  -- ARGV: then for each entry its key, the least stamp it may have, whether it is new, its end and its value.
  -- Returns the epoch and their stamps.
  local stamps = {}
  for first = 2, #ARGV, 5 do
    local key, stamp, new, ends, value = unpack(ARGV, first, first + 4)
    local stored = tonumber(string.match(redis.call('HGET', entries, key) or '0', '%d+'))
    stamp = new == '1' and math.max(now, stored + 1, stamp + 1) or tonumber(stamp)
    if stamp > stored then
      redis.call('HSET', entries, key, digits(stamp) .. ' ' .. ends .. ' ' .. value)
      index(key, ends)
    end
    stamps[#stamps + 1] = stamp
  end
  publish(state, '')
  return finish({epoch, stamps})
end

-- ARGV: 'read', the last change that the node has, a count, the time before which ended entries go, and
-- how far the node takes the true time to be ahead of this server's, if it knows.
if mending then
  local cursor, found = unpack(redis.call('HSCAN', entries, mending, 'COUNT', MEND_STEP))
  for first = 1, #found, 2 do
    index(found[first], string.match(found[first + 1], ' (%S+)'))
  end
  mending = note('mending', mending, cursor ~= '0' and cursor)
end
local forgotten = redis.call('ZRANGEBYSCORE', expiries, '-inf', ARGV[4], 'LIMIT', 0, ARGV[3])
if #forgotten > 0 then
  redis.call('HDEL', entries, unpack(forgotten))
  redis.call('ZREM', order, unpack(forgotten))
  redis.call('ZREM', expiries, unpack(forgotten))
end
if ARGV[5] ~= '' then
  note('skew', skew, ARGV[5])
end
local changes, keys = redis.call('ZRANGEBYSCORE', order, '(' .. ARGV[2], '+inf', 'WITHSCORES', 'LIMIT', 0, ARGV[3]), {}
for first = 1, #changes, 2 do
  keys[#keys + 1] = changes[first]
end
local stored = #keys > 0 and redis.call('HMGET', entries, unpack(keys)) or {}
return finish({epoch, previous, base, changes, stored, mending and 1 or 0, now, skew or 0})
