-- GetEx of a value of this cache that the server expires.
-- Arguments  those of expire.lua, with a life that is not NoExpiry
-- Reply      the field's bytes

local found = redis.call('HGET', KEYS[1], ARGV[4])
-- How this cache's frames end.
local ending = ARGV[2] == '' and '\0' or 's' .. string.char(math.floor(#ARGV[2] / 256), #ARGV[2] % 256) .. ARGV[2] .. '\0'

if found and ARGV[1] ~= 'f' then
  local schema, name, ms = ARGV[2], ARGV[4], ARGV[5]
  local ours = schema == '' and string.byte(found) ~= 193 or string.sub(found, 1, 3 + #ending) == '\193\1v' .. ending
  local key_ttl = ours and redis.call('PTTL', KEYS[1])
  local raises = ours and key_ttl >= 0 and key_ttl < tonumber(ms)
  local allowed = not raises or redis.acl_check_cmd and redis.acl_check_cmd('PEXPIRE', KEYS[1], ms)
  if ours and allowed and redis.pcall('HPEXPIRE', KEYS[1], ms, 'XX', 'FIELDS', '1', name)[1] == 1 then
    if raises then redis.call('PEXPIRE', KEYS[1], ms) end
    return found
  end
end
