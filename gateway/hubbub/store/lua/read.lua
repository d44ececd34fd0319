-- Reads a log that has viewers, which starts it or keeps it alive.
-- ARGV: the first offset or 'last', a count, the retention of a log that is still empty, and a stamp
-- that the last entry must be later than. An empty entry is added if it is not. Returns the entries, and
-- the deletions that may cover them, with their stamps.
local first, count = ARGV[1], tonumber(ARGV[2])
local newest, stamp = top()
if stamp <= tonumber(ARGV[4]) then
  newest = append_after(newest, stamp, {'{}'}, tonumber(ARGV[4]))
end
redis.call('EXPIRE', log, newest > 0 and retention or ARGV[3])
redis.call('EXPIRE', deletions, retention)
if first == 'last' then
  first = digits(math.max(0, newest - count + 1))
end
local entries = redis.call('XRANGE', log, first, '+', 'COUNT', count)
local since = entries[1] and string.match(entries[1][1], '%d+$') or '+inf'
return {entries, redis.call('ZRANGE', deletions, since, '+inf', 'BYSCORE', 'WITHSCORES')}
