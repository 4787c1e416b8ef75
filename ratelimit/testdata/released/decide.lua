-- Takes one decision over all the limits of a subject. It follows state.lua and
-- the file of one algorithm, which defines STRIDE and judge.
-- KEYS[1]  the subject
-- ARGV[1]  '1' to spend, '0' to look
-- ARGV[2…] STRIDE values for each limit, of which the first is its period
-- Reply    for each limit 'ends,now,number,': when it is whole again, its time, and
--          the record's number. Before that comes '+wait,behind,' unless both are 0:
--          the wait until it allows the call, and how far the clock is behind its time.
--          Formatting is dear, so a usual grant replies with the text that it stores.
--
-- judge(at, now, spend, ends, last, number, rest) gets the index of the limit's
-- arguments and its record, if there is one. It returns the wait, and the ends,
-- number and rest that the record has after the call; or nothing if it is unreadable.

local ARGV = ARGV
local spend = ARGV[1] == '1'
local reply, state, longest, unclaimed = '', '1', 0, #raw - 1
for at = 2, #ARGV, STRIDE do
  local now, ends, last, number, rest = clock, 0, 0, 0, nil
  local head = '|' .. ARGV[at] .. ','
  local from, to = find(raw, head, 1, true)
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
  local figures = format('%d,%d,%d,', ends, now, number)
  if wait > 0 then
    spend = false
  elseif spend then
    state = state .. head .. figures .. rest
    if ends > longest then longest = ends end
  end
  if wait > 0 or now > clock then reply = reply .. format('+%d,%d,', wait, now - clock) end
  reply = reply .. figures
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
