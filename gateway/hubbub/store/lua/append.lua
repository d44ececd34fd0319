-- KEYS, after the room's: the hold queue's order and lines, then a key for each line that has a ref.
-- ARGV: two settings, then for each line: where it goes, its record, its buckets (or its id if it is
-- held), and its receipt if it has a ref. Returns, for each line, the receipt that its ref already had, or nil.
local held, held_lines, ref_lifetime, held_size = KEYS[4], KEYS[5], ARGV[1], tonumber(ARGV[2])

local function hold(id, record)
  local last = redis.call('ZRANGE', held, -1, -1, 'WITHSCORES')[2] or 0
  redis.call('ZADD', held, digits(math.max(microseconds(), last + 1)), id)
  redis.call('HSET', held_lines, id, record)
  if redis.call('ZCARD', held) > held_size then
    redis.call('HDEL', held_lines, redis.call('ZPOPMIN', held)[1])
  end
  redis.call('EXPIRE', held, retention)
  redis.call('EXPIRE', held_lines, retention)
end

local earlier, records, ref_index = {}, {}, 5
for index = 3, #ARGV, 4 do
  local destination, record, buckets, receipt = unpack(ARGV, index, index + 3)
  local first = false
  if receipt ~= '' then
    ref_index = ref_index + 1
    first = redis.call('SET', KEYS[ref_index], receipt, 'NX', 'GET', 'EX', ref_lifetime)
  end
  earlier[#earlier + 1] = first
  if not first and destination == 'log' then
    records[#records + 1] = addressed(record, buckets)
  elseif not first and destination == 'held' then
    hold(buckets, record)
  end
end
if #records > 0 then
  append(records)
end
return earlier
