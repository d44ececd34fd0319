-- Reads a log that has viewers, which starts it or keeps it alive.
-- ARGV: the first offset or 'last', a count, and the retention of a log that is still empty.
local first, count = ARGV[1], tonumber(ARGV[2])
local newest = top()
redis.call('EXPIRE', log, newest > 0 and retention or ARGV[3])
if first == 'last' then
  first = digits(math.max(0, newest - count + 1))
end
return redis.call('XRANGE', log, first, '+', 'COUNT', count)
