-- The token bucket (GCRA), for decide.lua. Its debt is the time until it is full.
-- So that no rate drifts, a time is a pair that stands for whole - under / rate.
-- Arguments  period, rate, the call's cost as a pair, the capacity as a pair
-- Record     ends at the debt's whole; the number is its under; the rest is the rate

local STRIDE = 6

local function judge(at, now, spend, ends, last, under, old_rate)
  local ARGV = ARGV
  local rate, max_whole, max_under = ARGV[at + 1] + 0, ARGV[at + 4] + 0, ARGV[at + 5] + 0
  local whole = ends - last
  if old_rate and old_rate ~= ARGV[at + 1] then
    if not string.find(old_rate, '^%d+$') then return end
    -- The same tokens are owed, and come back at the new rate. A record that has
    -- ended owes none, even if another period has kept its key.
    local owed = ends > now and whole * old_rate - under or 0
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
