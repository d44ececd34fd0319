-- Adds an audit entry, once for each token. Returns its id, or nil if it had been added.
-- KEYS: the pending entries, the latest tokens, the log, and perhaps a room's log.
-- ARGV: the token, the entry, the sizes of the two logs, and how long a room's is kept.
local pending, tokens, log, room_log = unpack(KEYS)
local token, entry, size, room_size, room_seconds = unpack(ARGV)
local MAX_TOKENS = 5000

redis.call('HDEL', pending, token)
if redis.call('ZSCORE', tokens, token) then
  return false
end
redis.call('ZADD', tokens, (redis.call('ZRANGE', tokens, -1, -1, 'WITHSCORES')[2] or 0) + 1, token)
redis.call('ZREMRANGEBYRANK', tokens, 0, -MAX_TOKENS - 1)
local id = redis.call('XADD', log, 'MAXLEN', '~', size, '*', 'r', entry)
if room_log then
  if type(redis.pcall('XADD', room_log, 'MAXLEN', '~', room_size, id, 'r', entry)) == 'table' then
    -- The log has been evicted, and has begun again with earlier ids.
    redis.call('XADD', room_log, 'MAXLEN', '~', room_size, '*', 'r', entry)
  end
  redis.call('EXPIRE', room_log, room_seconds)
end
return id
