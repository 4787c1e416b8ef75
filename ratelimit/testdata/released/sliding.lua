-- The sliding window, for decide.lua: a log of grants, oldest first.
-- Arguments  period, rate, n
-- Record     ends a period after the last grant; the number is the sum of the grants;
--            the rest is how many they are, the count of the last, and ',time,count'
--            for each earlier one

local STRIDE = 3
-- A log this long takes one more grant for each SLOTS-th of the period. Others
-- join the last grant and move it to their time, which errs towards denying.
local SLOTS = 128

local function judge(at, now, spend, ends, last, used, rest)
  local period, rate, n = ARGV[at] + 0, ARGV[at + 1] + 0, ARGV[at + 2] + 0
  local grants, newest, from = 0, 0, 1
  if ends > now then
    grants, newest, from = string.match(rest, '^(%d+),(%d+)()')
    if not grants then return end
    grants, newest = grants + 0, newest + 0
  else
    ends, used, rest = now, 0, ''
  end

  -- Forget the grants that have left the window, then look ahead until n fits.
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
    log, grants, newest = string.format('%s,%d,%d', log, last, newest), grants + 1, 0
  end
  return 0, now + period, used + n, string.format('%d,%d%s', grants, newest + n, log)
end
