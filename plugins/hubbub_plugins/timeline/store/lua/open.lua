-- KEYS: state. ARGV: an epoch and a head for a new shard.
open(ARGV[1], ARGV[2])
return redis.call('HMGET', state, 'epoch', 'posts', 'follows')
