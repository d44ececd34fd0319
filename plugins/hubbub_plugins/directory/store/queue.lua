-- One source's queue for one index. Each update has a stamp: the store's clock in microseconds, made
-- unique. An entry is a JSON array of updates; its id is the stamp of the last, and `n` is their number.
local entries, state, dead = KEYS[1], KEYS[2], KEYS[3]
local MAX_BYTES = 2 ^ 20

local function whole(number) return string.format('%.0f', number) end
local function get(name) return tonumber(redis.call('HGET', state, name)) or 0 end
local function add(name, amount) redis.call('HINCRBY', state, name, whole(amount)) end

local function now()
  local time = redis.call('TIME')
  return time[1] * 1e6 + time[2]
end

-- The first entry that ends behind a stamp: its first and last stamps, and its JSON.
local function next_entry(after)
  local entry = redis.call('XRANGE', entries, whole(after + 1), '+', 'COUNT', 1)[1]
  if entry then
    local last = tonumber(entry[1]:match('%d+'))
    return last - entry[2][2] + 1, last, entry[2][4]
  end
end

local function append(count, json)
  local last = math.max(get('stamp') + 1, now()) + count - 1
  redis.call('XADD', entries, whole(last) .. '-0', 'n', count, 'j', json)
  redis.call('HSET', state, 'stamp', whole(last))
  add('pending', count)
  add('bytes', #json)
end

local operations = {}

-- All or none. Then come each entry's count and JSON.
function operations.push(max_bytes)
  if get('bytes') >= tonumber(max_bytes) then return false end
  for at = 3, #ARGV, 2 do append(tonumber(ARGV[at]), ARGV[at + 1]) end
  return get('stamp')
end

function operations.peek(wanted)
  local done = get('done')
  local found, after, count, bytes = {}, done, 0, 0
  while count < tonumber(wanted) and bytes < MAX_BYTES do
    local first, last, json = next_entry(after)
    if not first then break end
    found[#found + 1] = {first, json}
    after, count, bytes = last, count + last - math.max(done, first - 1), bytes + #json
  end
  return {done, found}
end

-- Then come each dead letter's JSON and reason.
function operations.settle(done, through, count)
  local first, last, json = next_entry(0)
  -- Another writer came first, or the queue has been lost or dropped since it was read.
  if get('done') ~= tonumber(done) or not first or first > tonumber(through) then return end
  while last and last <= tonumber(through) do
    redis.call('XDEL', entries, whole(last) .. '-0')
    add('bytes', -#json)
    first, last, json = next_entry(last)
  end
  for at = 5, #ARGV, 2 do
    redis.call('XADD', dead, '*', 'j', ARGV[at], 'reason', ARGV[at + 1])
    add('bytes', #ARGV[at])
  end
  add('pending', -count)
  add('written', count - (#ARGV - 4) / 2)
  redis.call('HSET', state, 'done', through)
  redis.call('HDEL', state, 'problem')
end

function operations.status()
  local first = next_entry(0)
  local oldest = first and math.max(first, get('done') + 1) or 0
  return {
    get('pending'), get('written'), redis.call('XLEN', dead), get('bytes'), get('stamp'), oldest,
    first and math.max(0, now() - oldest) or 0, redis.call('HGET', state, 'problem'),
  }
end

-- Takes some of the dead letters up to an id out, and queues them again if told to.
function operations.exhume(through, replay)
  local letters, bytes = {}, 0
  while #letters < 500 and bytes < MAX_BYTES do
    local letter = redis.call('XRANGE', dead, '-', through, 'COUNT', 1)[1]
    if not letter then break end
    redis.call('XDEL', dead, letter[1])
    letters[#letters + 1], bytes = letter[2][2], bytes + #letter[2][2]
  end
  if #letters == 0 then return 0 end
  add('bytes', -bytes)
  if replay == '1' then append(#letters, '[' .. table.concat(letters, ',') .. ']') end
  return #letters
end

function operations.destroy() redis.call('UNLINK', entries, state, dead) end

return operations[ARGV[1]](ARGV[2], ARGV[3], ARGV[4])
