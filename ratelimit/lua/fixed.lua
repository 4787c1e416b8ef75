-- The fixed window, for decide.lua. A window starts at its first request.
-- Arguments  period, rate, n
-- Record     ends with the window; then the count
-- Numbers    the count, 0

local STRIDE = 3

local function judge(at, now, spend, ends, _, rest)
  local used, n = 0, tonumber(ARGV[at + 2])
  if rest and ends > now then
    if not string.find(rest, '^%d+$') then return end
    used = tonumber(rest)
  else
    ends = spend and now + ARGV[at] or now
  end
  if used + n > tonumber(ARGV[at + 1]) then return ends - now, ends, used, 0 end
  if not spend then return 0, ends, used, 0 end
  return 0, ends, used + n, 0, string.format('%d', used + n)
end
