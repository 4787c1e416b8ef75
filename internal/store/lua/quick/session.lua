-- The first use of a session whose token is current, that no Login has claimed, and that
-- is anonymous or its user's most recently used. record.lua has the rules in full.
-- Arguments and reply  those of session/load.lua

if ARGV[4] == '1' then
  local id, digest = ARGV[2], ARGV[3]
  local fields = redis.call('HGETALL', KEYS[1])
  local record, secrets, has_user, claimed = '', '', false, false
  for i = 1, #fields, 2 do
    local name = fields[i]
    if name == 'record' then record = fields[i + 1] end
    if name == 'secrets' then secrets = fields[i + 1] end
    has_user, claimed = has_user or name == 'user', claimed or name == 'successor'
  end

  local deadline, idle = string.match(record, '^1,%d+,(%d+),(%d+),')
  if deadline and not claimed and string.find(secrets, digest, 1, true) then
    local ttl = math.min(tonumber(idle), deadline - now())
    local latest = has_user and redis.call('ZRANGE', KEYS[2], '-1', '-1', 'WITHSCORES')
    if ttl > 0 and (not has_user or latest[1] == id) then
      redis.call('PEXPIRE', KEYS[1], int(ttl))
      if has_user then redis.call('ZADD', KEYS[2], int(math.max(now() * 1000, latest[2] + 1)), id) end
      return {'live', now(), ttl, fields}
    end
  end
end
