-- KEYS: a shard's state, an inbox, and its ranked items.
return {
  redis.call('HMGET', KEYS[1], 'epoch', 'posts', 'follows'),
  redis.call('GET', KEYS[2]),
  redis.call('HGETALL', KEYS[3]),
}
