-- Who sits in which of a room's buckets.
--   seats   user -> 'BUCKET NODE NODE ...'; a user counts as a viewer while any node holds the seat
--   leases  user -> when the seat is forgotten
--   sizes   bucket -> viewers
-- ARGV: this node, the lease in ms, the capacity, then for each change: its kind, a user and a bucket.
-- Returns the sizes, and for each change the user's bucket, or -1 if there is none.
local seats, leases, sizes = KEYS[1], KEYS[2], KEYS[3]
local holder, lease, capacity = ' ' .. ARGV[1] .. ';', tonumber(ARGV[2]), tonumber(ARGV[3])
local now = math.floor(microseconds() / 1000)

local function seat_of(user)
  local seat = redis.call('HGET', seats, user)
  if not seat then
    return nil, ''
  end
  return string.match(seat, '^(%d+)(.*)$')
end

local function resize(bucket, change)
  if redis.call('HINCRBY', sizes, bucket, change) <= 0 then
    redis.call('HDEL', sizes, bucket)
  end
end

local function has_space(bucket)
  return tonumber(redis.call('HGET', sizes, bucket) or 0) < capacity
end

local function save(user, bucket, holders)
  redis.call('HSET', seats, user, bucket .. holders)
  redis.call('ZADD', leases, now + lease, user)
  return tonumber(bucket)
end

local function hold(user, wanted, firm)
  local bucket, holders = seat_of(user)
  if holders == '' then
    if firm or not (bucket and has_space(bucket)) then
      bucket = wanted
    end
    if not firm and not has_space(bucket) then
      return -1
    end
    resize(bucket, 1)
  end
  return save(user, bucket, string.find(holders, holder, 1, true) and holders or holders .. holder)
end

local changes = {}

function changes.claim(user, wanted)
  return hold(user, wanted, false)
end

function changes.keep(user, wanted)
  return hold(user, wanted, true)
end

function changes.release(user)
  local bucket, holders = seat_of(user)
  local first, last = string.find(holders, holder, 1, true)
  if not first then
    return -1
  end
  holders = string.sub(holders, 1, first - 1) .. string.sub(holders, last + 1)
  if holders == '' then
    resize(bucket, -1)
  end
  -- The lease is left as it is: the other holders may be nodes that have died.
  redis.call('HSET', seats, user, bucket .. holders)
  return tonumber(bucket)
end

function changes.speak(user, wanted)
  local bucket, holders = seat_of(user)
  if holders ~= '' then
    return tonumber(bucket)
  end
  -- A remembered bucket that has emptied would leave the sender talking to no one.
  if not (bucket and redis.call('HEXISTS', sizes, bucket) == 1) then
    bucket = wanted
  end
  return bucket == '-1' and -1 or save(user, bucket, '')
end

-- A bounded share at a time, so that a dead node's crowd does not block the store.
for _, user in ipairs(redis.call('ZRANGEBYSCORE', leases, '-inf', now, 'LIMIT', 0, 2000)) do
  local bucket, holders = seat_of(user)
  if holders ~= '' then
    resize(bucket, -1)
  end
  redis.call('HDEL', seats, user)
  redis.call('ZREM', leases, user)
end

local results = {}
for index = 4, #ARGV, 3 do
  results[#results + 1] = changes[ARGV[index]](ARGV[index + 1], ARGV[index + 2])
end
if #results > 0 then
  -- The three keys expire together, a lease after the last seat could have.
  for _, key in ipairs(KEYS) do
    redis.call('PEXPIREAT', key, now + 2 * lease)
  end
end
return {redis.call('HGETALL', sizes), results}
