-- This part is shared by the scripts on the log of invalidations, which is a sorted set. Each Invalidate
-- raises a count, and the score of a tag's hash is the count at which it was last invalidated. The score
-- of the member 'epoch' is the negated epoch of the log, so that member always has rank 0.
-- KEYS[1]  the log

local MAX_TAGS = 50000

local function score_at(rank)
  return tonumber(redis.call('ZRANGE', KEYS[1], rank, rank, 'WITHSCORES')[2])
end

-- Returns the epoch and the count, or nothing if there is no log.
local function position()
  local score = redis.call('ZSCORE', KEYS[1], 'epoch')
  if score then return -tonumber(score), math.max(score_at(-1), 0) end
end
