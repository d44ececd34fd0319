-- KEYS: a collection's versions (name -> 'STAMP NUMBER') and values. The channel has the first's name.
-- ARGV: 'put' or 'reseed', a name, a value, and the stamp and number that the node holds.
-- Returns the stamp and number now stored.
local versions, values = KEYS[1], KEYS[2]
local mode, name, value, held_stamp, held_number = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])

local stamp, number = string.match(redis.call('HGET', versions, name) or '0 0', '(%d+) (%d+)')
stamp, number = tonumber(stamp), tonumber(number)
if mode == 'put' then
  stamp = math.max(microseconds(), stamp + 1, held_stamp + 1)
  number = math.max(number, held_number) + 1
elseif held_stamp > stamp then
  stamp, number = held_stamp, held_number
else
  return {stamp, number}
end
redis.call('HSET', values, name, value)
redis.call('HSET', versions, name, digits(stamp) .. ' ' .. number)
redis.call('SPUBLISH', versions, name)
return {stamp, number}
