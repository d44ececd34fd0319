-- KEYS: the nodes (id -> 'UNTIL REPORT'), and this node's channel. ARGV: its id, its report, and seconds.
redis.call('HSET', KEYS[1], ARGV[1], digits(microseconds() + ARGV[3] * 1000000) .. ' ' .. ARGV[2])
redis.call('EXPIRE', KEYS[1], ARGV[3])
publish(KEYS[2], '')
