-- Gives a value a new TTL.
-- The key and ARGV[1…4] are described in state.lua.
-- ARGV[5]  the TTL
-- ARGV[6]  the cache's stale window, or 0
-- ARGV[7]  'expire' also revokes a lease; 'read' also returns the bytes; 'persist' does neither
-- Reply    a report

local ms, window, mode = tonumber(ARGV[5]), tonumber(ARGV[6]), ARGV[7]

local e = get(name)
local state = state_of(name, e)
if state ~= VALUE then
  if mode == 'expire' then revoke(e) end
  return report(REFUSED, state)
end
if not e.w and window > 0 and ms < FOREVER then set_attribute(e, 'w', window) end
put({{name = name, entry = e, ttl = ms, stored = true}})
return report(DONE, state, mode == 'read' and e)
