-- KEYS[1] maps each node's term to when its lease ends. ARGV, only to renew one: the lease in ms, the term,
-- and a new term to begin if that one has lapsed. Returns each live term, and its milliseconds left.
-- The term 0 stands for the nodes that have yet to renew, for a while after the key was lost.
local now = math.floor(microseconds() / 1000)
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
if ARGV[1] then
  if redis.call('EXISTS', KEYS[1]) == 0 then
    redis.call('ZADD', KEYS[1], now + math.floor(ARGV[1] / 2), 0)
  end
  redis.call('ZADD', KEYS[1], now + ARGV[1], redis.call('ZSCORE', KEYS[1], ARGV[2]) and ARGV[2] or ARGV[3])
end
local live = redis.call('ZRANGE', KEYS[1], 0, -1, 'WITHSCORES')
for index = 2, #live, 2 do
  live[index] = live[index] - now
end
return live
