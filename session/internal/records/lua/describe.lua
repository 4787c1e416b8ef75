-- Reads a logged-in session's record, and renews nothing.
-- Keys and ARGV[1…3] are those of record.lua.
-- Reply  a snapshot without values and then the time of last use, or {'unknown'}

local record, score = read_record(), is_listed(id)
if not record or not score then return {'unknown'} end
local fields = {'record', record.text, 'user', record.user, 'device', redis.call('HGET', KEYS[1], 'device')}
return {'live', now(), redis.call('PTTL', KEYS[1]), fields, math.floor(tonumber(score) / 1000)}
