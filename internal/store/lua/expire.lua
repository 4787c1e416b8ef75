-- Gives a value a new life.
-- ARGV[5]  the life
-- ARGV[6]  the cache's stale window, or 0
-- ARGV[7]  'read' returns the bytes; 'revoke' revokes a lease
-- Reply    a report

local e = get(name)
local s = state(name, e)
if s ~= VALUE then
  if ARGV[7] == 'revoke' then revoke(name, e) end
  return report(s)
end
if not e.w and ARGV[6] ~= '0' and tonumber(ARGV[5]) < FOREVER then set(e, 'w', tonumber(ARGV[6])) end
put({{name = name, entry = e, life = tonumber(ARGV[5]), stored = true}})
return report(s, ARGV[7] == 'read' and e)
