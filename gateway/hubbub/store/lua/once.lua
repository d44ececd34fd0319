-- Appends records under an idempotency key, unless the key has been used.
-- KEYS, after the room's: its claims. That sorted set has two members for each use, scored by its time in
-- milliseconds: the digest of the key, and that of the key with its body. A claim is one after the other.
-- ARGV: the claim, its lifetime in seconds, how many a room may have, then the records.
-- With records, returns the log's last stamp, or false if it has not added them. With none, it says why.
local claims, claim, lifetime, most = KEYS[4], ARGV[1], ARGV[2], tonumber(ARGV[3])
local SCAN_STEP, TRIM_STEP = 500, 100
local now = math.floor(microseconds() / 1000)
local horizon = now - lifetime * 1000

local records, deleting = {}, false
for index = 4, #ARGV do
  records[#records + 1], deleting = ARGV[index], deleting or deletes(ARGV[index])
end
if absent[log] or absent[claims] or (deleting and absent[deletions]) then
  return #records == 0 and 'moving'
end

local function key_of(whole)
  return string.sub(whole, 1, #whole / 2)
end

local function body_of(whole)
  return string.sub(whole, #whole / 2 + 1)
end

local function remember(whole, at)
  redis.call('ZADD', claims, 'GT', digits(at), key_of(whole), digits(at), body_of(whole))
end

local function is_live(member)
  return tonumber(redis.call('ZSCORE', claims, member) or 0) > horizon
end

-- The log has each claim beside its event, so a set that was evicted lets no event in twice.
if redis.call('EXISTS', claims) == 0 and redis.call('EXISTS', log) == 1 then
  redis.call('ZADD', claims, 0, '') -- so that a log without claims is read only once
  redis.call('EXPIRE', claims, lifetime)
  local before = '+'
  repeat
    local step, at = redis.call('XREVRANGE', log, before, '-', 'COUNT', SCAN_STEP), 0
    for _, entry in ipairs(step) do
      local found = string.match(string.sub(entry[2][2], -#claim - 8), '^,"o":"(%x+)"}$')
      if found then
        remember(found, string.match(entry[1], '%d+$') / 1000)
      end
    end
    if #step > 0 then
      before, at = '(' .. step[#step][1], string.match(step[#step][1], '%d+$') / 1000
    end
  until #step < SCAN_STEP or at < horizon
end

local obstacle
if is_live(body_of(claim)) then
  obstacle = 'repeat'
elseif is_live(key_of(claim)) then
  obstacle = 'conflict'
elseif redis.call('ZCOUNT', claims, '(' .. digits(horizon), '+inf') >= 2 * most then
  obstacle = 'full'
end
if #records == 0 then
  return obstacle or 'new'
elseif obstacle then
  return false
end

-- A user who may not publish is stopped here. The claim comes last, so that it never stands without its event.
publish(log .. ':nobody', '')
records[#records] = string.sub(records[#records], 1, -2) .. ',"o":"' .. claim .. '"}'
local stamp = append(records)
remember(claim, now)
redis.call('EXPIRE', claims, lifetime)
local expired = redis.call('ZCOUNT', claims, '-inf', digits(horizon))
if expired > 0 then
  redis.call('ZREMRANGEBYRANK', claims, 0, math.min(expired, TRIM_STEP) - 1)
end
return stamp
