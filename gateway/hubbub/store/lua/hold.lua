-- Put after room.lua in the scripts that use a hold queue. Their fourth and fifth keys are its order
-- (line's id -> when it was held) and its lines. A line leaves only through decide.lua, which tells its sender.
local held, held_lines = KEYS[4], KEYS[5]

-- Well past the time when its lines lapse, in case no node is running then.
local function keep_queue()
  redis.call('EXPIRE', held, retention + 7 * 86400)
  redis.call('EXPIRE', held_lines, retention + 7 * 86400)
end

local function hold(id, record)
  local last = redis.call('ZRANGE', held, -1, -1, 'WITHSCORES')[2] or 0
  redis.call('ZADD', held, digits(math.max(microseconds(), last + 1)), id)
  redis.call('HSET', held_lines, id, record)
  keep_queue()
end

