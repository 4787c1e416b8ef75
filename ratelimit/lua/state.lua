-- Every script of the limiter begins with this file. It reads the server's clock and the state
-- of a subject, which docs/format.md describes. The state has one record for each count.
-- Times are in microseconds, which are still exact in a Lua number.
-- KEYS[1]  the subject's key

local UNREADABLE = 'BADSTATE the key contains something other than the state of a rate limiter'

local find, format, floor = string.find, string.format, math.floor

-- Returns n as the text of an integer. Use it for every number: '..' keeps only 14 digits in
-- Lua 5.1, and '%d' of a fraction is an error in Lua 5.4, which Dragonfly and Garnet run.
local function int(n) return format('%d', floor(n)) end

local time = redis.call('TIME')
local clock = time[1] * 1000000 + time[2]
local raw = redis.call('GET', KEYS[1])
if raw and not find(raw, '^1|') then return redis.error_reply(UNREADABLE) end
raw = raw or '1'

-- Writes the subject's state. ends is the time at which the last of its records expires.
local function store(state, ends)
  -- Add 2 ms, because both this TTL and the clock that Redis counts it from are rounded down.
  redis.call('SET', KEYS[1], state, 'PX', int((ends - clock) / 1000 + 2))
end
