-- GetEx of a live value of this cache, which expires already.
-- Arguments  those of expire.lua, with a life that is not NoExpiry
-- Reply      the field's bytes

local found = redis.call('HGET', KEYS[1], ARGV[4])
if found then
  local layout, schema, name, ms = ARGV[1], ARGV[2], ARGV[4], ARGV[5]
  -- How this cache's frames end.
  local ending = schema == '' and '\0' or 's' .. string.char(math.floor(#schema / 256), #schema % 256) .. schema .. '\0'

  local key_ttl -- set once the field is renewed
  if schema == '' and string.byte(found) ~= 193 or string.sub(found, 1, 3 + #ending) == '\193\1v' .. ending then
    local renewed = layout ~= 'f' and redis.pcall('HPEXPIRE', KEYS[1], ms, 'XX', 'FIELDS', '1', name)[1] == 1
    key_ttl = renewed and redis.call('PTTL', KEYS[1])
  elseif string.sub(found, AFTER_DEADLINE, AFTER_DEADLINE + #ending - 1) == ending and form() == 'f' then
    local deadline, ttl = string.match(found, WITH_DEADLINE), redis.call('PTTL', KEYS[1])
    if deadline and ttl >= 0 and tonumber(deadline) > now() then
      redis.call('HSET', KEYS[1], name, with_deadline(ms, string.sub(found, AFTER_DEADLINE)))
      key_ttl = ttl
    end
  end

  if key_ttl then
    if key_ttl >= 0 and key_ttl < tonumber(ms) then redis.call('PEXPIRE', KEYS[1], ms) end
    return found
  end
end
