-- Stores one value. The key's TTL stays as it is.
-- The keys and ARGV[1…3] are described in record.lua.
-- ARGV[4]  the field's name
-- ARGV[5]  its bytes
-- ARGV[6]  its TTL
-- ARGV[7]  what the field must contain: 'any', 'absent', or the SHA-1 of a payload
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

-- The stored weight still includes values that have been deleted or have expired, so the weight is
-- computed again before a write is refused.
local growth = weight(name, new) - (old and weight(name, old) or 0)
local total = tonumber(redis.call('HGET', KEYS[1], 'weight') or 0) + growth
if growth > 0 and total > max_weight then
  total = growth
  each_value(function(other, e) total = total + weight(other, e) end)
  if total > max_weight then return {'large'} end
end

check_expiry_rights()
put_fields({{name = name, entry = new, ttl = ms}})
redis.call('HSET', KEYS[1], 'weight', int(total))
if fallback() then prune(1) end
return {status}
