-- Acts on a lease if the caller still holds it. This check is what lets any
-- DEL or SET win against a running load.
-- ARGV[5]  the token
-- ARGV[6]  'store', 'renew', 'release' (keeps a stale value) or 'remove'
-- ARGV[7]  the life of the result or the lease, or the pause before another refresh
-- ARGV[8]  the bytes to store
-- Reply    DONE, ABSENT if the lease is gone, or DEAD

local e, action, ms = get(name), ARGV[6], tonumber(ARGV[7])
local mine = e and e.t == ARGV[5]
if dead() then
  if mine then drop({name}) end
  return DEAD
end
if not mine then return ABSENT end

if action == 'store' then
  put({{name = name, entry = parse(ARGV[8]), life = ms}})
elseif action == 'remove' or action == 'release' and e.kind == 'l' then
  drop({name})
elseif e.kind == 'l' then
  put({{name = name, entry = e, life = ms, stored = true}})
else
  set(e, 'r', now() + ms)
  if action == 'release' then set(e, 't', nil) end
  put({{name = name, entry = e, life = life(name, e)}})
end
return DONE
