-- KEYS: a collection's versions (name -> 'STAMP NUMBER') and values; the channel has the first's name.
-- Then, if history is kept, each name's list of 'NUMBER STAMP SIZE' and its values by number.
-- ARGV: 'put' or 'reseed', perhaps the latest stamp that may be replaced, and then for each name itself,
-- a value, and the stamp and number that the node holds.
-- Returns each stamp and number now stored, or nil if that is outdated.
local versions, values = KEYS[1], KEYS[2]
local MAX_VERSIONS, MAX_BYTES, REMOVED_SECONDS = 50, 64 * 2 ^ 20, 30 * 86400
local mode, replaceable = ARGV[1], tonumber(ARGV[2])

local function version_of(name)
  local stamp, number = string.match(redis.call('HGET', versions, name) or '0 0', '(%d+) (%d+)')
  return tonumber(stamp), tonumber(number)
end

local function remember(history, past, value, stamp, number)
  if redis.call('EXISTS', history, past) == 1 then
    redis.call('UNLINK', history, past) -- the other was evicted
  end
  if value == '' then
    redis.call('EXPIRE', history, REMOVED_SECONDS)
    redis.call('EXPIRE', past, REMOVED_SECONDS)
    return
  end
  local line = number .. ' ' .. digits(stamp) .. ' ' .. #value
  redis.call('LREM', history, 0, line)
  redis.call('LPUSH', history, line)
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

for first = 3, #ARGV, 4 do
  if replaceable and version_of(ARGV[first]) > replaceable then
    return false
  end
end
local stored, details = {}, nil
for first = 3, #ARGV, 4 do
  local name, value = ARGV[first], ARGV[first + 1]
  local held_stamp, held_number = tonumber(ARGV[first + 2]), tonumber(ARGV[first + 3])
  local stamp, number = version_of(name)
  local changes = mode == 'put' or held_stamp > stamp
  if mode == 'put' then
    stamp, number = math.max(microseconds(), stamp + 1, held_stamp + 1), math.max(number, held_number) + 1
  elseif changes then
    stamp, number = held_stamp, held_number
  end
  if changes then
    redis.call('HSET', values, name, value)
    redis.call('HSET', versions, name, digits(stamp) .. ' ' .. number)
    local history, past = KEYS[3 + 2 * #stored], KEYS[4 + 2 * #stored]
    if history then
      remember(history, past, value, stamp, number)
      details = {version = number}
    end
    publish(versions, name)
  end
  stored[#stored + 1] = {stamp, number}
end
return stored, details
