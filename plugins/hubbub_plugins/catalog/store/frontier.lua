-- One site's frontier and rate limit. ARGV[1] names the operation. Times are the store's, in milliseconds.
--
-- A site has one turn: whoever holds it may send one request, and the next turn comes an interval after that
-- request has ended. So however late a worker is, the site never sees two requests closer than the interval.
local state, queue, leases, seen, done, tries, counts, errors, recent, robots, alerts = unpack(KEYS)
local MAX_ERRORS, RECENT, MAX_BACKOFF, DAY = 200, 30, 600000, 86400
local time = redis.call('TIME')
local now = time[1] * 1000 + math.ceil(time[2] / 1000)
local operations = {}

local function get(field) return tonumber(redis.call('HGET', state, field)) or 0 end
local function set(field, number) redis.call('HSET', state, field, string.format('%.0f', number)) end
local function is_running(crawl) return get('crawl') == tonumber(crawl) and get('finished') == 0 end
local function holds_turn(token) return redis.call('HGET', state, 'holder') == token end
local function pause(interval) return math.max(tonumber(interval), get('delay'), get('backoff')) end

-- A job is "KIND DEPTH CHAIN REDIRECTS URL".
local function parse(job)
  local kind, depth, url = string.match(job, '^(%a+) (%d+) %d+ %d+ (.*)$')
  return url, tonumber(depth), kind
end

local function enqueue(job)
  local _, depth, kind = parse(job)
  redis.call('ZADD', queue, ({sitemap = -1, recheck = 1000})[kind] or depth, job)
end

-- A URL that turns out to be nearer the start is queued again, since more of its links are then in reach.
function operations.add(crawl, limit, ...)
  if not is_running(crawl) then return end
  for _, job in ipairs({...}) do
    local url, depth = parse(job)
    local known = tonumber(redis.call('HGET', seen, url))
    if not known and url ~= '' and redis.call('HLEN', seen) >= tonumber(limit) then
      redis.call('HINCRBY', counts, 'over_limit', 1)
    elseif not known or depth < known then
      if url ~= '' then redis.call('HSET', seen, url, depth) end
      enqueue(job)
    end
  end
end

-- `rest` is how long ago the last crawl must have ended; negative is never. A new definition starts at once.
function operations.start(revision, rest, limit, ...)
  revision, rest = tonumber(revision), tonumber(rest)
  local is_due = get('finished') > 0 and rest >= 0 and now >= get('finished') + rest
  if revision > get('revision') or (revision == get('revision') and is_due) then
    redis.call('UNLINK', unpack(KEYS, 2))
    redis.call('HDEL', state, 'finished', 'stopped', 'delay')
    set('revision', revision)
    set('crawl', math.max(now, get('crawl') + 1))
    operations.add(get('crawl'), limit, ...)
  end
  return get('crawl')
end

function operations.claim(revision, token, lease, interval)
  local crawl = get('crawl')
  if tonumber(revision) ~= get('revision') or get('finished') > 0 then return {'idle'} end
  for _, job in ipairs(redis.call('ZRANGEBYSCORE', leases, '-inf', now, 'LIMIT', 0, 100)) do
    redis.call('ZREM', leases, job)
    enqueue(job)
  end
  local job
  repeat
    job = redis.call('ZRANGE', queue, 0, 0)[1]
    if not job then return redis.call('ZCARD', leases) == 0 and {'drained', crawl} or {'wait', 200} end
    local url, depth, kind = parse(job)
    local is_overtaken = url ~= '' and depth > tonumber(redis.call('HGET', seen, url))
    if is_overtaken then redis.call('ZREM', queue, job) end
    if kind == 'recheck' and redis.call('ZCARD', leases) > 0 then return {'wait', 200} end
  until not is_overtaken
  if now < get('next_turn') then
    local is_held = redis.call('HEXISTS', state, 'holder') == 1
    return {'wait', math.min(get('next_turn') - now, is_held and math.max(pause(interval), 50) or math.huge)}
  end
  redis.call('HSET', state, 'holder', token)
  set('next_turn', now + lease + pause(interval))
  redis.call('ZREM', queue, job)
  redis.call('ZADD', leases, now + lease, job)
  return {'turn', crawl, job, redis.call('HINCRBY', tries, job, 1), now}
