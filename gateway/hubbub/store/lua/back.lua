-- Reads a stretch of a log backwards. KEYS: the log. ARGV: where to start, and text to look for, if any.
-- With text it gives only deletions and the entries that have it, and otherwise all but changes of state.
-- Returns those, the id of the last entry that it looked at, and whether the log may go further back.
local from, wanted = ARGV[1], ARGV[2]
local STEP, MOST_SEEN, PAGE_BYTES = 50, wanted == '' and 250 or 1000, 160 * 1024
local entries, bytes, seen, last, more = {}, 0, 0, '', true
while more and seen < MOST_SEEN and bytes < PAGE_BYTES do
  local step = redis.call('XREVRANGE', KEYS[1], from, '-', 'COUNT', STEP)
  for _, entry in ipairs(step) do
    local record = entry[2][2]
    local kind = kind_of(record)
    if kind == 'delete' or (wanted == '' and kind ~= 'state') or (wanted ~= '' and string.find(record, wanted, 1, true)) then
      entries[#entries + 1], bytes = entry, bytes + #record
    end
    last = entry[1]
  end
  from, seen, more = '(' .. last, seen + #step, #step == STEP
end
return {entries, last, more and 1 or 0}
