-- Defines the fixed window for decide.lua. A window starts with its first call.
-- Arguments  the period, the rate and n
-- Record     ends is the end of the window, number is how many calls it has, and rest is empty

local STRIDE = 3

local function decide(at, now, spend, ends, _, used)
  if ends <= now then ends, used = spend and now + ARGV[at] or now, 0 end
  local wanted = used + ARGV[at + 2]
  if wanted > ARGV[at + 1] + 0 then return ends - now, ends, used end
  return 0, ends, spend and wanted or used, ''
end
