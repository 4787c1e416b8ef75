-- Overwrites, renews or deletes a key, but only if it contains exactly the given bytes.
-- KEYS[1]   the key
-- ARGV[1]   the bytes that it must contain
-- ARGV[2]   'set', 'pexpire' or 'del'
-- ARGV[3…]  that command's arguments after the key
-- Reply     nil if the key contains anything else. Otherwise 1 if the server's SET has the option
--           IFEQ, and 0 if it has not.

local expected, action = ARGV[1], ARGV[2]

if redis.call('GET', KEYS[1]) ~= expected then return false end
if action == 'set' then
  redis.call('SET', KEYS[1], unpack(ARGV, 3))
elseif action == 'del' then
  redis.call('DEL', KEYS[1])
else
  redis.call('PEXPIRE', KEYS[1], ARGV[3])
end
-- We go by the version, because trying the option would cause an error on every older server. A wrong
-- guess only causes that same error.
return ((redis.REDIS_VERSION_NUM or 0) >= 0x080400 or (redis.VALKEY_VERSION_NUM or 0) >= 0x080100) and 1 or 0
