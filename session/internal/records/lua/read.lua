-- Reads one value, and may delete it.
-- The keys and ARGV[1…3] are described in record.lua.
-- ARGV[4]  the field's name
-- ARGV[5]  'read', 'take' (read and delete) or 'delete'
-- Reply    {'live', bytes if there are any to return}, {'replaced'} or {'unknown'}

local name, action = ARGV[4], ARGV[5]

local status = check_token()
if status ~= 'live' then return {status} end
local e = action ~= 'delete' and get(name)
if action ~= 'read' then redis.call('HDEL', KEYS[1], name) end
return {status, e and e.raw or nil}
