-- This part follows getex.lua, and does the same for an unexpired value with a deadline in its header.

if found and ARGV[1] == 'f' and is_ours_from(AFTER_DEADLINE) then
  local name, ms = ARGV[4], ARGV[5]
  local deadline, key_ttl = string.match(found, WITH_DEADLINE), redis.call('PTTL', KEYS[1])
  if deadline and key_ttl >= 0 and tonumber(deadline) > now() and redis.acl_check_cmd and redis.acl_check_cmd('PEXPIRE', KEYS[1], ms) then
    redis.call('HSET', KEYS[1], name, with_deadline(ms, string.sub(found, AFTER_DEADLINE)))
    if key_ttl < tonumber(ms) then redis.call('PEXPIRE', KEYS[1], ms) end
    return found
  end
end
