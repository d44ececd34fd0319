#!lua flags=allow-oom
-- Gives a group its next items, and the number that were trimmed before it had finished with them.
-- KEYS: the stream. ARGV: the group, the most items, and the milliseconds after which unfinished ones return.
local stream, group, limit, patience = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
if redis.call('EXISTS', stream) == 0 then
  return {0, {}}
end
redis.pcall('XGROUP', 'CREATE', stream, group, '0')

local function named(flat)
  local fields = {}
  for at = 1, #flat, 2 do
    fields[flat[at]] = flat[at + 1]
  end
  return fields
end

local _, unfinished, vanished = unpack(
  redis.call('XAUTOCLAIM', stream, group, 'any', patience, '0', 'COUNT', limit))
if #unfinished + #vanished > 0 then
  return {#vanished, unfinished}
end

local about = named(redis.call('XINFO', 'STREAM', stream))
local gone, passed = about['entries-added'] - about['length'], nil
for _, flat in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
  if named(flat)['name'] == group then
    passed = named(flat)['entries-read']
  end
end
-- A new group has no count. Items that were deleted, and not trimmed, had been finished by an earlier reader.
passed = passed or (about['max-deleted-entry-id'] == '0-0' and 0 or gone)

local read = redis.call('XREADGROUP', 'GROUP', group, 'any', 'COUNT', limit, 'STREAMS', stream, '>')
if not (read and read[1]) then
  return {0, {}}
end
local items, missed = read[1][2], math.max(gone - passed, 0)
-- Servers differ in how they count past a trimmed stretch, so the count is set here.
redis.call('XGROUP', 'SETID', stream, group, items[#items][1], 'ENTRIESREAD', passed + missed + #items)
return {missed, items}
