-- KEYS: a collection's versions and values. Returns the versions, after mending what an eviction has left.
local versions, values = KEYS[1], KEYS[2]

-- A version without its value goes, so that a node that holds the value puts it back.
local mended = false
for _, name in ipairs(redis.call('HKEYS', versions)) do
  if redis.call('HEXISTS', values, name) == 0 then
    mended = redis.call('HDEL', versions, name)
  end
end
-- A value without its version gets the oldest, which serves a new node until another knows better.
if redis.call('HLEN', values) > redis.call('HLEN', versions) then
  for _, name in ipairs(redis.call('HKEYS', values)) do
    redis.call('HSETNX', versions, name, '1 1')
  end
  mended = true
end
if mended then
  publish(versions, '')
end
return redis.call('HGETALL', versions)
