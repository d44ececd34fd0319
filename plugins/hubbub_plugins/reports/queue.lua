-- KEYS: a room's reported lines by when each was first reported; each one's event; each one's reports, as JSON
-- with a line end before each; and the lines lately settled, as 'VERDICT ID'.
-- ARGV: an operation, the seconds for which a line waits, and the operation's arguments.
local order, events, reports, settled = unpack(KEYS)
local seconds = tonumber(ARGV[2])
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local operations = {}

local function digits(number) return string.format('%.0f', number) end
local oldest = digits(now - seconds * 1000000)

local function remove(target)
  redis.call('HDEL', events, target)
  redis.call('HDEL', reports, target)
  return redis.call('ZREM', order, target)
end

local function drop_expired()
  for _, target in ipairs(redis.call('ZRANGEBYSCORE', order, 0, '(' .. oldest, 'LIMIT', 0, 1000)) do
    remove(target)
  end
end

local function read(target)
  return {redis.call('HGET', events, target), redis.call('HGET', reports, target)}
end

-- Returns how many reports the line now has, 0 if this one changes nothing, or -1 if the queue is full.
function operations.add(target, event, opening, report, bare_report, most_lines, most_reports, most_reasons)
  drop_expired()
  local earlier = redis.call('HGET', reports, target) or ''
  local _, count = string.gsub(earlier, '\n', '')
  if count >= tonumber(most_reports) or string.find(earlier, '\n' .. opening, 1, true)
    or redis.call('ZSCORE', settled, 'upheld ' .. target) or redis.call('ZSCORE', settled, 'dismissed ' .. target) then
    return 0
  elseif not redis.call('ZSCORE', order, target) then
    if redis.call('ZCARD', order) >= tonumber(most_lines) then
      return -1
    end
    local last = redis.call('ZRANGE', order, -1, -1, 'WITHSCORES')[2] or 0
    redis.call('ZADD', order, digits(math.max(now, last + 1)), target)
  end
  redis.call('HSET', events, target, event)
  redis.call('HSET', reports, target, earlier .. '\n' .. (count < tonumber(most_reasons) and report or bare_report))
  for _, key in ipairs({order, events, reports}) do
    redis.call('EXPIRE', key, seconds)
  end
  return count + 1
end

function operations.page(after, limit)
  drop_expired()
  local targets, lines = redis.call('ZRANGEBYSCORE', order, '(' .. after, '+inf', 'LIMIT', 0, limit), {}
  for index, target in ipairs(targets) do
    lines[index] = read(target)
  end
  return {redis.call('ZCARD', order), lines, redis.call('ZSCORE', order, targets[#targets] or '')}
end

function operations.settle(target, verdict, most_settled)
  if remove(target) == 0 then
    return false
  end
  redis.call('ZADD', settled, digits(now), verdict .. ' ' .. target)
  redis.call('ZREMRANGEBYRANK', settled, 0, -most_settled - 1)
  redis.call('EXPIRE', settled, seconds)
  return 1
end

-- Takes out one reporter's report, and the line too if no other is left.
function operations.withdraw(target, opening)
  local all = redis.call('HGET', reports, target) or ''
  local first, last = string.find(all, '\n' .. opening, 1, true)
  if not first then
    return 0
  end
  local rest = string.sub(all, 1, first - 1) .. string.sub(all, string.find(all, '\n', last, true) or #all + 1)
  if rest == '' then
    remove(target)
  else
    redis.call('HSET', reports, target, rest)
  end
  return 1
end

operations.read, operations.remove = read, remove
return operations[ARGV[1]](unpack(ARGV, 3))
