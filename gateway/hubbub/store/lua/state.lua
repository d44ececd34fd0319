-- Changes a room's state, and logs the change. KEYS, after the room's: its state, as 'STAMP JSON'.
-- ARGV: the stamp that the key must still have, one that the change must be later than, the record and the state.
-- Returns the change's stamp, or false if another came first.
if string.match(redis.call('GET', KEYS[4]) or '0', '%d+') ~= ARGV[1] then
  return false
end
local offset, previous = top()
local _, stamp = append_after(offset, previous, {ARGV[3]}, tonumber(ARGV[2]))
redis.call('SET', KEYS[4], digits(stamp) .. ' ' .. ARGV[4], 'EX', retention)
return stamp
