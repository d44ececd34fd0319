-- A worker's rebuilds. KEYS: state, lease, inboxes. ARGV, after those of `advance`: `built`, lifetime, and
-- each inbox, or nothing for one that is not to be stored.
if not advance('follows') then
  return 0
end
local overtaken = is_overtaken(ARGV[5])
for index = 3, #KEYS do
  local inbox = ARGV[index + 4]
  if overtaken or inbox == '' then
    redis.call('DEL', KEYS[index])
  else
    redis.call('SET', KEYS[index], ARGV[1] .. inbox, 'EX', ARGV[6])
  end
end
return 1
