-- Reads an entry together with its TTL.
-- ARGV[5]  'whole'; 'header' leaves out the payload; 'poll' does so while a refresh runs;
--          'revoke' is 'whole' and revokes a lease, as a write would
-- Reply    a report

local mode = ARGV[5]

local e = get(name)
local state = state_of(name, e)
local header_only = mode == 'header' or mode == 'poll' and state == STALE and refresh_of(e) == REFRESHING
local reply = hash_missing() and report(HASH_MISSING) or report(DONE, state, e, header_only)
if mode == 'revoke' then revoke(e) end
return reply
