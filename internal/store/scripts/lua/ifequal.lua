-- Stores a value in a key, renews it or deletes it, if the key holds exactly the given bytes.
-- ARGV[1]   those bytes
-- ARGV[2]   'set', 'pexpire' or 'del'
-- ARGV[3…]  that command's arguments after the key
-- Reply     nil if it does not; else 1 if the server's SET has the option IFEQ, or 0

local expected, action = ARGV[1], ARGV[2]

if redis.call('GET', KEYS[1]) ~= expected then return false end
if action == 'set' then
  redis.call('SET', KEYS[1], unpack(ARGV, 3))
elseif action == 'del' then
  redis.call('DEL', KEYS[1])
else
  redis.call('PEXPIRE', KEYS[1], ARGV[3])
end
-- Trying the option would cost every older server an error. A wrong guess costs just that.
return ((redis.REDIS_VERSION_NUM or 0) >= 0x080400 or (redis.VALKEY_VERSION_NUM or 0) >= 0x080100) and 1 or 0
