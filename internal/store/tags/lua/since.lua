-- Says which tags have been invalidated since a mark.
-- ARGV[1]   the mark's epoch
-- ARGV[2]   its count
-- ARGV[3…]  the tags' hashes
-- Reply     those of them that have, or nil if the log can no longer tell

local marked_epoch, marked_count = tonumber(ARGV[1]), tonumber(ARGV[2])
local FIRST_TAG = 3

local epoch, count = position()
if epoch ~= marked_epoch then return false end
if count == marked_count then return {} end
local full = redis.call('ZCARD', KEYS[1]) > MAX_TAGS
if full and score_at(1) > marked_count then return false end -- it may have been trimmed past the mark

local invalidated = {}
for i, score in ipairs(redis.call('ZMSCORE', KEYS[1], unpack(ARGV, FIRST_TAG))) do
  if score and tonumber(score) > marked_count then invalidated[#invalidated + 1] = ARGV[FIRST_TAG + i - 1] end
end
return invalidated
