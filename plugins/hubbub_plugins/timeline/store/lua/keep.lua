-- A reader's own rebuild. KEYS: state, inbox. ARGV: an epoch for a new shard, `built`, lifetime, the inbox.
local epoch = open(ARGV[1], ARGV[2])
if not is_overtaken(ARGV[2]) then
  redis.call('SET', KEYS[2], epoch .. ARGV[4], 'EX', ARGV[3])
end
