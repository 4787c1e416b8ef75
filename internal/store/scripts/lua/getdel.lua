-- Reads a value and deletes it. A stale value or a lease is deleted too.
-- Reply  a report

local e = get(name)
local kind = kind_of(name, e)
local reply = kind == VALUE and report(DONE, kind, e) or report(REFUSED, kind)
if kind == VALUE or kind == STALE or kind == LEASE then drop({name}) end
return reply
