-- Puts restored keys in place. The keys from `first_key` on are pairs of a key and its staged copy, and the
-- arguments from `first_argument` on their lifetimes in milliseconds: 0 for ever, and -1 to remove the key.
local function swap(first_key, first_argument)
  for _, writing in ipairs({false, true}) do
    for pair = 0, (#KEYS - first_key - 1) / 2 do
      local key, copy = unpack(KEYS, first_key + 2 * pair, first_key + 2 * pair + 1)
      local lifetime = ARGV[first_argument + pair]
      if not writing then
        -- A copy that was lost, or a user who may not rename, stops the script while all is still whole.
        if lifetime ~= '-1' then
          redis.call('RENAME', copy, copy)
        end
      else
        redis.call('UNLINK', key)
        if lifetime ~= '-1' then
          redis.call('RENAME', copy, key)
          redis.call(unpack(lifetime == '0' and {'PERSIST', key} or {'PEXPIRE', key, lifetime}))
        end
      end
    end
  end
end
