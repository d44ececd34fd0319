-- KEYS: state, lease. ARGV: an epoch and a head for a new shard, and the lease's length.
if not redis.call('SET', KEYS[2], '', 'NX', 'PX', ARGV[3]) then
  return false
end
open(ARGV[1], ARGV[2])
return redis.call('HMGET', state, 'epoch', 'posts', 'follows')
