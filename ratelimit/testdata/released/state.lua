-- Begins every script: reads the clock and a subject's state, which docs/format.md
-- describes. Times are microseconds, which stay exact in a Lua number.
-- KEYS[1]  the subject

local UNREADABLE = 'BADSTATE the key holds something other than the state of a rate limiter'

local find, format = string.find, string.format
local time = redis.call('TIME')
local clock = time[1] * 1000000 + time[2]
local raw = redis.call('GET', KEYS[1])
if raw and not find(raw, '^1|') then return redis.error_reply(UNREADABLE) end
raw = raw or '1'

-- store writes a state whose last record is void from ends on.
local function store(state, ends)
  -- Both this TTL and the clock that Redis counts it from are rounded down to the millisecond.
  redis.call('SET', KEYS[1], state, 'PX', format('%d', (ends - clock) / 1000 + 2))
end
