-- Reads a log that has viewers, which starts it or keeps it alive.
-- KEYS: the log. ARGV: the first offset or 'last', a count, and the retentions of a used and a silent log.
local log, first, count = KEYS[1], ARGV[1], tonumber(ARGV[2])
local top = top_of(log)
redis.call('EXPIRE', log, top > 0 and ARGV[3] or ARGV[4])
if first == 'last' then
  first = digits(math.max(0, top - count + 1))
end
return redis.call('XRANGE', log, first, '+', 'COUNT', count)
