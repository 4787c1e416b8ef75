-- HGET with the time, so that the caller can hide an expired field. It is the
-- fallback's hit path, where each step and an array for a reply would show.
-- ARGV[1]  the field's name
-- Reply    'seconds microseconds bytes', or nil

local name = ARGV[1]

local raw = redis.call('HGET', KEYS[1], name)
if not raw then return false end
local time = redis.call('TIME')
return time[1] .. ' ' .. time[2] .. ' ' .. raw
