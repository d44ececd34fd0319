-- Put before every script.

-- Lua would write a number this large with an exponent.
local function digits(number)
  return string.format('%.0f', number)
end

local function microseconds()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

-- Whether writes may be missing after one by `writer`: this server was promoted since, or has started
-- from a snapshot. Both are lineages (see lane.py).
local function may_have_lost(writer, lineage)
  if not writer or writer == lineage then
    return false
  end
  local run, promotion, durable = string.match(lineage, '^(.*)%.(.*)%.(.*)$')
  local writers_run, writers_promotion = string.match(writer, '^(.*)%.(.*)%..*$')
  local restarted = run ~= writers_run
  return (promotion ~= '-1' and (restarted or promotion ~= writers_promotion)) or (restarted and durable == '0')
end

