-- Put after room.lua in the scripts that use a hold queue. Their fourth and fifth keys are its order
-- (line's id -> when it was held) and its lines.
local held, held_lines = KEYS[4], KEYS[5]

local function hold(id, record)
  local last = redis.call('ZRANGE', held, -1, -1, 'WITHSCORES')[2] or 0
  redis.call('ZADD', held, digits(math.max(microseconds(), last + 1)), id)
  redis.call('HSET', held_lines, id, record)
  if redis.call('ZCARD', held) > 10000 then
    redis.call('HDEL', held_lines, redis.call('ZPOPMIN', held)[1])
  end
  redis.call('EXPIRE', held, retention)
  redis.call('EXPIRE', held_lines, retention)
end

