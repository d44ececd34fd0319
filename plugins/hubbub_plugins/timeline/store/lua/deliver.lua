-- KEYS: state, lease, inboxes. ARGV, after those of `advance`: the cap, then pairs of a post and how many
-- of the next inboxes get it. inboxes.py has an inbox's layout.
if not advance('posts') then
  return 0
end
local call, unpack = redis.call, struct.unpack
local kept = ARGV[5] * 8
-- An inbox may run a quarter over, so that it is seldom rewritten.
local allowed = kept * 1.25

local function trim(key, start)
  local inbox = call('GET', key)
  local cut, posts = inbox:sub(-kept - 8, -kept - 1), inbox:sub(-kept)
  call('SET', key, inbox:sub(1, 28) .. cut .. inbox:sub(37, start) .. posts, 'KEEPTTL')
end

local first = 3
for pair = 6, #ARGV, 2 do
  local post, count = tonumber(ARGV[pair]), tonumber(ARGV[pair + 1])
  local entry = struct.pack('<I8', post)
  for index = first, first + count - 1 do
    local key = KEYS[index]
    -- An inbox that is gone is left for its next reader to rebuild; one built since the post has it.
    local header = call('GETRANGE', key, '8', '19')
    if header ~= '' then
      local built, start = unpack('<I8I4', header)
      if built < post and call('APPEND', key, entry) - start > allowed then
        trim(key, start)
      end
    end
  end
  first = first + count
end
return 1
