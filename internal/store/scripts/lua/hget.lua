-- Reads one field together with the time, so that the caller can hide an expired field. Every hit
-- in fallback mode runs this script, so it does as little as possible and replies with one string.
-- KEYS[1]  the hash
-- ARGV[1]  the field's name
-- Reply    'seconds microseconds bytes', or nil

local name = ARGV[1]

local raw = redis.call('HGET', KEYS[1], name)
if not raw then return false end
local time = redis.call('TIME')
return time[1] .. ' ' .. time[2] .. ' ' .. raw
