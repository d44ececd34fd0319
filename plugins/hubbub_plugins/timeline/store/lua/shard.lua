-- Put before the scripts that write. KEYS[1] is the shard's state: its epoch, and its position in the
-- queues `posts` and `follows`. It shares a slot with its inboxes, so a failover takes both back together.
local state = KEYS[1]

-- A shard that is new, or was another database's, gets a new epoch, which disowns any inboxes left in it.
-- With every follow in its queue again, the workers build them anew.
local function open(new_epoch, head)
  local epoch = redis.call('HGET', state, 'epoch')
  if epoch and epoch:sub(1, 4) == new_epoch:sub(1, 4) then
    return epoch
  end
  redis.call('HSET', state, 'epoch', new_epoch, 'posts', head .. ' ', 'follows', '0 ')
  return new_epoch
end

-- Whether an inbox worked out at `built` would miss a change that the queues have begun on.
local function is_overtaken(built)
  for _, position in ipairs(redis.call('HMGET', state, 'posts', 'follows')) do
    local done, user = position:match('^(%d+) (.*)$')
    if done + math.min(#user, 1) > tonumber(built) then
      return true
    end
  end
  return false
end

-- Moves a queue on, unless another worker, or a loss, has moved it: so each batch is applied exactly once.
-- KEYS[2] is the lease. ARGV starts with the epoch, the old position, the new one, and the lease's length.
local function advance(queue)
  local now = redis.call('HMGET', state, 'epoch', queue)
  if now[1] ~= ARGV[1] or now[2] ~= ARGV[2] then
    return false
  end
  redis.call('HSET', state, queue, ARGV[3])
  redis.call('PEXPIRE', KEYS[2], ARGV[4])
  return true
end

