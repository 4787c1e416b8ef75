-- Reads fields of a hash with the time, so that the caller can hide the expired.
-- ARGV[2]   'named', or 'all' that begin with ARGV[3]
-- ARGV[3…]  the names, or the prefix
-- Reply     {support, time or 0 if no field has a frame, bytes…}; for 'all', each name precedes its bytes

local reply = {support, 0}
if ARGV[2] == 'named' then
  for i = 3, #ARGV do
    local raw = redis.call('HGET', KEYS[1], ARGV[i])
    if raw and string.byte(raw, 1) == 193 then reply[2] = now() end
    reply[i] = raw
  end
  return reply
end

local all, n = redis.call('HGETALL', KEYS[1]), 2
for i = 1, #all, 2 do
  if string.sub(all[i], 1, #ARGV[3]) == ARGV[3] then
    if string.byte(all[i + 1], 1) == 193 then reply[2] = now() end
    reply[n + 1], reply[n + 2], n = all[i], all[i + 1], n + 2
  end
end
return reply
