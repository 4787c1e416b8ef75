-- Takes one decision over all the limits of a subject. It follows state.lua and
-- the file of one algorithm, which defines STRIDE and judge.
-- KEYS[1]  the subject
-- ARGV[1]  '1' to spend, '0' to look
-- ARGV[2…] STRIDE values for each limit, of which the first is its period
-- Reply    for each limit: the wait before it allows the call (0 if it does), the
--          wait until it is whole again, the record's number, and how far the clock
--          is behind; as text with a space after each, which costs less than an array
--
-- judge(at, now, spend, ends, last, number, rest) gets the index of the limit's
-- arguments and its record, if there is one. It returns the wait, and the ends,
-- number and rest that the record has after the call; or nothing if it is unreadable.

local spend = ARGV[1] == '1'
local reply, state, longest, unclaimed = '', '1', 0, #raw - 1
for at = 2, #ARGV, STRIDE do
  local now, ends, last, number, rest = clock, 0, 0, 0, nil
  local from, to = find(raw, '|' .. ARGV[at] .. ',', 1, true)
  if from then
    local _
    _, to, ends, last, number, rest = find(raw, '^(%d+),(%d+),(%d+),([^|]*)', to + 1)
    if not to then return redis.error_reply(UNREADABLE) end
    ends, last, number, unclaimed = ends + 0, last + 0, number + 0, unclaimed - (to - from + 1)
    -- While the clock is behind the last grant, time stands still for this limit.
    if last > now then now = last end
  end
  local wait
  wait, ends, number, rest = judge(at, now, spend, ends, last, number, rest)
  if not wait then return redis.error_reply(UNREADABLE) end
  if wait > 0 then
    spend = false
  elseif spend then
    state = format('%s|%s,%d,%d,%d,%s', state, ARGV[at], ends, now, number, rest)
    if ends > longest then longest = ends end
  end
  reply = format('%s%d %d %d %d ', reply, wait, ends - now, number, now - clock)
end
if not spend then return reply end

-- Other plans may share the key. Each grant puts its own records first, so those
-- past MAX_OTHER_PERIODS are the ones that were used longest ago.
if unclaimed > 0 then
  local MAX_OTHER_PERIODS = 64
  local own, others = state, 0
  for record, start, ends in string.gmatch(raw, '((|%d+,)(%d+),[^|]*)') do
    if others < MAX_OTHER_PERIODS and ends + 0 > clock and not find(own, start, 1, true) then
      state, longest, others = state .. record, math.max(longest, ends + 0), others + 1
    end
  end
end
store(state, longest)
return reply
