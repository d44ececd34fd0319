-- KEYS: the log, the held lines, then a key for each line that has a ref.
-- ARGV: four settings, then for each line: where it goes, its record, and its receipt if it has a ref.
-- Returns, for each line, the receipt that its ref already had, or nil.
local log, held = KEYS[1], KEYS[2]
local size, retention, ref_lifetime, held_size = tonumber(ARGV[1]), ARGV[2], ARGV[3], ARGV[4]

local earlier, records, ref_index = {}, {}, 2
for index = 5, #ARGV, 3 do
  local destination, record, receipt = ARGV[index], ARGV[index + 1], ARGV[index + 2]
  local first = false
  if receipt ~= '' then
    ref_index = ref_index + 1
    first = redis.call('SET', KEYS[ref_index], receipt, 'NX', 'GET', 'EX', ref_lifetime)
  end
  earlier[#earlier + 1] = first
  if not first and destination == 'log' then
    records[#records + 1] = record
  elseif not first and destination == 'held' then
    redis.call('XADD', held, 'MAXLEN', held_size, '*', 'r', record)
    redis.call('EXPIRE', held, retention)
  end
end
if #records > 0 then
  append(log, records, size, retention)
end
return earlier
