-- Gives a value a new life.
-- ARGV[5]  the life
-- ARGV[6]  the cache's stale window, or 0
-- ARGV[7]  'expire' also revokes a lease; 'read' also returns the bytes; 'persist' does neither
-- Reply    a report

local ms, window, mode = tonumber(ARGV[5]), tonumber(ARGV[6]), ARGV[7]

local e = get(name)
local kind = kind_of(name, e)
if kind ~= VALUE then
  if mode == 'expire' then revoke(e) end
  return report(REFUSED, kind)
end
if not e.w and window > 0 and ms < FOREVER then set(e, 'w', window) end
put({{name = name, entry = e, life = ms, stored = true}})
return report(DONE, kind, mode == 'read' and e)
