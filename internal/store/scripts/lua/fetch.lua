-- Reads fields of a hash together with the time, so that the caller can hide the expired ones.
-- KEYS[1]   the hash
-- ARGV[1]   the layout, for native.lua
-- ARGV[2]   'named' reads the given fields, and 'all' reads those that begin with a prefix
-- ARGV[3…]  the names, or the prefix
-- Reply     {field_expiry, the time, each field's bytes…}. The time is 0 if no field has a header.
--           For 'all', each field's name comes before its bytes.

local mode, prefix = ARGV[2], ARGV[3]
local FIRST_NAME, TIME_AT = 3, 2

local reply = {field_expiry, 0}
if mode == 'named' then
  for i = FIRST_NAME, #ARGV do
    local raw = redis.call('HGET', KEYS[1], ARGV[i])
    if raw and string.byte(raw, 1) == 193 then reply[TIME_AT] = now() end
    reply[i] = raw
  end
  return reply
end

local all, n = redis.call('HGETALL', KEYS[1]), 2
for i = 1, #all, 2 do
  if string.sub(all[i], 1, #prefix) == prefix then
    if string.byte(all[i + 1], 1) == 193 then reply[TIME_AT] = now() end
    reply[n + 1], reply[n + 2], n = all[i], all[i + 1], n + 2
  end
end
return reply
