-- Takes one decision over all the counts of a subject. It follows state.lua and
-- the file of one algorithm, which defines STRIDE and judge.
-- KEYS[1]  the subject
-- ARGV[1]  '1' to spend, '0' to look
-- ARGV[2…] for each limit the names of two counts (the second may be ''), then STRIDE values
-- Reply    for each count 'ends,now,number,': when it is whole again, its time, and
--          the record's number. Before that comes '+wait,behind,' unless both are 0:
--          the wait until it allows the call, and how far the clock is behind its time.
--          Formatting is dear, so a usual grant replies with the text that it stores.
--
-- judge(at, now, spend, ends, last, number, rest) gets the index of the limit's
-- STRIDE values and its record, if there is one. It returns the wait, and the ends,
-- number and rest that the record has after the call; or nothing if it is unreadable.

local ARGV = ARGV
local spend = ARGV[1] == '1'
local reply, state, longest, unclaimed = '', '1', 0, #raw - 1
for at = 2, #ARGV, 2 + STRIDE do
  local judged, answer, written
  for name_at = at, ARGV[at + 1] == '' and at or at + 1 do
    local head, record = '|' .. ARGV[name_at] .. ',', false
    local from, to = find(raw, head, 1, true)
    if from then
      local after = find(raw, '|', to, true) or #raw + 1
      record, unclaimed = string.sub(raw, to + 1, after - 1), unclaimed - (after - from)
    end
    -- While one plan has the key to itself, its two records are equal, and one verdict serves both.
    if record ~= judged then
      local now, ends, last, number, rest = clock, 0, 0, 0, nil
      if record then
        ends, last, number, rest = string.match(record, '^(%d+),(%d+),(%d+),(.*)')
        if not ends then return redis.error_reply(UNREADABLE) end
        ends, last, number = ends + 0, last + 0, number + 0
        -- While the clock is behind the last grant, time stands still for this count.
        if last > now then now = last end
      end
      local wait
      wait, ends, number, rest = judge(at + 2, now, spend, ends, last, number, rest)
      if not wait then return redis.error_reply(UNREADABLE) end
      judged, answer = record, format('%d,%d,%d,', ends, now, number)
      if wait > 0 then spend = false end
      if spend then written, longest = answer .. rest, math.max(longest, ends) end
      if wait > 0 or now > clock then answer = format('+%d,%d,', wait, now - clock) .. answer end
    end
    if spend then state = state .. head .. written end
    reply = reply .. answer
  end
end
if not spend then return reply end

-- Other plans may share the key. Each grant puts its own records first, so those
-- past MAX_OTHERS are the ones that were used longest ago. The two kinds are bounded
-- apart, so that many rates of one period do not push out the count of another period.
if unclaimed > 0 then
  local MAX_OTHERS = 64
  local written, kept = state, {shared = 0, own = 0}
  for record, head, ends in string.gmatch(raw, '((|%d+,)(%d+),[^|]*)') do
    local kind = find(head, '^|0') and 'own' or 'shared'
    if kept[kind] < MAX_OTHERS and ends + 0 > clock and not find(written, head, 1, true) then
      state, longest, kept[kind] = state .. record, math.max(longest, ends + 0), kept[kind] + 1
    end
  end
end
store(state, longest)
return reply
