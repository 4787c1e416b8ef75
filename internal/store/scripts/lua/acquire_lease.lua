-- Takes the lease on an entry, unless the entry is usable or another load has the lease.
-- The key and ARGV[1…4] are described in state.lua.
-- ARGV[5]  the bytes of the lease
-- ARGV[6]  its TTL
-- ARGV[7]  what it may replace: 'nothing', 'digest', 'token' or 'pause' (see Replace in package store)
-- ARGV[8]  the expected digest or token
-- Reply    DONE, HASH_MISSING, or a report of the entry that is there

local lease, ms, replace, expected = parse(ARGV[5]), tonumber(ARGV[6]), ARGV[7], ARGV[8]

if hash_missing() then return HASH_MISSING end
local e = get(name)
local state = state_of(name, e)
if e and e.t == lease.t then return DONE end -- A proxy or a hook has repeated this command.

local takes_over = e and replace == 'token' and e.t == expected
local unusable = e and replace == 'digest' and digest(e) == expected
if state == ABSENT or state == OTHER_SCHEMA or unusable or state == LEASE and takes_over then
  put({{name = name, entry = lease, ttl = ms}})
  return DONE
end

local refresh = refresh_of(e)
if state == STALE and (refresh == NO_REFRESH or takes_over or refresh == PAUSED and replace == 'pause') then
  lease_beside(e, lease.t, ms)
  return DONE
end
-- The caller will wait for a running refresh, so it does not need the old payload yet.
return report(REFUSED, state, e, state == STALE and refresh == REFRESHING)
