-- Put before every script.

-- Lua would write a number this large with an exponent.
local function digits(number)
  return string.format('%.0f', number)
end

local function microseconds()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

-- The kind of event in a log's record, whose buckets come first if it has any.
local function kind_of(record)
  return string.match(record, '^{"e":{"kind":"(%l+)"') or string.match(record, '^{"b":%b[],"e":{"kind":"(%l+)"')
end

local function publish(channel, message)
  return redis.call('SPUBLISH', channel .. CHANNEL_SUFFIX, message)
end

-- Whether writes may be missing after one by `writer`: this server has been restarted or promoted since.
-- Both are lineages (see lineage.py). This server's is followed by those of shards that gave it keys.
local function may_have_lost(writer, lineage)
  if not writer or writer == lineage then
    return false
  end
  local run, promotion = string.match(lineage, '^(%w+)%.([%d-]+)')
  local writers_run, writers_promotion = string.match(writer, '^(%w+)%.([%d-]+)')
  if run == writers_run then
    return promotion ~= '-1' and promotion ~= writers_promotion
  end
  return run ~= 'first' and not string.find(lineage, ' ' .. writer, 1, true)
end

