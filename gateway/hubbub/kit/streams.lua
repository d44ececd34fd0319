#!lua flags=allow-oom
-- KEYS: a stream, and the hash of requests to send everything again. ARGV: an operation, and its arguments.
-- In the hash, `request` names the latest and `reader` says who made it. For each writer, `NAME request` is the
-- one that it last worked on, `NAME after` its place, and `NAME end` the items ever added when it had finished.
local stream, requests = KEYS[1], KEYS[2]
local operations = {}

local function named(flat)
  local fields = {}
  for at = 1, #flat, 2 do
    fields[flat[at]] = flat[at + 1]
  end
  return fields
end

local function describe() return named(redis.call('XINFO', 'STREAM', stream)) end

local function find_group(name)
  for _, flat in ipairs(redis.call('EXISTS', stream) == 1 and redis.call('XINFO', 'GROUPS', stream) or {}) do
    if named(flat)['name'] == name then
      return named(flat)
    end
  end
end

local function next_items(group, limit, patience)
  local _, unfinished, vanished = unpack(
    redis.call('XAUTOCLAIM', stream, group, 'any', patience, '0', 'COUNT', limit))
  if #unfinished + #vanished > 0 then
    return #vanished, unfinished
  end

  local about = describe()
  local gone = about['entries-added'] - about['length']
  -- A new group has no count. Items that were deleted, and not trimmed, had been finished by an earlier reader.
  local passed = find_group(group)['entries-read'] or (about['max-deleted-entry-id'] == '0-0' and 0 or gone)

  local read = redis.call('XREADGROUP', 'GROUP', group, 'any', 'COUNT', limit, 'STREAMS', stream, '>')
  if not (read and read[1]) then
    return 0, {}
  end
  local items, missed = read[1][2], math.max(gone - passed, 0)
  -- Servers differ in how they count past a trimmed stretch, so the count is set here.
  redis.call('XGROUP', 'SETID', stream, group, items[#items][1], 'ENTRIESREAD', passed + missed + #items)
  return missed, items
end

function operations.ask(group, request)
  redis.call('HSET', requests, 'request', request, 'reader', group)
end

-- Gives a group its next items, and the number that were trimmed before it had finished with them.
-- With a `request`, any loss makes it here, so that no crash can come between the two.
function operations.take(group, limit, patience, request)
  if request == '' and redis.call('EXISTS', stream) == 0 then
    return {0, {}}
  end
  local is_new = not find_group(group)
  if is_new then
    redis.call('XGROUP', 'CREATE', stream, group, '0', 'MKSTREAM')
  end
  local missed, items = next_items(group, limit, patience)
  if request ~= '' and (is_new or missed > 0 or redis.call('EXISTS', requests) == 0) then
    operations.ask(group, request)
  end
  return {missed, items}
end

-- The latest request, the writer's place in it and, once it has finished, its end.
local function progress(writer)
  local request, worked_on, after, ending = unpack(
    redis.call('HMGET', requests, 'request', writer .. ' request', writer .. ' after', writer .. ' end'))
  if worked_on ~= request then
    return request, '', nil
  end
  return request, after, tonumber(ending)
end

-- Nothing is due while the reader is far behind, or the answer would overflow the stream in its turn.
function operations.due(writer, most_unread)
  local request, after, ending = progress(writer)
  local group = request and not ending and find_group(redis.call('HGET', requests, 'reader'))
  if group and describe()['entries-added'] - (group['entries-read'] or 0) < tonumber(most_unread) then
    return {request, after}
  end
end

function operations.advance(writer, request, after, onwards)
  local latest, place, ending = progress(writer)
  if latest == request and place == after and not ending then
    ending = onwards == '' and redis.call('EXISTS', stream) == 1 and describe()['entries-added'] or ''
    redis.call('HSET', requests, writer .. ' request', request, writer .. ' after', onwards, writer .. ' end', ending)
  end
end

function operations.has_all(writer, reader)
  local _, _, ending = progress(writer)
  local group = find_group(reader)
  return ending and group and group['pending'] == 0 and (group['entries-read'] or 0) >= ending and 1 or 0
end

function operations.remove(...)
  redis.call('XACK', stream, ...)
  redis.call('XDEL', stream, select(2, ...))
end

return operations[ARGV[1]](unpack(ARGV, 2))
