-- Reads an entry together with its TTL.
-- The key and ARGV[1…4] are described in state.lua.
-- ARGV[5]  'whole' returns all the bytes, and 'header' leaves out the payload. 'poll' leaves it out
--          only while a refresh runs. 'revoke' returns all the bytes and revokes a lease, as a write
--          would.
-- Reply    a report

local mode = ARGV[5]

local e = get(name)
local state = state_of(name, e)
local header_only = mode == 'header' or mode == 'poll' and state == STALE and refresh_of(e) == REFRESHING
local reply = hash_missing() and report(HASH_MISSING) or report(DONE, state, e, header_only)
if mode == 'revoke' then revoke(e) end
return reply
