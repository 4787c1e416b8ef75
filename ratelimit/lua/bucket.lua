-- The token bucket (GCRA), for decide.lua. Its debt is the time until it is full.
-- So that no rate drifts, a time is a pair that stands for whole - under / rate.
-- Arguments  period, rate, the call's cost as a pair, the capacity as a pair
-- Record     ends at the whole of the debt; then under, rate
-- Numbers    the debt as a pair

local STRIDE = 6

local function judge(at, now, spend, ends, last, rest)
  local rate, max_whole, max_under = tonumber(ARGV[at + 1]), tonumber(ARGV[at + 4]), tonumber(ARGV[at + 5])
  local whole, under = 0, 0
  if rest then
    local text, old_rate = string.match(rest, '^(%d+),(%d+)$')
    if not text then return end
    whole, under = ends - last, tonumber(text)
    if old_rate ~= ARGV[at + 1] then
      -- The same tokens are owed, and come back at the new rate.
      local owed = whole * old_rate - under
      whole = math.ceil(owed / rate)
      under = math.min(math.max(whole * rate - owed, 0), rate - 1)
    end
    if whole > max_whole or whole == max_whole and under < max_under then whole, under = max_whole, max_under end
    whole = whole - (now - last)
    if whole <= 0 then whole, under = 0, 0 end
  end

  local new_whole, new_under = whole + ARGV[at + 2], under + ARGV[at + 3]
  if new_under >= rate then new_whole, new_under = new_whole - 1, new_under - rate end
  local wait = new_whole - max_whole + (new_under < max_under and 1 or 0)
  if wait > 0 or not spend then return math.max(wait, 0), now + whole, whole, under end
  return 0, now + new_whole, new_whole, new_under, string.format('%d,%s', new_under, ARGV[at + 1])
end
