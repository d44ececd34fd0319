-- KEYS: users' ranked items, each a hash from an id to "SCORE EXPIRY". ARGV: id, score, expiry, now, cap.
local id, expiry, now, cap = ARGV[1], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])
for _, key in ipairs(KEYS) do
  redis.call('HSET', key, id, ARGV[2] .. ' ' .. expiry)
  redis.call('PEXPIREAT', key, expiry, 'NX')
  redis.call('PEXPIREAT', key, expiry, 'GT')
  if redis.call('HLEN', key) > cap then
    local items, worst, lowest = redis.call('HGETALL', key), nil, math.huge
    for index = 1, #items, 2 do
      local score, ends = items[index + 1]:match('^(%S+) (%d+)$')
      local worth = tonumber(ends) > now and tonumber(score) or -math.huge
      if worth < lowest then
        worst, lowest = items[index], worth
      end
    end
    redis.call('HDEL', key, worst)
  end
end
