-- KEYS, after the room's: the held lines, then a key for each line that has a ref.
-- ARGV: two settings, then for each line: where it goes, its record, its buckets, and its receipt if
-- it has a ref. Returns, for each line, the receipt that its ref already had, or nil.
local held, ref_lifetime, held_size = KEYS[3], ARGV[1], ARGV[2]
local any_merged = redis.call('EXISTS', merged) == 1

-- The sender's node may not have heard of a merge yet. In the log, no line follows it to the old bucket.
local function addressed(record, buckets)
  if buckets == '' then
    return record
  end
  return '{"b":' .. (any_merged and string.gsub(buckets, '%d+', surviving) or buckets) .. ',' .. string.sub(record, 2)
end

local earlier, records, ref_index = {}, {}, 3
for index = 3, #ARGV, 4 do
  local destination, record, buckets, receipt = unpack(ARGV, index, index + 3)
  local first = false
  if receipt ~= '' then
    ref_index = ref_index + 1
    first = redis.call('SET', KEYS[ref_index], receipt, 'NX', 'GET', 'EX', ref_lifetime)
  end
  earlier[#earlier + 1] = first
  if not first and destination == 'log' then
    records[#records + 1] = addressed(record, buckets)
  elseif not first and destination == 'held' then
    redis.call('XADD', held, 'MAXLEN', held_size, '*', 'r', record)
    redis.call('EXPIRE', held, retention)
  end
end
if #records > 0 then
  append(records)
end
return earlier
