-- Checks a token, renews the session and reads all of it.
-- The keys and ARGV[1…3] are described in record.lua.
-- ARGV[4]  '1' to read the session, or '0' for its status alone
-- Reply    a snapshot, {'live'}, {'replaced'} or {'unknown'}

local fetch = ARGV[4] == '1'

local status, record = check_token()
if status ~= 'live' then return {status} end
local ttl = renew(record)
return fetch and snapshot(ttl) or {status}
