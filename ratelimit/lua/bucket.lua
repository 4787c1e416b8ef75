-- Defines the token bucket for decide.lua, as the generic cell rate algorithm (GCRA).
-- A bucket's debt is the time that it needs to become full again. Rounding such times would
-- make the rate drift, so each is a pair (whole, under) that means whole - under / rate.
-- Arguments  the period, the rate, the call's cost as a pair, and the capacity as a pair
-- Record     ends is last plus the debt's whole, number is the debt's under, and rest is the rate

local STRIDE = 6

local function decide(at, now, spend, ends, last, under, old_rate)
  local ARGV = ARGV
  -- Adding 0.0 makes a rate a float in Lua 5.4, where a product of integers could wrap around.
  local rate, max_whole, max_under = ARGV[at + 1] + 0.0, ARGV[at + 4] + 0, ARGV[at + 5] + 0
  local whole = ends - last
  if old_rate and old_rate ~= ARGV[at + 1] then
    if not string.find(old_rate, '^%d+$') then return end
    -- The rate has changed. The same tokens are missing, but they are refilled at the new rate. An
    -- expired record lacks none, even if a record of another period has kept the key alive.
    local owed = ends > now and whole * (old_rate + 0.0) - under or 0
    whole = math.ceil(owed / rate)
    under = math.min(math.max(whole * rate - owed, 0), rate - 1)
  end
  if whole > max_whole or whole == max_whole and under < max_under then whole, under = max_whole, max_under end
  whole = whole - (now - last)
  if whole <= 0 then whole, under = 0, 0 end

  local new_whole, new_under = whole + ARGV[at + 2], under + ARGV[at + 3]
  if new_under >= rate then new_whole, new_under = new_whole - 1, new_under - rate end
  local wait = new_whole - max_whole + (new_under < max_under and 1 or 0)
  if wait > 0 or not spend then return math.max(wait, 0), now + whole, under end
  return 0, now + new_whole, new_under, ARGV[at + 1]
end
