-- Takes lines out of the hold queue, and appends what follows from that, unless they were decided already.
-- ARGV: for each record, the id of the line that it follows from, itself and its buckets.
-- Returns the ids of the lines that were taken, or nil.
if absent[log] or absent[held] or absent[held_lines] then
  return redis.error_reply('MIGRATING the slot is being moved to another shard')
end
local taken, ids, records = {}, {}, {}
for index = 1, #ARGV, 3 do
  local id, record, buckets = unpack(ARGV, index, index + 2)
  if not taken[id] and redis.call('HDEL', held_lines, id) == 1 then
    redis.call('ZREM', held, id)
    taken[id], ids[#ids + 1] = true, id
  end
  if taken[id] then
    records[#records + 1] = addressed(record, buckets)
  end
end
if #ids == 0 then
  return false
end
append(records)
return ids
