-- Reads the record of a logged-in session, without renewing it.
-- The keys and ARGV[1…3] are described in record.lua.
-- Reply  a snapshot without values, followed by the time of last use; or {'unknown'}

local record, score = read_record(), is_listed(id)
if not record or not score then return {'unknown'} end
local fields = {'record', record.text, 'user', record.user, 'device', redis.call('HGET', KEYS[1], 'device')}
return {'live', now(), redis.call('PTTL', KEYS[1]), fields, math.floor(tonumber(score) / 1000)}
