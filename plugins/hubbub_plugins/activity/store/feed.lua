#!lua flags=allow-oom
-- The feed is one hash, so that it is written, moved and lost as a whole. It has a bound of its own, and
-- must learn of deletions, so it runs in a full store too. ARGV[1] names what to do. The hash's fields:
--   first, last, bytes   the chunks that are kept, and their size
--   c N, m N             a chunk's rows; and its stamp, size and count of rows, which outlast it by a chunk
--   d SUBJECT, t N       a deletion's chunk and stamp; and the subjects of a chunk's deletions
--   deleted              the last chunk that has a deletion
--   turn, at, mark       the writer's token for its next write, the time of its last, and the store's history
--   r ROOM, p ROOM USER  the writer's places in a room's log and journal; and a viewer
--   e USER, w NAME       an erasure that the writer must still apply; and a webhook's cursor
local feed, action = KEYS[1], table.remove(ARGV, 1)
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local PAGE_BYTES, PAGE_CHUNKS, TRIMMED_AT_ONCE = 256 * 1024, 500, 2000

local function get(field)
  return redis.call('HGET', feed, field)
end

local function set(field, value)
  redis.call('HSET', feed, field, type(value) == 'number' and string.format('%.0f', value) or value)
end

local function about(chunk)
  local stamp, size, count = string.match(get('m ' .. chunk) or '', '(%d+) (%d+) (%d+)')
  return tonumber(stamp), tonumber(size), tonumber(count)
end

local first, last = tonumber(get('first')), tonumber(get('last'))
local actions = {}

-- Makes the caller the only writer, and starts the feed with the given mark if there is none.
function actions.claim(turn, mark)
  if not last then
    redis.call('HSET', feed, 'first', 1, 'last', 0, 'bytes', 0, 'mark', mark)
    set('m 0', string.format('%.0f 0 0', now))
    set('at', now)
  end
  set('turn', turn)
  return {now, tonumber(get('at')), get('mark')}
end

local function drop(chunk)
  for subject in string.gmatch(get('t ' .. chunk) or '', '[^\n]+') do
    if tonumber(string.match(get('d ' .. subject) or '', '^%d+')) == chunk then
      redis.call('HDEL', feed, 'd ' .. subject)
    end
  end
  redis.call('HDEL', feed, 'c ' .. chunk, 't ' .. chunk, 'm ' .. chunk - 1)
end

-- Five settings are followed by steps of three arguments each. Returns the time, or nil to a former writer.
function actions.write()
  local turn, next_turn, retention, max_bytes, lifetime = unpack(ARGV, 1, 5)
  if get('turn') ~= turn then
    return false
  end
  local bytes = tonumber(get('bytes'))
  for index = 6, #ARGV, 3 do
    local step, name, value = unpack(ARGV, index, index + 2)
    if step == 'set' then
      set(name, value)
    elseif step == 'unset' then
      redis.call('HDEL', feed, name)
    elseif step == 'chunk' then
      local stamp = math.max(now, about(last) + 1)
      last, bytes = last + 1, bytes + string.match(name, '^%d+')
      set('c ' .. last, value)
      set('m ' .. last, string.format('%.0f %s', stamp, name))
    elseif step == 'deletion' then
      set('d ' .. name, last .. ' ' .. value)
      set('t ' .. last, (get('t ' .. last) or '') .. name .. '\n')
      set('deleted', last)
    end
  end
  for chunk = first, math.min(last, first + TRIMMED_AT_ONCE) do
    local stamp, size = about(chunk)
    if bytes <= tonumber(max_bytes) and stamp >= now - retention then
      break
    end
    drop(chunk)
    first, bytes = chunk + 1, bytes - size
  end
  for field, value in pairs({first = first, last = last, bytes = bytes, at = now, turn = next_turn}) do
    set(field, value)
  end
  redis.call('EXPIRE', feed, lifetime)
  return now
end

-- The last chunk that a reader can have had, if its cursor is from a history that is lost or trimmed.
local function last_before(stamp)
  local low, high = first - 1, stamp > now and first - 1 or last
  while low < high do
    local middle = math.ceil((low + high) / 2)
    if about(middle) <= stamp then
      low = middle
    else
      high = middle - 1
    end
  end
  return low
end

-- Takes a cursor's chunk, stamp and rows read, and how many rows are wanted. Returns whether there is a gap,
-- the cursor to start from, the last chunk and the last with a deletion, and then each chunk's stamp and rows.
function actions.read(chunk, stamp, index, wanted)
  chunk, stamp, index, wanted = tonumber(chunk), tonumber(stamp), tonumber(index), tonumber(wanted)
  if not last then
    return {stamp > 0 and 1 or 0, {0, 0, 0}, 0, 0, {}}
  end
  local gap = 0
  if about(chunk) ~= stamp or (index > 0 and chunk < first) then
    gap = (stamp > 0 or (chunk == 0 and first > 1)) and 1 or 0
    chunk, index = last_before(stamp), 0
    stamp = about(chunk)
  end
  local chunks, bytes, from = {}, 0, index > 0 and chunk or chunk + 1
  wanted = wanted + index
  for each = from, math.min(last, from + PAGE_CHUNKS) do
    if wanted <= 0 or bytes >= PAGE_BYTES then
      break
    end
    local its_stamp, size, count = about(each)
    chunks[#chunks + 1], bytes, wanted = {each, its_stamp, get('c ' .. each)}, bytes + size, wanted - count
  end
  return {gap, {chunk, stamp, index}, last, tonumber(get('deleted')) or 0, chunks}
end

-- Sets a field, but starts no feed.
function actions.note(field, value)
  return last and redis.call('HSET', feed, field, value) or false
end

-- Gives a chunk other rows, unless it has gone.
function actions.replace(chunk, stamp, rows)
  chunk = tonumber(chunk)
  return last and chunk >= first and about(chunk) == tonumber(stamp) and redis.call('HSET', feed, 'c ' .. chunk, rows)
end

-- The writer must claim the feed again before it writes, and so meets the order.
function actions.order(user, order)
  return redis.call('HSET', feed, 'e ' .. user, order, 'turn', '')
end

function actions.now()
  return now
end

return actions[action](unpack(ARGV, 1, math.min(#ARGV, 5)))
