#!lua flags=allow-oom
-- Copies a batch of a stream, and after the last puts the copy in the stream's place.
-- KEYS: the stream, its copy, and the name of whoever is making that.
-- ARGV: that name, whether to begin, the needle, and then pairs of an id and its entry's new first value.
-- Returns 'done', 'more', 'overtaken', or the ids and values that have the needle and need a decision.
local stream, copy, owner = unpack(KEYS)
local name, begins, needle = unpack(ARGV, 1, 3)
local BATCH, SECONDS, MOST_PENDING = 250, 60, 100000

local function named(flat, first)
  local fields = {}
  for at = first or 1, #flat, 2 do
    fields[flat[at]] = flat[at + 1]
  end
  return fields
end

-- Readers keep their places, and the entries that they have yet to finish.
local function copy_group(group)
  local pending = redis.call('XAUTOCLAIM', stream, group.name, 'any', 0, '0', 'COUNT', MOST_PENDING, 'JUSTID')[2]
  redis.call('XGROUP', 'CREATE', copy, group.name, '0')
  for _, id in ipairs(pending) do
    local before = redis.call('XREVRANGE', copy, '(' .. id, '-', 'COUNT', 1)[1]
    redis.call('XGROUP', 'SETID', copy, group.name, before and before[1] or '0')
    redis.call('XREADGROUP', 'GROUP', group.name, 'any', 'COUNT', 1, 'STREAMS', copy, '>')
  end
  redis.call('XGROUP', 'SETID', copy, group.name, group['last-delivered-id'], 'ENTRIESREAD', group['entries-read'] or -1)
end

local function replace()
  local about, lifetime = named(redis.call('XINFO', 'STREAM', stream)), redis.call('PTTL', stream)
  redis.call('XTRIM', copy, 'MINID', about['first-entry'][1])
  redis.call('XSETID', copy, about['last-generated-id'],
    'ENTRIESADDED', about['entries-added'], 'MAXDELETEDID', about['max-deleted-entry-id'])
  for _, group in ipairs(about.groups > 0 and redis.call('XINFO', 'GROUPS', stream) or {}) do
    copy_group(named(group))
  end
  -- A user who may not rename is stopped here, while the stream is still whole.
  redis.call('RENAME', copy, copy)
  redis.call('UNLINK', stream, owner)
  redis.call('RENAME', copy, stream)
  if lifetime < 0 then
    redis.call('PERSIST', stream)
  else
    redis.call('PEXPIRE', stream, math.max(lifetime, 1))
  end
end

-- Of two copies, the later to finish would bring back what the other had taken out.
if begins == '1' then
  redis.call('UNLINK', copy)
elseif redis.call('GET', owner) ~= name then
  return 'overtaken'
end
if redis.call('XLEN', stream) == 0 then
  redis.call('UNLINK', copy, owner)
  return 'done'
end
redis.call('SET', owner, name, 'EX', SECONDS)

-- The stream may have been trimmed past the copy, or have begun again.
local last = redis.call('XREVRANGE', copy, '+', '-', 'COUNT', 1)[1]
if last and not redis.call('XRANGE', stream, last[1], last[1])[1] then
  redis.call('UNLINK', copy)
  last = nil
end

local decided, undecided = named(ARGV, 4), {}
local batch = redis.call('XRANGE', stream, last and '(' .. last[1] or '-', '+', 'COUNT', BATCH)
for _, entry in ipairs(batch) do
  local id, fields = unpack(entry)
  if not decided[id] and string.find(fields[2], needle, 1, true) then
    undecided[#undecided + 1] = {id, fields[2]}
  elseif #undecided == 0 then
    fields[2] = decided[id] or fields[2]
    redis.call('XADD', copy, id, unpack(fields))
  end
end
redis.call('EXPIRE', copy, SECONDS)
if #undecided > 0 then
  return undecided
elseif #batch == BATCH then
  return 'more'
end
replace()
return 'done'
