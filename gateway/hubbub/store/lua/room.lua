-- Put before the scripts of a room. Their first keys are its log, merged buckets and deletions, and their
-- last arguments the log's size, its retention, and this server's lineage (see lineage.py).
local log, merged, deletions = KEYS[1], KEYS[2], KEYS[3]
local lineage = table.remove(ARGV)
local retention = table.remove(ARGV)
local log_size = tonumber(table.remove(ARGV))
local writer = string.match(lineage, '%S+')
local GAP = '{"g":true}'

local function deletes(record)
  return kind_of(record) == 'delete'
end

-- Numbers, stores and publishes records after the given position. The channel has the log's name.
local function append_after(offset, previous, records, later_than)
  local stamp = math.max(microseconds(), previous + 1, (later_than or 0) + 1)
  for index, record in ipairs(records) do
    local id = digits(offset + index) .. '-' .. digits(stamp + index - 1)
    redis.call('XADD', log, id, 'r', record, 'w', index == #records and writer or '')
    if deletes(record) and not absent[deletions] then
      redis.call('ZADD', deletions, digits(stamp + index - 1), record)
      redis.call('ZREMRANGEBYRANK', deletions, 0, -log_size - 2) -- one for each entry, as below
    end
  end
  -- One more than its size: a reader must find the entry that its cursor names.
  redis.call('XTRIM', log, 'MAXLEN', log_size + 1)
  redis.call('EXPIRE', log, retention)
  redis.call('EXPIRE', deletions, retention)
  local head = table.concat({digits(offset), digits(previous), digits(stamp)}, ',')
  publish(log, '[' .. head .. ',[' .. table.concat(records, ',') .. ']]')
  return offset + #records, stamp + #records - 1
end

-- The offset and stamp of the last entry. A new log starts with an empty entry at offset 0, so that
-- even a silent room has a position that no other history shares.
local function top()
  local last = redis.call('XREVRANGE', log, '+', '-', 'COUNT', 1)[1]
  if not last then
    local stamp = microseconds()
    -- A full store stops a script only at its first write, and lets DEL pass.
    if redis.call('EXISTS', log) == 1 then
      redis.call('DEL', log)
    end
    redis.call('XADD', log, '0-' .. digits(stamp), 'r', '{}', 'w', writer)
    return 0, stamp
  end
  local offset, stamp = string.match(last[1], '(%d+)-(%d+)')
  local last_writer = last[2][4]
  offset, stamp = tonumber(offset), tonumber(stamp)
  if last_writer == writer then
    return offset, stamp
  elseif may_have_lost(last_writer, lineage) then
    -- A viewer who never saw the lost entries could not otherwise tell that there were any.
    return append_after(offset, stamp, {GAP})
  elseif last_writer and string.find(lineage, ' ' .. last_writer, 1, true) then
    -- Nodes that did not see the slot move will find nothing to doubt.
    return append_after(offset, stamp, {'{}'})
  end
  return offset, stamp
end

-- Returns the last record's stamp.
local function append(records)
  local offset, stamp = top()
  return select(2, append_after(offset, stamp, records))
end

-- `merged` maps a bucket to 'TARGET UNTIL'. Returns the bucket that has this one's viewers now.
local function surviving(bucket)
  local alias = redis.call('HGET', merged, bucket)
  return alias and surviving(string.match(alias, '^%d+')) or bucket
end

-- The sender's node may not have heard of a merge yet. In the log, no line follows it to the old bucket.
local any_merged
local function addressed(record, buckets)
  if buckets == '' then
    return record
  elseif any_merged == nil then
    any_merged = redis.call('EXISTS', merged) == 1
  end
  return '{"b":' .. (any_merged and string.gsub(buckets, '%d+', surviving) or buckets) .. ',' .. string.sub(record, 2)
end

