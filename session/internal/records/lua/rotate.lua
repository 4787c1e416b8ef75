-- Replaces all of a session's secrets with a new one.
-- The keys and ARGV[1…3] are described in record.lua.
-- ARGV[4]  the SHA-256 of the new secret
-- Reply    {'live', the time left of the session's Lifetime}, {'replaced'} or {'unknown'}

local new_digest = ARGV[4]

local status, record = check_token()
if status ~= 'live' then return {status} end

local rotated = {}
for _, item in ipairs(split(record.rotated)) do
  if tonumber(string.match(item, ':(%d+)')) > now() then rotated[#rotated + 1] = item end
end
for _, old in ipairs(split(record.secrets)) do
  rotated[#rotated + 1] = old .. ':' .. int(now() + GRACE)
end
redis.call('HSET', KEYS[1], 'secrets', new_digest, 'rotated', join_latest(rotated))
return {status, record.deadline - now()}
