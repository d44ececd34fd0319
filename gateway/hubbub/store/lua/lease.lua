-- KEYS[1] maps each node's term to when its lease ends. ARGV, if any: the lease in ms; a term to renew, and a
-- new one to begin if that has lapsed, or two empty strings; then terms that were seen to hold seats.
-- Returns each live term, and its milliseconds left.
local REMEMBERED = 3600000
local now = math.floor(microseconds() / 1000)
local lease, term, successor = tonumber(ARGV[1]), ARGV[2] or '', ARGV[3]
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - REMEMBERED)
if term ~= '' then
  local stands = tonumber(redis.call('ZSCORE', KEYS[1], term) or 0) > now
  redis.call('ZADD', KEYS[1], now + lease, stands and term or successor)
end
-- The store may have lost the term of a live node, so one that it does not know is given a lease.
-- That goes under the term's negative, or the node would renew it and never learn of the loss.
for index = 4, #ARGV do
  if not redis.call('ZSCORE', KEYS[1], ARGV[index]) then
    redis.call('ZADD', KEYS[1], 'NX', now + lease, '-' .. ARGV[index])
  end
end
local live = redis.call('ZRANGEBYSCORE', KEYS[1], now + 1, '+inf', 'WITHSCORES')
for index = 2, #live, 2 do
  live[index] = live[index] - now
end
return live
