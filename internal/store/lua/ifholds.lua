-- Runs a command on a key if the key holds exactly the given bytes.
-- ARGV[1]   those bytes
-- ARGV[2]   the command
-- ARGV[3…]  its arguments after the key
-- Reply     nil if it does not; else 1 if the server's SET has the option IFEQ, or 0

local expected, command = ARGV[1], ARGV[2]

if redis.call('GET', KEYS[1]) ~= expected then return false end
redis.call(command, KEYS[1], unpack(ARGV, 3))
-- Trying the option would cost every older server an error. A wrong guess costs just that.
return ((redis.REDIS_VERSION_NUM or 0) >= 0x080400 or (redis.VALKEY_VERSION_NUM or 0) >= 0x080100) and 1 or 0
