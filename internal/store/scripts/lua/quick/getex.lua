-- This is the fast path of GetEx for a field that has its own TTL and this cache's schema.
-- Arguments  those of expire.lua, with a TTL that is not NoExpiry
-- Reply      the field's bytes

local found = redis.call('HGET', KEYS[1], ARGV[4])
local schema = ARGV[2] == '' and '' or 's' .. string.char(math.floor(#ARGV[2] / 256), #ARGV[2] % 256) .. ARGV[2]

-- Reports whether the header has this cache's schema at that offset, and then at most a list of fields.
local function is_ours_from(at)
  local following = string.byte(found, at + #schema) -- 70 is 'F', and 102 is 'f'.
  return (following == 0 or following == 70 or following == 102) and string.sub(found, at, at + #schema - 1) == schema
end

if found and ARGV[1] ~= 'f' then
  local name, ms = ARGV[4], ARGV[5]
  local ours = schema == '' and string.byte(found) ~= 193 or string.sub(found, 1, 3) == '\193\1v' and is_ours_from(4)
  local key_ttl = ours and redis.call('PTTL', KEYS[1])
  local raises = ours and key_ttl >= 0 and key_ttl < tonumber(ms)
  local allowed = not raises or redis.acl_check_cmd and redis.acl_check_cmd('PEXPIRE', KEYS[1], ms)
  if ours and allowed and redis.pcall('HPEXPIRE', KEYS[1], ms, 'XX', 'FIELDS', '1', name)[1] == 1 then
    if raises then redis.call('PEXPIRE', KEYS[1], ms) end
    return found
  end
end
