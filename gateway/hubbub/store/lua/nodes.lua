-- Returns the current reports in KEYS[1], and drops those of nodes that have gone quiet.
local now, fields, reports = microseconds(), redis.call('HGETALL', KEYS[1]), {}
for index = 1, #fields, 2 do
  local listed_until, report = string.match(fields[index + 1], '^(%d+) (.*)$')
  if tonumber(listed_until) < now then
    redis.call('HDEL', KEYS[1], fields[index])
  else
    reports[#reports + 1] = report
  end
end
return reports
