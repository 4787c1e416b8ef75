-- Takes the lease on an entry, unless there is no need or no way.
-- ARGV[5]  the lease's frame
-- ARGV[6]  its life
-- ARGV[7]  what it may displace: 'nothing', 'digest', 'token' or 'pause', as Displace of package store
-- ARGV[8]  that digest or token
-- Reply    DONE, DEAD, or a report of the entry that is there

local lease, ms, displace, which = parse(ARGV[5]), tonumber(ARGV[6]), ARGV[7], ARGV[8]

if dead() then return DEAD end
local e = get(name)
local kind = kind_of(name, e)
if e and e.t == lease.t then return DONE end -- the command was resent

local takes_over = e and displace == 'token' and e.t == which
local unusable = e and displace == 'digest' and digest(e) == which
if kind == ABSENT or kind == FOREIGN or unusable or kind == LEASE and takes_over then
  put({{name = name, entry = lease, life = ms}})
  return DONE
end

local refresh = refresh_of(e)
if kind == STALE and (refresh == NO_REFRESH or takes_over or refresh == PAUSED and displace == 'pause') then
  lease_beside(e, lease.t, ms)
  return DONE
end
-- The caller will wait for a running refresh, and has no use for the old payload meanwhile.
return report(REFUSED, kind, e, kind == STALE and refresh == REFRESHING)
