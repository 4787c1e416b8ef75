-- Reads an entry with its life.
-- ARGV[5]  'brief' leaves out the bytes; 'revoke' revokes a lease, as a write would
-- Reply    a report

local e = get(name)
local s = state(name, e)
local reply = dead() and report(DEAD) or report(s, e, ARGV[5] == 'brief')
if ARGV[5] == 'revoke' then revoke(name, e) end
return reply
