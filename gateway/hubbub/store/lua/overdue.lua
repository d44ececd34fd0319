-- Finds the held lines that can wait no longer. ARGV: the queue's size, and how many to return at most.
-- Returns how many of them have expired, and their records, oldest first. The others have been pushed out.
local size, limit, now = tonumber(ARGV[1]), tonumber(ARGV[2]), microseconds()

-- One of the queue's keys may have been evicted.
if redis.call('ZCARD', held) ~= redis.call('HLEN', held_lines) then
  for _, id in ipairs(redis.call('ZRANGE', held, 0, -1)) do
    if redis.call('HEXISTS', held_lines, id) == 0 then
      redis.call('ZREM', held, id)
    end
  end
  for index, id in ipairs(redis.call('HKEYS', held_lines)) do
    redis.call('ZADD', held, 'NX', digits(now + index), id)
  end
end
keep_queue()

local expired = redis.call('ZCOUNT', held, '-inf', digits(now - retention * 1000000))
local count = math.min(limit, math.max(expired, redis.call('ZCARD', held) - size))
return {expired, count > 0 and redis.call('HMGET', held_lines, unpack(redis.call('ZRANGE', held, 0, count - 1))) or {}}
