-- Stores one value. The key's TTL stays as it is.
-- Keys and ARGV[1…3] are those of record.lua.
-- ARGV[4]  the field's name
-- ARGV[5]  its bytes
-- ARGV[6]  its life
-- ARGV[7]  what must be there: 'any', 'absent', or the SHA-1 of a payload
-- ARGV[8]  the most that the session's values may weigh
-- Reply    {'live'} if it was stored, {'changed'}, {'large'}, {'replaced'} or {'unknown'}

local name, new, ms = ARGV[4], parse(ARGV[5]), tonumber(ARGV[6])
local expected, max_weight = ARGV[7], tonumber(ARGV[8])

local status = check_token()
if status ~= 'live' then return {status} end

local old = get(name)
if expected ~= 'any' then
  local found = old and old.kind == 'v' and redis.sha1hex(string.sub(old.raw, old.at)) or 'absent'
  if found ~= expected then return {'changed'} end
end

-- The stored weight still counts the values that were deleted or have expired, so it
-- is worked out anew before it refuses a write.
local growth = weight(name, new) - (old and weight(name, old) or 0)
local total = tonumber(redis.call('HGET', KEYS[1], 'weight') or 0) + growth
if growth > 0 and total > max_weight then
  total = growth
  each_value(function(other, e) total = total + weight(other, e) end)
  if total > max_weight then return {'large'} end
end

check_expiry_rights()
put_fields({{name = name, entry = new, life = ms}})
redis.call('HSET', KEYS[1], 'weight', int(total))
if fallback() then prune(1) end
return {status}
