-- Who sits in which of a room's buckets. KEYS, after the room's:
--   seats    user -> 'BUCKET[t] NODE:UNTIL …'. A user is a viewer while any node holds the seat; t is talkative.
--            UNTIL is the node's term (see lease.py), or from a node of release 0.1 a time
--   leases   user -> the greatest UNTIL, or with no holder when the seat is forgotten
--   viewers  the viewers in name order, for paging
--   talkers  user -> when last found talkative
--   sizes    BUCKET -> viewers; tBUCKET -> talkative ones; and these times: since -> this record began;
--            thinned -> a lapsed term was cleared; told -> nodes heard of a count; seen -> release 0.1 wrote;
--            called -> the roll was called. teller -> the term that last told, until another has told too.
--            server -> the run of the server that last had this record
-- ARGV: this node, its term, the lease and the record's lifetime in ms, the capacity, then for each change:
-- its kind, a subject and a bucket. Returns sizes, merged, for each change the subject's bucket, NONE or
-- TALKATIVE, the terms that hold seats, whether release 0.1 has lately written, `unrecorded`, the ms left of
-- a roll call, what was published that nodes must not miss, and the result of `flush_notes`.
local seats, leases, viewers, talkers, sizes = unpack(KEYS, 4)
local node, term = ARGV[1], ARGV[2]
local lease, lifetime, capacity = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
local FIRST_CHANGE, BEFORE_TERMS = 6, 2 ^ 50
local now = math.floor(microseconds() / 1000)
local NONE, TALKATIVE = -1, -2
local MAX_TALKERS, EXPIRED_AT_ONCE = 10000, 2000
local ROLL_CALL_LASTS = 1500
local ALIAS_LIFETIME = math.max(600000, 3 * lease)

-- While a cluster moves the room, seats that are not on this shard are given out but not recorded.
-- See loose_seats.py.
local unrecorded = absent[seats] or absent[leases] or absent[viewers] or absent[sizes]

local function seat_of(user)
  local bucket, mark, holders = string.match(redis.call('HGET', seats, user) or '', '^(%d+)(t?)(.*)$')
  return {user = user, bucket = bucket and surviving(bucket), mark = mark or '', holders = holders or ''}
end

local function as_table(fields)
  local values = {}
  for index = 1, #fields, 2 do
    values[fields[index]] = tonumber(fields[index + 1])
  end
  return values
end

local numbers = as_table(redis.call('HGETALL', sizes))

local function number_in(field)
  return numbers[field] or 0
end

local function note_time(field)
  numbers[field] = now
  redis.call('HSET', sizes, field, digits(now))
end

local recounted, opened, has_merged
local notices = {}

