-- A part of the scripts that judge deadlines: the server's clock, read once and only if needed.

-- Redis turns a number into text with too few digits.
local function int(n) return string.format('%d', n) end

local clock
local function now()
  if not clock then
    local time = redis.call('TIME')
    clock = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return clock
end
