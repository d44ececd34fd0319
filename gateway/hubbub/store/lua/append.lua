-- KEYS, after the room's: the hold queue's order and lines, then a key for each line that has a ref.
-- ARGV: a ref's lifetime, then for each line: where it goes, its record, its buckets (or its id if it is
-- held), and its receipt if it has a ref. Returns the log's last stamp if it was added to, and for each
-- line the receipt that its ref already had, or nil, or 0 if the caller must keep the receipt on another shard.
-- Last come whether the room's set of deletions was out of reach, and the result of `flush_notes`.
local ref_lifetime = ARGV[1]
-- A user who may not publish is stopped here. Later, its lines would be refused and yet in the log.
publish(log .. ':nobody', '')

local earlier, records, ref_index = {}, {}, 5
for index = 2, #ARGV, 4 do
  local destination, record, buckets, receipt = unpack(ARGV, index, index + 3)
  local first, elsewhere = false, false
  if receipt ~= '' then
    ref_index = ref_index + 1
    elsewhere = absent[KEYS[ref_index]]
    first = not elsewhere and redis.call('SET', KEYS[ref_index], receipt, 'NX', 'GET', 'EX', ref_lifetime)
  end
  earlier[#earlier + 1] = elsewhere and 0 or first
  if not first and destination == 'log' then
    records[#records + 1] = addressed(record, buckets)
  elseif not first and destination == 'held' then
    hold(buckets, record)
    if journal then
      local line = cjson.decode(record)
      note({type = 'held', id = buckets, target = buckets, user = line.event.user, reason = line.reason})
    end
  end
end
return {#records > 0 and append(records), earlier, absent[deletions] or false, flush_notes(log_size, retention)}
