-- Adds items to a key that is being restored. ARGV: its type; 'new', 'more' or 'merge'; its lifetime in
-- milliseconds; and then each item's number of parts, and those parts.
local key, kind, mode = KEYS[1], ARGV[1], ARGV[2]
local COMMANDS = {string = 'SET', hash = 'HSET', list = 'LPUSH', set = 'SADD', zset = 'ZADD', stream = 'XADD'}

if mode == 'new' then
  redis.call('UNLINK', key)
elseif mode == 'more' and redis.call('EXISTS', key) == 0 then
  return redis.error_reply('ERR a key was lost while it was being restored')
end
local at = 4
while at <= #ARGV do
  local last = at + ARGV[at]
  if kind == 'zset' then
    redis.call('ZADD', key, ARGV[last], ARGV[at + 1])
  else
    redis.call(COMMANDS[kind], key, unpack(ARGV, at + 1, last))
  end
  at = last + 1
end
redis.call('PEXPIRE', key, ARGV[3])
