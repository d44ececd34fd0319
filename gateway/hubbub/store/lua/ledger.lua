-- KEYS: a ledger's state, entries (key -> 'STAMP UNTIL VALUE'), order of changes, and expiries. The
-- channel has the first's name. ARGV: what to do, its arguments, and this server's lineage.
-- A removal is an entry that has expired. Of two entries for a key, the later stamp wins.
local state, entries, order, expiries = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local lineage = table.remove(ARGV)
local command, now = ARGV[1], microseconds()

-- An epoch ends when changes may have been lost: all of them, or those after `base`.
local epoch, previous, base, top, writer = unpack(redis.call('HMGET', state, 'epoch', 'previous', 'base', 'top', 'writer'))
top = tonumber(top or 0)
if redis.call('EXISTS', entries, order) == 1 then
  redis.call('DEL', entries, order, expiries) -- the other was evicted
  epoch = false
end
if not epoch or may_have_lost(writer, lineage) then
  previous, base, epoch = epoch or '', digits(epoch and top or 0), digits(now)
  redis.call('HSET', state, 'epoch', epoch, 'previous', previous, 'base', base)
end
if writer ~= lineage then
  redis.call('HSET', state, 'writer', lineage)
end

if command == 'write' then
  -- ARGV: then for each entry its key, the least stamp it may have, whether it is new, its end and its value.
  for index = 2, #ARGV, 5 do
    local key, stamp, new, ends, value = unpack(ARGV, index, index + 4)
    local stored = tonumber(string.match(redis.call('HGET', entries, key) or '0', '%d+'))
    stamp = new == '1' and math.max(now, stored + 1, stamp + 1) or tonumber(stamp)
    if stamp > stored then
      top = math.max(now, top + 1)
      redis.call('HSET', entries, key, digits(stamp) .. ' ' .. ends .. ' ' .. value)
      redis.call('ZADD', order, digits(top), key)
      if ends == 'inf' then
        redis.call('ZREM', expiries, key)
      else
        redis.call('ZADD', expiries, ends, key)
      end
      redis.call('HSET', state, 'top', digits(top))
    end
  end
  return publish(state, '')
end

-- ARGV: 'read', the last change that the node has, a count, and the time before which ended entries go.
local forgotten = redis.call('ZRANGEBYSCORE', expiries, '-inf', ARGV[4], 'LIMIT', 0, ARGV[3])
if #forgotten > 0 then
  redis.call('HDEL', entries, unpack(forgotten))
  redis.call('ZREM', order, unpack(forgotten))
  redis.call('ZREM', expiries, unpack(forgotten))
end
local changes, keys = redis.call('ZRANGEBYSCORE', order, '(' .. ARGV[2], '+inf', 'WITHSCORES', 'LIMIT', 0, ARGV[3]), {}
for index = 1, #changes, 2 do
  keys[#keys + 1] = changes[index]
end
return {epoch, previous, base, changes, #keys > 0 and redis.call('HMGET', entries, unpack(keys)) or {}}
