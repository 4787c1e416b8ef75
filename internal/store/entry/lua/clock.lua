-- This part reads the server's clock for scripts that check deadlines. It calls TIME at most once,
-- and only if a script asks for the time.

-- Returns n as the text of an integer. Use it for every number: Redis's own conversion keeps only
-- 14 digits, and '%d' of a fraction is an error in Lua 5.4, which Dragonfly and Garnet run.
local function int(n) return string.format('%d', math.floor(n)) end

local clock

-- Returns the server's time in Unix milliseconds.
local function now()
  if not clock then
    local time = redis.call('TIME')
    clock = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return clock
end
