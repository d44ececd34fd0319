-- KEYS: a poll's tally and its voters. ARGV: what to do, the poll's room, and that command's arguments.
-- The tally has `room`, the `poll` as JSON, how many `options`, when it `ends`, a count under each option's
-- number, and the marks `closed`, `told`, `restored` and `inexact`. A voter has 'OPTION AT REF',
-- with a `~` before it if the vote is not counted.
local tally, voters, command, room = KEYS[1], KEYS[2], ARGV[1], ARGV[2]
local KEPT = 30 * 86400 * 1000
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function digits(number)
  return string.format('%.0f', number)
end

if command == 'open' and redis.call('EXISTS', tally) == 0 then
  -- The poll, its milliseconds, its end if it is being restored, and the counts.
  local ends = ARGV[5] ~= '' and ARGV[5] or digits(now + ARGV[4])
  redis.call('HSET', tally, 'room', room, 'poll', ARGV[3], 'options', #ARGV - 5, 'ends', ends)
  for index = 6, #ARGV do
    redis.call('HSET', tally, index - 6, ARGV[index])
  end
  if ARGV[5] ~= '' then
    redis.call('HSET', tally, 'restored', 1)
  end
  redis.call('PEXPIREAT', tally, digits(ends + KEPT))
end

local own_room, options, ends, closed, restored = unpack(
  redis.call('HMGET', tally, 'room', 'options', 'ends', 'closed', 'restored'))
if own_room ~= room then
  return false
end
local over = closed or now >= tonumber(ends)

if command == 'vote' then
  -- The user, the option, the ref, and for a guest its address and how many guests may vote from there.
  -- Last comes whether the vote counts.
  local user, option, ref, address = unpack(ARGV, 3, 6)
  local earlier = redis.call('HGET', voters, user)
  if tonumber(option) < 0 or tonumber(option) >= tonumber(options) then
    return 'unknown_option'
  elseif earlier then
    local chosen, first_ref = string.match(earlier, '^~?(%d+) %d+ (.*)$')
    return ref ~= '' and ref == first_ref and chosen == option and 'accepted' or 'already_voted'
  elseif over then
    return 'poll_closed'
  elseif address ~= '' and redis.call('HINCRBY', voters, '\n' .. address, 1) > tonumber(ARGV[7]) then
    redis.call('PEXPIREAT', voters, digits(ends + KEPT))
    return 'too_many_guests'
  end
  redis.call('HSET', voters, user, (ARGV[8] == '1' and '' or '~') .. option .. ' ' .. digits(now) .. ' ' .. ref)
  redis.call('HINCRBY', tally, option, ARGV[8])
  redis.call('PEXPIREAT', voters, digits(ends + KEPT))
  if restored then
    redis.call('HSET', tally, 'inexact', 1)
  end
  return 'accepted'
elseif command == 'withdraw' then
  local chosen = string.match(redis.call('HGET', voters, ARGV[3]) or '', '^%d+')
  if chosen and not over then
    redis.call('HINCRBY', tally, chosen, -1)
  end
  return redis.call('HDEL', voters, ARGV[3])
elseif command == 'tell' then
  return redis.call('HSETNX', tally, 'told', 1) == 1 and 1
elseif not closed and (over or command == 'close') then
  -- Who chose what is not kept once the result stands.
  redis.call('UNLINK', voters)
  redis.call('HSET', tally, 'closed', 1, 'ends', digits(math.min(now, ends)))
end
return redis.call('HGETALL', tally)
