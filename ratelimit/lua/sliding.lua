-- Defines the sliding window for decide.lua. It keeps a log of grants, oldest first.
-- Arguments  the period, the rate and n
-- Record     ends is one period after the last grant, and number is the sum of all grants.
--            rest is the number of grants, the size of the last one, and then ',time,size'
--            for each earlier one.

local STRIDE = 3
-- SLOTS bounds the log. Once it has this many grants, it takes only one more in each SLOTS-th of
-- the period. Any other grant is added to the last one, which moves to the current time. That can
-- deny a call for slightly too long, but never allows one too early.
local SLOTS = 128

local function decide(at, now, spend, ends, last, used, rest)
  local period, rate, n = ARGV[at] + 0, ARGV[at + 1] + 0, ARGV[at + 2] + 0
  local grants, newest, from = 0, 0, 1
  if ends > now then
    grants, newest, from = string.match(rest, '^(%d+),(%d+)()')
    if not grants then return end
    grants, newest = grants + 0, newest + 0
  else
    ends, used, rest = now, 0, ''
  end

  -- Forget the grants that have left the window. If n still does not fit, find the grant whose
  -- expiry will make room for it.
  local freed, cursor = 0, from
  while cursor <= #rest do
    local time, count, after = string.match(rest, '^,(%d+),(%d+)()', cursor)
    if not time then return end
    local wait = time + period - now
    if wait <= 0 then
      used, grants, from = used - count, grants - 1, after
    elseif used + n <= rate then
      break
    else
      freed = freed + count
      if used - freed + n <= rate then return wait, ends, used end
    end
    cursor = after
  end
  if used + n > rate then return ends - now, ends, used end
  if not spend then return 0, ends, used end

  local log, slot = string.sub(rest, from), math.ceil(period / SLOTS)
  if grants == 0 then
    grants = 1
  elseif now ~= last and (grants < SLOTS or math.floor(now / slot) ~= math.floor(last / slot)) then
    log, grants, newest = log .. ',' .. int(last) .. ',' .. int(newest), grants + 1, 0
  end
  return 0, now + period, used + n, int(grants) .. ',' .. int(newest + n) .. log
end