local function announce(notice)
  notices[#notices + 1] = notice
  return publish(log, notice)
end

local function roll_call_left()
  local left = number_in('called') + ROLL_CALL_LASTS - now
  return left <= ROLL_CALL_LASTS and math.max(left, 0) or 0 -- another shard's clock may be ahead
end

local function add(field, change)
  local total = redis.call('HINCRBY', sizes, field, change)
  numbers[field] = total > 0 and total or nil
  if total <= 0 then
    redis.call('HDEL', sizes, field)
  end
  return total
end

local function count(seat, change)
  if journal then
    note(unrecorded and {type = 'gap'} or {type = change > 0 and 'join' or 'leave', user = seat.user})
  end
  if unrecorded then
    return
  end
  recounted, opened = true, add(seat.bucket, change) == change or opened
  if seat.mark ~= '' then
    add('t' .. seat.bucket, change)
  end
  if change > 0 then
    redis.call('ZADD', viewers, 0, seat.user)
  else
    redis.call('ZREM', viewers, seat.user)
  end
end

local function save(seat)
  if unrecorded then
    return tonumber(seat.bucket)
  end
  local kept_until = seat.holders == '' and now + lease or 0
  for held_until in string.gmatch(seat.holders, ':(%d+)') do
    kept_until = math.max(kept_until, tonumber(held_until))
  end
  redis.call('HSET', seats, seat.user, seat.bucket .. seat.mark .. seat.holders)
  redis.call('ZADD', leases, digits(kept_until), seat.user)
  return tonumber(seat.bucket)
end

-- The seat's holders, without one that is named by its node or its term, and any whose time has passed.
local function holders_but(seat, leaving)
  return (string.gsub(seat.holders, ' (%w+):(%d+)', function(holder, held_until)
    return (holder == leaving or held_until == leaving or tonumber(held_until) < now) and ''
  end))
end

-- A bounded share at a time, so that a dead node's crowd does not block the store.
local function clear(from, to)
  for _, user in ipairs(redis.call('ZRANGEBYSCORE', leases, from, to, 'LIMIT', 0, EXPIRED_AT_ONCE)) do
    local seat = seat_of(user)
    local was_held = seat.holders ~= ''
    seat.holders = holders_but(seat, to)
    if seat.holders ~= '' then
      save(seat)
    else
      if was_held then
        count(seat, -1)
      end
      redis.call('HDEL', seats, user)
      redis.call('ZREM', leases, user)
    end
  end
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
  seat.holders = holders_but(seat, node) .. ' ' .. node .. ':' .. term
  return save(seat)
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
  seat.holders = holders_but(seat, node)
  if seat.holders == '' then
    count(seat, -1)
  end
  return save(seat)
end

function changes.clear(lapsed)
  if not unrecorded then
    clear(lapsed, lapsed)
    note_time('thinned')
  end
  return NONE
end

function changes.speak(user, wanted)
  local seat = seat_of(user)
  if seat.holders ~= '' then
    return tonumber(seat.bucket)
  end
  -- A remembered bucket may have emptied, or be older than a seat that is about to be put back.
  if tonumber(wanted) ~= NONE then
    seat.bucket = surviving(wanted)
  elseif not (seat.bucket and number_in(seat.bucket) > 0) or roll_call_left() > 0 then
    return NONE
  end
  return save(seat)
end

function changes.call()
  announce('seats')
  if not unrecorded then
    note_time('called')
  end
  return NONE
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
  return save(seat)
end

function changes.merge(source, target)
  -- After an outage or a reset, buckets only look thin until every node has put its seats back.
  local unsettled_at = math.max(number_in('since'), number_in('thinned'))
  local settled = now - unsettled_at >= lease / 2 and not (unrecorded or absent[merged])
  local moving, staying = number_in(source), number_in(target)
  if not settled or source == target or moving == 0 or staying == 0 or moving + staying > capacity then
    return NONE
  end
  append({'{"m":[' .. source .. ',' .. target .. ']}'})
  redis.call('HSET', merged, source, target .. ' ' .. digits(now + ALIAS_LIFETIME))
  has_merged = true
  add(target, moving)
  add('t' .. target, number_in('t' .. source))
  add(source, -moving)
  add('t' .. source, -number_in('t' .. source))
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
  local counted, seated = 0, redis.call('HLEN', seats)
  for field, value in pairs(numbers) do
    counted = counted + (tonumber(field) and value or 0)
  end
  if counted ~= redis.call('ZCARD', viewers) or seated ~= redis.call('ZCARD', leases) or counted > seated then
    redis.call('DEL', seats, leases, viewers, sizes)
    numbers = {}
  elseif seated > 0 then
    clear('-inf', digits(now))
  end
end

local aliases = redis.call('HGETALL', merged)
for index = 1, #aliases, 2 do
  if tonumber(string.match(aliases[index + 1], '%d+$')) < now then
    redis.call('HDEL', merged, aliases[index])
  end
end

local results = {}
if #ARGV >= FIRST_CHANGE and not (unrecorded or numbers.since) then
  note_time('since')
  -- Nodes follow a room that has no record, and whoever began this one may not know that there was another.
  local kind = ARGV[FIRST_CHANGE]
  if (kind == 'speak' or kind == 'release') and announce('seats') > 0 then
    note_time('called')
  end
end
-- A record that has come from a file, a replica or another shard may lack seats.
local server = tonumber(string.match(writer, '^%x+%f[.]') or '0', 16)
if numbers.since and not unrecorded and numbers.server ~= server then
  redis.call('HSET', sizes, 'server', digits(server))
  if numbers.server then
    changes.call()
  end
end
for index = FIRST_CHANGE, #ARGV, 3 do
  results[#results + 1] = changes[ARGV[index]](ARGV[index + 1], ARGV[index + 2])
end

local terms, after = {}, BEFORE_TERMS
while true do
  after = redis.call('ZRANGEBYSCORE', leases, '(' .. digits(after), '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
  if not after then
    break
  end
  terms[#terms + 1] = tonumber(after)
end

-- Other nodes look at a room's seats again only when they are told to.
if opened then
  announce('opened ' .. node)
elseif recounted and now - number_in('told') > lease / 6 then
  redis.call('HSET', sizes, 'told', digits(now), 'teller', term)
  publish(log, 'counted ' .. node)
elseif recounted and numbers.teller and numbers.teller ~= tonumber(term) then
  -- A node ignores its own notice, so the one that told must hear once from another.
  redis.call('HDEL', sizes, 'teller')
  publish(log, 'counted ' .. node)
end

local fields = {}
for field, value in pairs(numbers) do
  fields[#fields + 1], fields[#fields + 2] = field, value
end
if #results > 0 then
  local ends = digits(now + (#terms > 0 and lifetime or 2 * lease))
  for _, key in ipairs({seats, leases, viewers, sizes, merged}) do
    redis.call('PEXPIREAT', key, ends)
  end
end
local timed = now - number_in('seen') < 2 * lease
aliases = (#aliases > 0 or has_merged) and redis.call('HGETALL', merged) or aliases
return {
  fields, aliases, results, terms, timed, unrecorded or false, roll_call_left(), notices,
  flush_notes(log_size, retention),
}
