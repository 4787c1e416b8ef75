-- This part reads the server's clock for scripts that check deadlines. It calls TIME at most once,
-- and only if a script asks for the time.

-- Formats an integer. Redis's own conversion keeps only 14 digits.
local function int(n) return string.format('%d', n) end

local clock
local function now()
  if not clock then
    local time = redis.call('TIME')
    clock = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return clock
end
