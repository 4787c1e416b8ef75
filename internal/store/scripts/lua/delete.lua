-- Deletes a key of any type, unless it is a hold.
-- KEYS[1]  the key
-- Reply    1

if redis.pcall('GETRANGE', KEYS[1], 0, 2) ~= '\193\1h' then redis.call('DEL', KEYS[1]) end
return 1
