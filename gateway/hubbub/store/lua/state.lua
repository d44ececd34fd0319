-- Changes a room's state, and logs the change. KEYS, after the room's: its state, as 'STAMP JSON', and `pushed`.
-- ARGV: the stamp that the key must still have, one that the change must be later than, the record, the state,
-- and the size of `pushed`. Returns the change's stamp, or false if another came first.
if string.match(redis.call('GET', KEYS[4]) or '0', '%d+') ~= ARGV[1] then
  return false
end

-- Changes may push all else out of the log, so `pushed` has a copy of the last other entries before the latest one.
local function since_last_change(size)
  local entries, from, follows = {}, '+', false
  repeat
    local entry = redis.call('XREVRANGE', log, from, '-', 'COUNT', 1)[1]
    follows = entry and kind_of(entry[2][2]) == 'state'
    if entry and not follows then
      entries[#entries + 1], from = entry, '(' .. entry[1]
    end
  until follows or not entry or #entries == size
  return entries, follows
end

local function keep_copies(pushed, entries, follows, size)
  if not follows then
    redis.call('DEL', pushed) -- It may be from a log that was lost, and lack deletions.
  end
  for index = #entries, 1, -1 do
    -- An erasure blanks changes too, so an entry may have been copied already, and is then refused.
    redis.pcall('XADD', pushed, 'MAXLEN', size, entries[index][1], 'r', entries[index][2][2])
  end
  redis.call('EXPIRE', pushed, retention)
end

local offset, previous = top()
local size = tonumber(ARGV[5])
local entries, follows = since_last_change(size)
local _, stamp = append_after(offset, previous, {ARGV[3]}, tonumber(ARGV[2]))
keep_copies(KEYS[5], entries, follows, size)
redis.call('SET', KEYS[4], digits(stamp) .. ' ' .. ARGV[4], 'EX', retention)
return stamp
