-- Who sits in which of a room's buckets. KEYS, after the room's:
--   seats    user -> 'BUCKET[t] NODE:UNTIL …'. A user is a viewer while any node holds the seat; t is talkative
--   leases   user -> when the seat is forgotten
--   viewers  the viewers in name order, for paging
--   talkers  user -> when last found talkative
--   sizes    BUCKET -> viewers; tBUCKET -> talkative ones; seen, since -> the last call, and the last lapse in calls
-- ARGV: this node, the lease in ms, the capacity, then for each change: its kind, a subject and a bucket.
-- Returns sizes, merged, and for each change the subject's bucket, NONE or TALKATIVE.
local seats, leases, viewers, talkers, sizes = unpack(KEYS, 4)
local node, lease, capacity = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local now = math.floor(microseconds() / 1000)
local NONE, TALKATIVE = -1, -2
local MAX_TALKERS, EXPIRED_AT_ONCE = 10000, 2000
local ALIAS_LIFETIME = math.max(600000, 3 * lease)

-- While a cluster moves the room, seats that are not on this shard are given out but not recorded.
local unrecorded = absent[seats] or absent[leases] or absent[viewers] or absent[sizes]

local function seat_of(user)
  local bucket, mark, holders = string.match(redis.call('HGET', seats, user) or '', '^(%d+)(t?)(.*)$')
  return {user = user, bucket = bucket and surviving(bucket), mark = mark or '', holders = holders or ''}
end

local function number_in(field)
  return tonumber(redis.call('HGET', sizes, field) or 0)
end

local function add(field, change)
  if redis.call('HINCRBY', sizes, field, change) <= 0 then
    redis.call('HDEL', sizes, field)
  end
end

local function count(seat, change)
  if unrecorded then
    return
  end
  add(seat.bucket, change)
  if seat.mark ~= '' then
    add('t' .. seat.bucket, change)
  end
  if change > 0 then
    redis.call('ZADD', viewers, 0, seat.user)
  else
    redis.call('ZREM', viewers, seat.user)
  end
end

local function save(seat, renew)
  if unrecorded then
    return tonumber(seat.bucket)
  end
  redis.call('HSET', seats, seat.user, seat.bucket .. seat.mark .. seat.holders)
  if renew then
    redis.call('ZADD', leases, now + lease, seat.user)
  end
  return tonumber(seat.bucket)
end

-- The seat's holders, without this node and without any that have stopped renewing it.
local function other_holders(seat)
  return (string.gsub(seat.holders, ' (%w+):(%d+)', function(holder, held_until)
    return (holder == node or tonumber(held_until) < now) and ''
  end))
end

-- A seat that some node holds stays where it is. Otherwise `choose` gives its bucket, or a refusal.
local function hold(user, choose)
  local seat = seat_of(user)
  if seat.holders == '' then
    seat.mark = redis.call('ZSCORE', talkers, user) and 't' or ''
    local bucket = choose(seat)
    if type(bucket) == 'number' then
      return bucket
    end
    seat.bucket = bucket
    count(seat, 1)
  end
  seat.holders = other_holders(seat) .. ' ' .. node .. ':' .. digits(now + lease)
  return save(seat, true)
end

local function if_space(bucket)
  return bucket and number_in(bucket) < capacity and bucket
end

local changes = {}

function changes.keep(user, wanted)
  return hold(user, function() return surviving(wanted) end)
end

function changes.take(user, wanted)
  return hold(user, function() return if_space(surviving(wanted)) or NONE end)
end

function changes.claim(user, wanted)
  return hold(user, function(seat)
    return if_space(seat.bucket) or (seat.mark ~= '' and TALKATIVE) or if_space(surviving(wanted)) or NONE
  end)
end

function changes.release(user)
  local seat = seat_of(user)
  if seat.holders == '' then
    return NONE
  end
  seat.holders = other_holders(seat)
  if seat.holders == '' then
    count(seat, -1)
  end
  -- The lease is left as it is: the other holders may be nodes that have died.
  return save(seat, false)
end

