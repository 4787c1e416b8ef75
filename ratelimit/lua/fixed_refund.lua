-- Defines the fixed window for refund.lua. fixed.lua describes its record.
-- Arguments  the period

local STRIDE = 1

local function refund(_, n, ends, last, used, rest)
  if used <= n then return 0 end
  return ends, last, used - n, rest
end
