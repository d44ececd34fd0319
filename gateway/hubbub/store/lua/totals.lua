-- Changes a room's totals, and publishes them all. KEYS: the totals, as 'TYPE NAME' to a count with the field
-- `stamp`; the number of each node's last addition; and the room's channel. ARGV: their lifetime, and then
-- 'add', the node, the addition's number, and fields with their counts; or 'reset' and a type.
local totals, taken = KEYS[1], KEYS[2]
if ARGV[2] == 'add' then
  -- A node repeats an addition that got no answer.
  if tonumber(redis.call('HGET', taken, ARGV[3]) or 0) >= tonumber(ARGV[4]) then
    return 0
  end
  redis.call('HSET', taken, ARGV[3], ARGV[4])
  redis.call('EXPIRE', taken, 3600)
  for index = 5, #ARGV, 2 do
    redis.call('HINCRBY', totals, ARGV[index], ARGV[index + 1])
  end
else
  for _, field in ipairs(redis.call('HKEYS', totals)) do
    if string.match(field, '^(%S+) ') == ARGV[3] then
      redis.call('HDEL', totals, field)
    end
  end
end
redis.call('HSET', totals, 'stamp', digits(math.max(microseconds(), (redis.call('HGET', totals, 'stamp') or 0) + 1)))
redis.call('EXPIRE', totals, ARGV[1])
publish(KEYS[3], 'totals ' .. cjson.encode(redis.call('HGETALL', totals)))
return 1
