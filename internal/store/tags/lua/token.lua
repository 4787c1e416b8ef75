-- Returns a tag's token, and makes its key outlive an entry.
-- KEYS[1]  the tag's key
-- ARGV[1]  the token to store if the tag has none, or '' to store nothing
-- ARGV[2]  the shortest TTL that the key may be left with, or 0 if it must not expire
-- ARGV[3]  the TTL to set if the key's is shorter than that
-- Reply    the token, or nil if there is none. For a hold, it is {the hold's bytes, the key's TTL}.

local new_token, needed, ttl = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local TOKEN_SIZE = 16

local token = redis.call('GET', KEYS[1])
if token and string.sub(token, 1, 3) == '\193\1h' then return {token, redis.call('PTTL', KEYS[1])} end
if not token or #token ~= TOKEN_SIZE then
  if new_token == '' then return false end
  if needed == 0 then
    redis.call('SET', KEYS[1], new_token)
  else
    redis.call('SET', KEYS[1], new_token, 'PX', ttl)
  end
  return new_token
end

-- Each change of the TTL is announced to local tiers, which then drop the token.
local left = redis.call('PTTL', KEYS[1])
if left >= 0 and needed == 0 then
  redis.call('PERSIST', KEYS[1])
elseif left >= 0 and left < needed then
  redis.call('PEXPIRE', KEYS[1], ttl)
end
return token
