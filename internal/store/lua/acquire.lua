-- Takes the lease on an entry, unless there is no need or no way.
-- ARGV[5]  the lease's frame
-- ARGV[6]  its life
-- ARGV[7]  the digest of an entry that is of no use, or ''
-- Reply    DONE, or a report of DEAD or of the entry

if dead() then return report(DEAD) end
local e, lease, ms = get(name), parse(ARGV[5]), tonumber(ARGV[6])
local s = state(name, e)
if e and e.t == lease.t then return DONE end -- the command was resent
if s == ABSENT or s == FOREIGN or ARGV[7] ~= '' and ARGV[7] == digest(e) then
  put({{name = name, entry = lease, life = ms}})
elseif s == STALE and not held(e) then
  set(e, 't', lease.t)
  set(e, 'r', now() + ms)
  put({{name = name, entry = e, life = life(name, e)}})
else
  return report(s, e)
end
return DONE
