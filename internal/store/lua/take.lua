-- Reads a value and deletes it.
-- Reply  a report

local e = get(name)
local s = state(name, e)
local reply = report(s, s == VALUE and e)
if s == VALUE or s == STALE or s == LEASE then drop({name}) end
return reply
