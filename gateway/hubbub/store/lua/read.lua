-- Reads a log that has viewers, which starts it or keeps it alive.
-- ARGV: the first offset or 'last', a count, the retention of a log that is still empty, and a stamp
-- that the last entry must be later than. An empty entry is added if it is not. Returns the entries,
-- whether more follow, the later deletions that may cover them, with their stamps, and the room's totals.
-- The last entries come with its state too. KEYS, after the room's: its totals, its state and `pushed`.
local first, count = ARGV[1], tonumber(ARGV[2])
local PAGE_BYTES, STEP, SCAN_STEP = 160 * 1024, 25, 500
-- While `deletions` has this member, it has all of the log's. An evicted set comes back without it.
local WHOLE = '{"e":{}}'

-- As the script's first write, this lets a room that exists be read in a full store, even if a gap is due.
if redis.call('EXISTS', log) == 1 then
  redis.call('EXPIRE', log, retention)
  redis.call('EXPIRE', KEYS[6], retention)
end
local newest, stamp = top()
if stamp <= tonumber(ARGV[4]) then
  newest = append_after(newest, stamp, {'{}'}, tonumber(ARGV[4]))
end
if newest == 0 then
  redis.call('EXPIRE', log, ARGV[3])
end
local totals = redis.call('HGETALL', KEYS[4])
if first == 'last' then
  local from = digits(math.max(0, newest - count + 1))
  return {redis.call('XRANGE', log, from, '+'), 0, {}, totals, redis.call('GET', KEYS[5])}
end

-- A page ends near the size of a batch, so that little is read which is not sent.
local entries, bytes, start = {}, 0, first
repeat
  local step = redis.call('XRANGE', log, start, '+', 'COUNT', math.min(STEP, count - #entries))
  for _, entry in ipairs(step) do
    if bytes < PAGE_BYTES then
      entries[#entries + 1], bytes, start = entry, bytes + #entry[2][2], '(' .. entry[1]
    end
  end
until #step < STEP or #entries >= count or bytes >= PAGE_BYTES
if #entries == 0 or tonumber(string.match(start, '%d+')) == newest then
  return {entries, 0, {}, totals}
end

local function deletions_in_log()
  local found, from = {}, '-'
  repeat
    local step = redis.call('XRANGE', log, from, '+', 'COUNT', SCAN_STEP)
    for _, entry in ipairs(step) do
      from = '(' .. entry[1]
      if deletes(entry[2][2]) then
        table.insert(found, entry[2][2])
        table.insert(found, string.match(entry[1], '%d+$'))
      end
    end
  until #step < SCAN_STEP
  return found
end

if absent[deletions] then
  return {entries, 1, deletions_in_log(), totals}
elseif not redis.call('ZSCORE', deletions, WHOLE) then
  local found = deletions_in_log()
  for index = 1, #found, 2 do
    redis.call('ZADD', deletions, found[index + 1], found[index])
  end
  redis.call('ZADD', deletions, 0, WHOLE)
end
redis.call('EXPIRE', deletions, retention)
local later = redis.call('ZRANGE', deletions, string.match(start, '%d+$'), '+inf', 'BYSCORE', 'WITHSCORES')
return {entries, 1, later, totals}
