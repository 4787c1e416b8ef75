-- Runs a command on a key if the key holds exactly the given bytes.
-- ARGV[1]   those bytes
-- ARGV[2]   the command
-- ARGV[3…]  its arguments after the key
-- Reply     the command's, or nil

local expected, command = ARGV[1], ARGV[2]

return redis.call('GET', KEYS[1]) == expected and redis.call(command, KEYS[1], unpack(ARGV, 3))
