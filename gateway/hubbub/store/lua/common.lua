-- Put before every script.

-- Lua would write a number this large with an exponent.
local function digits(number)
  return string.format('%.0f', number)
end

local function microseconds()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

-- The offset and stamp of a log's last entry. A new log starts with an empty entry at offset 0,
-- so that even a silent room has a position that no other history shares.
local function top_of(log)
  local last = redis.call('XREVRANGE', log, '+', '-', 'COUNT', 1)[1]
  if last then
    local offset, stamp = string.match(last[1], '(%d+)-(%d+)')
    return tonumber(offset), tonumber(stamp)
  end
  local stamp = microseconds()
  redis.call('DEL', log)
  redis.call('XADD', log, '0-' .. digits(stamp), 'r', '{}')
  return 0, stamp
end

-- Numbers, stores and publishes records. The channel has the log's name.
local function append(log, records, size, retention)
  local offset, previous = top_of(log)
  local stamp = math.max(microseconds(), previous + 1)
  for index, record in ipairs(records) do
    redis.call('XADD', log, digits(offset + index) .. '-' .. digits(stamp + index - 1), 'r', record)
  end
  -- One more than `size`: a reader must find the entry that its cursor names.
  redis.call('XTRIM', log, 'MAXLEN', size + 1)
  redis.call('EXPIRE', log, retention)
  local head = table.concat({digits(offset), digits(previous), digits(stamp)}, ',')
  redis.call('SPUBLISH', log, '[' .. head .. ',[' .. table.concat(records, ',') .. ']]')
end

