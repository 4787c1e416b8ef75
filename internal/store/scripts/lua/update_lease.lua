-- Acts on a lease, but only if the key still has the caller's token. This check is why any DEL or
-- SET wins against a running load.
-- The key and ARGV[1…4] are described in state.lua.
-- ARGV[5]  the token
-- ARGV[6]  'store', 'renew', 'release' (keeps a stale value) or 'remove'
-- ARGV[7]  the TTL of the result or the lease, or the pause before another refresh
-- ARGV[8]  the bytes to store
-- Reply    DONE, REFUSED if the lease is gone, or HASH_MISSING

local token, action, ms, raw = ARGV[5], ARGV[6], tonumber(ARGV[7]), ARGV[8]

local e = get(name)
local mine = e and e.t == token
if hash_missing() then
  if mine then drop({name}) end
  return HASH_MISSING
end
if not mine then return REFUSED end

local beside_a_value = e.kind ~= 'l'
if action == 'store' then
  put({{name = name, entry = parse(raw), ttl = ms}})
elseif action == 'renew' and beside_a_value then
  lease_beside(e, token, ms)
elseif action == 'renew' then
  put({{name = name, entry = e, ttl = ms, stored = true}})
elseif action == 'release' and beside_a_value then
  set_attribute(e, 't', nil)
  set_attribute(e, 'r', now() + ms)
  put({{name = name, entry = e, ttl = remaining_ttl(name, e)}})
else
  drop({name})
end
return DONE
