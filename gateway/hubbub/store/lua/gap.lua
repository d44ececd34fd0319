-- Adds a gap to the log, unless it has had one in the last ARGV[1] seconds.
local LOOKED_AT = 500
local since = microseconds() - ARGV[1] * 1000000
local offset, stamp = top()
for _, entry in ipairs(redis.call('XREVRANGE', log, '+', '-', 'COUNT', LOOKED_AT)) do
  if entry[2][2] == GAP and tonumber(string.match(entry[1], '%d+$')) >= since then
    return
  end
end
append_after(offset, stamp, {GAP})