end

function operations.renew(token, job, lease, interval)
  if holds_turn(token) then set('next_turn', math.max(get('next_turn'), now + lease + pause(interval))) end
  redis.call('ZADD', leases, 'XX', now + lease, job)
  return redis.call('ZSCORE', leases, job) and 1 or 0
end

-- `factor` scales the back-off: above 1 when the site pushed back, and 0 if no request was sent.
function operations.release(token, interval, factor, retry_after)
  local wait = 0
  if tonumber(factor) > 0 then
    local least = tonumber(factor) > 1 and math.max(2 * pause(interval), 1000) or 0
    set('backoff', math.floor(math.min(math.max(get('backoff') * factor, least), MAX_BACKOFF)))
    wait = math.max(pause(interval), tonumber(retry_after))
  end
  if holds_turn(token) then
    redis.call('HDEL', state, 'holder')
    set('next_turn', now + wait - (wait == 0 and 1 or 0))
  else
    set('next_turn', math.max(get('next_turn'), now + wait))
  end
end

function operations.keep_robots(crawl, url, text, delay)
  if not is_running(crawl) then return end
  redis.call('HSET', robots, url, text)
  redis.call('EXPIRE', robots, DAY, 'NX')
  set('delay', math.max(get('delay'), tonumber(delay)))
end

function operations.put_back(crawl, job, wait, refund)
  if is_running(crawl) and redis.call('ZADD', leases, 'XX', 'CH', now + wait - 1, job) == 1 then
    redis.call('HINCRBY', tries, job, -refund)
  end
end

-- `fields` is "-" unless it was a video's page. Returns how many of those there have been, if it was.
function operations.finish(crawl, job, outcome, problem, fields)
  if not is_running(crawl) then return 0 end
  redis.call('ZREM', leases, job)
  redis.call('ZREM', queue, job)
  redis.call('HDEL', tries, job)
  local url = parse(job)
  if url == '' or redis.call('SADD', done, url) == 0 then return 0 end
  redis.call('HINCRBY', counts, outcome, 1)
  if problem ~= '' and redis.call('HINCRBY', counts, 'problems', 1) <= MAX_ERRORS then
    redis.call('RPUSH', errors, url .. ' ' .. problem)
  end
  if fields == '-' then return 0 end
  for name in string.gmatch(fields, '%S+') do redis.call('HINCRBY', counts, 'field:' .. name, 1) end
  redis.call('LPUSH', recent, fields)
  redis.call('LTRIM', recent, 0, RECENT - 1)
  return redis.call('HINCRBY', counts, 'videos', 1)
end

function operations.alert(crawl, subject, message)
  return is_running(crawl) and redis.call('HSET', alerts, subject, message) or 0
end

-- With no `crawl`, it is stopped by hand.
function operations.close(crawl)
  if not is_running(crawl or get('crawl')) then return 0 end
  set('finished', now)
  set('stopped', crawl and 0 or 1)
  set('found', redis.call('HLEN', seen))
  redis.call('UNLINK', queue, leases, seen, done, tries, robots)
  return 1
end

function operations.look()
  local function all(key) return redis.call('HGETALL', key) end
  local found = get('finished') > 0 and get('found') or redis.call('HLEN', seen)
  local lists = {redis.call('LRANGE', errors, 0, -1), redis.call('LRANGE', recent, 0, -1)}
  return {now, found, all(state), all(counts), all(alerts), unpack(lists)}
end

return operations[ARGV[1]](unpack(ARGV, 2))