function changes.speak(user, wanted)
  local seat = seat_of(user)
  if seat.holders ~= '' then
    return tonumber(seat.bucket)
  end
  -- A remembered bucket that has emptied would leave the sender talking to no one.
  if not (seat.bucket and number_in(seat.bucket) > 0) then
    seat.bucket = surviving(wanted)
  end
  return tonumber(seat.bucket) == NONE and NONE or save(seat, true)
end

function changes.talk(user)
  if unrecorded or absent[talkers] then
    return NONE
  end
  redis.call('ZADD', talkers, now, user)
  redis.call('ZREMRANGEBYRANK', talkers, 0, -MAX_TALKERS - 1)
  redis.call('EXPIRE', talkers, retention)
  local seat = seat_of(user)
  if seat.holders == '' or seat.mark ~= '' then
    return NONE
  end
  seat.mark = 't'
  add('t' .. seat.bucket, 1)
  return save(seat, false)
end

function changes.merge(source, target)
  -- After an outage or a reset, buckets only look thin until every node has renewed its seats.
  local settled = now - number_in('since') >= lease / 2 and not (unrecorded or absent[merged])
  local moving, staying = number_in(source), number_in(target)
  if not settled or source == target or moving == 0 or staying == 0 or moving + staying > capacity then
    return NONE
  end
  append({'{"m":[' .. source .. ',' .. target .. ']}'})
  redis.call('HSET', merged, source, target .. ' ' .. digits(now + ALIAS_LIFETIME))
  add(target, moving)
  add('t' .. target, number_in('t' .. source))
  redis.call('HDEL', sizes, source, 't' .. source)
  return tonumber(target)
end

-- Keeps the log alive, as a read would, and gives its last stamp.
function changes.watch(if_silent)
  if redis.call('EXISTS', log) == 0 then
    return NONE -- This script runs in a full store too, so it starts no log.
  end
  local newest, stamp = top()
  redis.call('EXPIRE', log, newest > 0 and retention or if_silent)
  redis.call('EXPIRE', deletions, retention)
  return stamp
end

function changes.find(user)
  return tonumber(seat_of(user).bucket) or NONE
end

-- If some of these keys were evicted, the rest would count wrongly for good. Nodes put seats back.
if not unrecorded then
  local counted, fields = 0, redis.call('HGETALL', sizes)
  for index = 1, #fields, 2 do
    counted = counted + (tonumber(fields[index]) and fields[index + 1] or 0)
  end
  if counted ~= redis.call('ZCARD', viewers) or redis.call('HLEN', seats) ~= redis.call('ZCARD', leases)
    or counted > redis.call('HLEN', seats) then
    redis.call('DEL', seats, leases, viewers, sizes)
  end
end

-- A bounded share at a time, so that a dead node's crowd does not block the store.
for _, user in ipairs(redis.call('ZRANGEBYSCORE', leases, '-inf', now, 'LIMIT', 0, EXPIRED_AT_ONCE)) do
  local seat = seat_of(user)
  if seat.holders ~= '' then
    count(seat, -1)
  end
  redis.call('HDEL', seats, user)
  redis.call('ZREM', leases, user)
end

local aliases = redis.call('HGETALL', merged)
for index = 1, #aliases, 2 do
  if tonumber(string.match(aliases[index + 1], '%d+$')) < now then
    redis.call('HDEL', merged, aliases[index])
  end
end

if #ARGV > 3 and not unrecorded then
  if now - number_in('seen') > lease / 2 then
    redis.call('HSET', sizes, 'since', digits(now))
  end
  redis.call('HSET', sizes, 'seen', digits(now))
end
local results = {}
for index = 4, #ARGV, 3 do
  results[#results + 1] = changes[ARGV[index]](ARGV[index + 1], ARGV[index + 2])
end
if #results > 0 then
  -- These expire together, a lease after the last seat could have.
  for _, key in ipairs({seats, leases, viewers, sizes, merged}) do
    redis.call('PEXPIREAT', key, digits(now + 2 * lease))
  end
end
return {redis.call('HGETALL', sizes), redis.call('HGETALL', merged), results}
