-- Returns the log's position as a load begins, and makes the log last until that load has ended.
-- ARGV[1]  the epoch for a new log
-- ARGV[2]  the least TTL that will do
-- Reply    {epoch, count}

local new_epoch, ttl = ARGV[1], ARGV[2]

local epoch, count = position()
if not epoch then
  redis.call('ZADD', KEYS[1], '-' .. new_epoch, 'epoch')
  epoch, count = tonumber(new_epoch), 0
end
if redis.call('PTTL', KEYS[1]) < tonumber(ttl) then redis.call('PEXPIRE', KEYS[1], ttl) end
return {epoch, count}
