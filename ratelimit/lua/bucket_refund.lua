-- Defines the token bucket for refund.lua. bucket.lua describes its record and its pairs.
-- Arguments  the period, the rate, and the refill time of n tokens as a pair

local STRIDE = 4

local function refund(at, n, ends, last, under, record_rate)
  if not find(record_rate, '^[1-9]%d*$') then return end
  -- Adding 0.0 makes a float in Lua 5.4, where a product of integers could wrap around.
  local period, caller_rate, back_whole, back_under = ARGV[at] + 0.0, ARGV[at + 1], ARGV[at + 2] + 0, ARGV[at + 3] + 0
  local rate = record_rate + 0.0
  if record_rate ~= caller_rate then
    -- Another plan wrote the record, and it keeps that plan's rate. Converting it to a smaller plan
    -- would cap its debt, and so refund more than n.
    back_whole = math.ceil(n * period / rate)
    back_under = math.min(math.max(back_whole * rate - n * period, 0), rate - 1)
  end
  ends, under = ends - back_whole, under - back_under
  if under < 0 then ends, under = ends + 1, under + rate end
  if ends <= last then return 0 end
  return ends, last, under, record_rate
end
