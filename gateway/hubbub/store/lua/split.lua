-- Put before a script that names only its first key, because a cluster is moving its slot. The other keys
-- come as the first argument. On the shard that is giving up the slot, a key that is not there cannot be
-- made or even looked at. Such a key is `absent`, and reads as empty. A write to it ends the script.
-- The second argument is 'sparing' on the other shard, if some keys have yet to come. There, each key but
-- the first is absent until it has come.
local KEYS = cmsgpack.unpack(table.remove(ARGV, 1))
local sparing = table.remove(ARGV, 1) == 'sparing'
for index, key in ipairs(KEYS) do
  local found = redis.pcall('EXISTS', key)
  absent[key] = type(found) == 'table' or (sparing and index > 1 and found == 0)
end
local IF_EMPTY = {
  EXISTS = 0, EXPIRE = 0, PEXPIREAT = 0, HLEN = 0, ZCARD = 0, HDEL = 0, ZREM = 0, DEL = 0,
  GET = false, HGET = false, ZSCORE = false, HGETALL = {}, ZRANGE = {}, ZRANGEBYSCORE = {},
}
local server = redis
local redis = setmetatable({}, {__index = server})
function redis.call(command, ...)
  if not absent[... or ''] then
    return server.call(command, ...)
  elseif IF_EMPTY[command] == nil then
    error({err = 'MIGRATING the slot is being moved to another shard'})
  end
  return IF_EMPTY[command]
end

