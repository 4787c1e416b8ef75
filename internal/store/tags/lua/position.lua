-- Returns the log's position as a load begins, and makes the log last until that load has ended.
-- KEYS[1]  the log
-- ARGV[1]  the epoch to use if there is no log yet
-- ARGV[2]  the shortest TTL that the log may be left with
-- Reply    {epoch, count}

local new_epoch, ttl = ARGV[1], ARGV[2]

local epoch, count = position()
if not epoch then
  redis.call('ZADD', KEYS[1], '-' .. new_epoch, 'epoch')
  epoch, count = tonumber(new_epoch), 0
end
if redis.call('PTTL', KEYS[1]) < tonumber(ttl) then redis.call('PEXPIRE', KEYS[1], ttl) end
return {epoch, count}
