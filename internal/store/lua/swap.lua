-- Sets a key if it holds exactly the given bytes.
-- ARGV[1]   those bytes
-- ARGV[2…]  the arguments of SET
-- Reply     OK, or nil

return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('SET', KEYS[1], unpack(ARGV, 2))
