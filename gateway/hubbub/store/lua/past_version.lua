-- Puts an earlier version back among those of a value. KEYS: its history and past, as in replicate.lua.
-- ARGV: the version's number, stamp and value.
local history, past, number, stamp, value = KEYS[1], KEYS[2], unpack(ARGV)
local MAX_VERSIONS = 50
local lines = redis.call('LRANGE', history, 0, -1)
if #lines == 0 or #lines >= MAX_VERSIONS or redis.call('HSETNX', past, number, value) == 0 then
  return
end
lines[#lines + 1] = number .. ' ' .. stamp .. ' ' .. #value
table.sort(lines, function(one, other)
  return tonumber(string.match(one, '%d+')) < tonumber(string.match(other, '%d+'))
end)
redis.call('DEL', history)
redis.call('LPUSH', history, unpack(lines))
