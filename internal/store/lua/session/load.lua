-- Checks a token, renews the session and reads all of it.
-- Keys and ARGV[1…3] are those of record.lua.
-- Reply  a snapshot, {'replaced'} or {'unknown'}

local status, record = check_token()
if status ~= 'live' then return {status} end
return snapshot(renew(record))
