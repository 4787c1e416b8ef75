-- Reads a value and deletes it. A stale value or a lease is deleted too.
-- The key and the arguments are described in state.lua.
-- Reply  a report

local e = get(name)
local state = state_of(name, e)
local reply = state == VALUE and report(DONE, state, e) or report(REFUSED, state)
if state == VALUE or state == STALE or state == LEASE then drop({name}) end
return reply
