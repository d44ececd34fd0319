-- Puts a room's restored keys in place. KEYS, after the room's: its state, its totals, and the pairs of swap.lua.
-- ARGV: whether the log is among them, whether the totals are, the new state or nothing, a stamp that the state
-- must be later than, the stamp of the last deletion that the new log allows for, whether no lines
-- followed the backup, and swap.lua's lifetimes. Returns the stamp of the state.
local state, totals = KEYS[4], KEYS[5]
local new_log, new_totals, new_state = ARGV[1] == '1', ARGV[2] == '1', ARGV[3]

local function last_position()
  local last = redis.call('XREVRANGE', log, '+', '-', 'COUNT', 1)[1]
  local offset, stamp = string.match(last and last[1] or '0-0', '(%d+)-(%d+)')
  return tonumber(offset), tonumber(stamp), last
end

local old_offset, old_stamp = last_position()
local totals_stamp = redis.call('HGET', totals, 'stamp') or 0
swap(6, 7)

if new_totals then
  redis.call('HSET', totals, 'stamp', digits(math.max(microseconds(), totals_stamp + 1)))
  redis.call('EXPIRE', totals, retention)
  publish(log, 'totals ' .. cjson.encode(redis.call('HGETALL', totals)))
end
if not new_log and new_state == '' then
  return false
end

-- Only after a move, where no line is lost and no history replaced, does a cursor resume with no gap.
local is_move = new_log and old_offset == 0 and ARGV[6] == '1'
local records = {is_move and '{}' or GAP}
if new_log then
  for _, deletion in ipairs(redis.call('ZRANGE', deletions, '(' .. ARGV[5], '+inf', 'BYSCORE')) do
    records[#records + 1] = deletion
  end
  redis.call('ZREM', deletions, '{"e":{}}') -- so that read.lua adds those of the new log
end
local offset, previous, exists = last_position()
if not exists then
  offset, previous = top()
end
local _, stamp = append_after(offset, previous, records, math.max(old_stamp, tonumber(ARGV[4])))
if new_state ~= '' then
  redis.call('SET', state, digits(stamp) .. ' ' .. new_state, 'EX', retention)
end
return stamp
