-- Reads keys for a backup. DUMP would not do, since one server cannot always load another's.
-- With one argument, whether sorted sets end at their present top, it begins every key at one moment, and
-- returns for each its type, lifetime, end, first items and cursor. With a type, an end and a cursor, it returns
-- one key's next items, a cursor, and whether all that was read before has since been trimmed.
local STEP, STREAM_BYTES, WHOLE_BYTES = 250, 256 * 1024, 4 * 1024 * 1024
local PROBES = {{'hash', 'HLEN'}, {'zset', 'ZCARD'}, {'stream', 'XLEN'}, {'string', 'GET'}, {'list', 'LINDEX', 0}}
local bytes = 0

-- The manual's ACL does not grant the command that would tell.
local function type_of(key)
  for _, probe in ipairs(PROBES) do
    local reply = redis.pcall(probe[2], key, unpack(probe, 3))
    if type(reply) ~= 'table' then
      return probe[1]
    elseif not string.find(reply.err, 'WRONGTYPE') then
      error(reply)
    end
  end
  return 'set'
end

local function add(items, item)
  items[#items + 1] = item
  for _, part in ipairs(item) do
    bytes = bytes + #part + 16
  end
end

-- Adds some items, and returns the next cursor, or false after the last. The first cursor is empty.
local function step(items, key, kind, top, cursor)
  if kind == 'string' then
    add(items, {redis.call('GET', key) or ''})
    return false
  elseif kind == 'hash' or kind == 'set' then
    local width = kind == 'hash' and 2 or 1
    local reply = redis.call(width == 2 and 'HSCAN' or 'SSCAN', key, cursor == '' and 0 or cursor, 'COUNT', STEP)
    for at = 1, #reply[2], width do
      add(items, {unpack(reply[2], at, at + width - 1)})
    end
    return reply[1] ~= '0' and reply[1]
  elseif kind == 'list' then
    local done = tonumber(cursor) or 0
    local found = redis.call('LRANGE', key, -done - STEP, -done - 1)
    for at = #found, 1, -1 do
      add(items, {found[at]})
    end
    return #found == STEP and digits(done + STEP)
  elseif kind == 'zset' then
    -- A rank would slip when members leave, so the cursor is a score and how many of it have been read.
    local score, ties = string.match(cursor == '' and '-inf 0' or cursor, '(%S+) (%d+)')
    local found = redis.call('ZRANGE', key, score, top, 'BYSCORE', 'LIMIT', ties, STEP, 'WITHSCORES')
    for at = 1, #found, 2 do
      add(items, {found[at], found[at + 1]})
      score, ties = found[at + 1], found[at + 1] == score and ties + 1 or 1
    end
    return #found == 2 * STEP and score .. ' ' .. digits(ties)
  end
  local found = redis.call('XRANGE', key, cursor == '' and '-' or '(' .. cursor, top, 'COUNT', STEP)
  for _, entry in ipairs(found) do
    add(items, {entry[1], unpack(entry[2])})
  end
  return #found == STEP and found[STEP][1] ~= top and found[STEP][1]
end

local function read(key, kind, top, cursor, most)
  local items = {}
  while cursor and bytes < most do
    cursor = step(items, key, kind, top, cursor)
  end
  return items, cursor
end

if #ARGV > 1 then
  local key, kind, top, cursor = KEYS[1], unpack(ARGV)
  local trimmed = kind == 'stream' and cursor ~= '' and not redis.call('XRANGE', key, '-', cursor, 'COUNT', 1)[1]
  local items, onwards = read(key, kind, top, cursor, STREAM_BYTES)
  return {items, onwards, trimmed}
end

local begun = {}
for index, key in ipairs(KEYS) do
  local kind, top = redis.call('EXISTS', key) == 1 and type_of(key), '+inf'
  if kind == 'stream' then
    top = (redis.call('XREVRANGE', key, '+', '-', 'COUNT', 1)[1] or {'0-1'})[1]
  elseif kind == 'zset' and ARGV[1] == '1' then
    top = redis.call('ZRANGE', key, -1, -1, 'WITHSCORES')[2]
  end
  begun[index] = kind and {kind, redis.call('PTTL', key), top}
end
-- A stream's entries do not change, so they can wait for later calls.
for _, streams in ipairs({false, true}) do
  for index, about in ipairs(begun) do
    if about and (about[1] == 'stream') == streams then
      about[4], about[5] = read(KEYS[index], about[1], about[3], '', streams and STREAM_BYTES or WHOLE_BYTES)
    end
  end
end
return begun
