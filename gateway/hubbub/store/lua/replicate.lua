-- KEYS: a collection's versions (name -> 'STAMP NUMBER') and values; the channel has the first's name.
-- Then, if history is kept, this name's list of 'NUMBER STAMP SIZE' and its values by number.
-- ARGV: 'put' or 'reseed', a name, a value, the stamp and number that the node holds, and perhaps the
-- latest stamp that may be replaced. Returns the stamp and number now stored, or nil if that is outdated.
local versions, values, history, past = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local MAX_VERSIONS, MAX_BYTES, REMOVED_SECONDS = 50, 64 * 2 ^ 20, 30 * 86400
local mode, name, value, held_stamp, held_number = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])

local stamp, number = string.match(redis.call('HGET', versions, name) or '0 0', '(%d+) (%d+)')
stamp, number = tonumber(stamp), tonumber(number)
if ARGV[6] ~= '' and stamp > tonumber(ARGV[6]) then
  return false
elseif mode == 'put' then
  stamp = math.max(microseconds(), stamp + 1, held_stamp + 1)
  number = math.max(number, held_number) + 1
elseif held_stamp > stamp then
  stamp, number = held_stamp, held_number
else
  return {stamp, number}
end
redis.call('HSET', values, name, value)
redis.call('HSET', versions, name, digits(stamp) .. ' ' .. number)
if history and value == '' then
  redis.call('EXPIRE', history, REMOVED_SECONDS)
  redis.call('EXPIRE', past, REMOVED_SECONDS)
elseif history then
  redis.call('LPUSH', history, number .. ' ' .. digits(stamp) .. ' ' .. #value)
  redis.call('HSET', past, number, value)
  redis.call('PERSIST', history)
  redis.call('PERSIST', past)
  local bytes = 0
  for index, listed in ipairs(redis.call('LRANGE', history, 0, -1)) do
    local old, size = string.match(listed, '(%d+) %d+ (%d+)')
    bytes = bytes + size
    if index > MAX_VERSIONS or (index > 2 and bytes > MAX_BYTES) then
      redis.call('RPOP', history)
      redis.call('HDEL', past, old)
    end
  end
end
publish(versions, name)
return {stamp, number}
