-- Put before a script that adds to a room's journal: a stream with a log's ids, each entry a list of items.
-- It is the script's last key, and is not named at all while no plugin reads journals.
local journal = string.sub(KEYS[#KEYS], -9) == '}:journal' and table.remove(KEYS)
local noted = {}

local function add_to_journal(items, size, seconds)
  local last = redis.call('XREVRANGE', journal, '+', '-', 'COUNT', 1)[1]
  local offset, stamp = string.match(last and last[1] or '0-0', '(%d+)-(%d+)')
  local id = digits(offset + 1) .. '-' .. digits(math.max(microseconds(), stamp + 1))
  redis.call('XADD', journal, 'MAXLEN', size + 1, id, 'r', '{"e":' .. items .. '}')
  redis.call('EXPIRE', journal, seconds)
end

local function note(item)
  noted[#noted + 1] = item
end

-- Returns false with nothing to add, 1 once it is added, or the items if the journal is on another shard.
local function flush_notes(size, seconds)
  if not (journal and noted[1]) then
    return false
  elseif absent[journal] then
    return cjson.encode(noted)
  end
  add_to_journal(cjson.encode(noted), size, seconds)
  return 1
end

