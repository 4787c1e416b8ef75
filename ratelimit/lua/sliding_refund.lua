-- Defines the sliding window for refund.lua. sliding.lua describes its record.
-- Arguments  the period

local STRIDE = 1

local function refund(at, n, _, last, used, rest)
  local period = ARGV[at] + 0
  local newest, log = string.match(rest, '^%d+,(%d+)(.*)')
  if not newest then return end

  -- List the grants, oldest first. Each one notes the length of the log before it.
  local grants, cursor = {}, 1
  while cursor <= #log do
    local granted, count, after = string.match(log, '^,(%d+),(%d+)()', cursor)
    if not granted then return end
    grants[#grants + 1] = {time = granted + 0, count = count + 0, before = cursor - 1}
    cursor = after
  end
  grants[#grants + 1] = {time = last, count = newest + 0, before = #log}

  -- Remove grants from the end. The first one that is not refunded in full becomes the last grant.
  local left = n
  for i = #grants, 1, -1 do
    local grant = grants[i]
    if grant.count > left then
      local new_rest = int(i) .. ',' .. int(grant.count - left) .. string.sub(log, 1, grant.before)
      return grant.time + period, grant.time, used - n, new_rest
    end
    left = left - grant.count
  end
  return 0
end
