-- Removes sessions from a user's index, which ends them.
-- KEYS[1]  the index
-- ARGV     the IDs to keep
-- Reply    the IDs that were removed

local keep, removed = {}, {}
for _, id in ipairs(ARGV) do keep[id] = true end
for _, id in ipairs(redis.call('ZRANGE', KEYS[1], 0, -1)) do
  if not keep[id] then
    redis.call('ZREM', KEYS[1], id)
    removed[#removed + 1] = id
  end
end
return removed
