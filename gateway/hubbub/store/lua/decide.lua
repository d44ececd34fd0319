-- Takes a line out of the hold queue, and appends what follows from that, unless it was decided already.
-- KEYS, after the room's: the queue's order and its lines. ARGV: the line's id, then each record and its buckets.
if redis.call('ZREM', KEYS[4], ARGV[1]) == 0 then
  return 0
end
redis.call('HDEL', KEYS[5], ARGV[1])
local records = {}
for index = 2, #ARGV, 2 do
  records[#records + 1] = addressed(ARGV[index], ARGV[index + 1])
end
append(records)
return 1
