-- Reads an entry with its life.
-- ARGV[5]  'whole'; 'header' leaves out the payload; 'poll' does so while a refresh runs;
--          'revoke' is 'whole' and revokes a lease, as a write would
-- Reply    a report

local mode = ARGV[5]

local e = get(name)
local kind = kind_of(name, e)
local brief = mode == 'header' or mode == 'poll' and kind == STALE and refresh_of(e) == REFRESHING
local reply = dead() and report(DEAD) or report(DONE, kind, e, brief)
if mode == 'revoke' then revoke(e) end
return reply
