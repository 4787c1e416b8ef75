-- Writes an invalidation of some tags in the log.
-- KEYS[1]   the log
-- ARGV[1…]  the tags' hashes
-- Reply     1

local function record()
  local _, count = position()
  if not count then return end -- Without a log, no running load can store anyway.
  local members = {}
  for i, hash in ipairs(ARGV) do
    members[2 * i - 1], members[2 * i] = string.format('%d', count + 1), hash
  end
  redis.call('ZADD', KEYS[1], unpack(members))
  local excess = redis.call('ZCARD', KEYS[1]) - 1 - MAX_TAGS
  if excess > 0 then redis.call('ZREMRANGEBYRANK', KEYS[1], 1, excess) end
end

-- A full server refuses the write, but still deletes. Deleting the log stops every running load.
if not pcall(record) then redis.call('DEL', KEYS[1]) end
return 1
