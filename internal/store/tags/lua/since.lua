-- Says which tags have been invalidated since an earlier position of the log.
-- KEYS[1]   the log
-- ARGV[1]   that position's epoch
-- ARGV[2]   its count
-- ARGV[3…]  the tags' hashes
-- Reply     the hashes of the invalidated tags, or nil if the log can no longer tell

local since_epoch, since_count = tonumber(ARGV[1]), tonumber(ARGV[2])
local FIRST_TAG = 3

local epoch, count = position()
if epoch ~= since_epoch then return false end
if count == since_count then return {} end
local full = redis.call('ZCARD', KEYS[1]) > MAX_TAGS
if full and score_at(1) > since_count then return false end -- Later entries may have been trimmed.

local invalidated = {}
for i, score in ipairs(redis.call('ZMSCORE', KEYS[1], unpack(ARGV, FIRST_TAG))) do
  if score and tonumber(score) > since_count then invalidated[#invalidated + 1] = ARGV[FIRST_TAG + i - 1] end
end
return invalidated
