-- Makes one decision over all the counts of a subject. It follows state.lua and the file of
-- one algorithm, which defines STRIDE and decide.
-- KEYS[1]   the subject's key
-- ARGV[1]   '1' to spend, or '0' to change nothing
-- ARGV[2…]  for each limit, the names of two counts (the second may be ''), then STRIDE values
-- Reply     'ends,now,number,' for each count: when its whole limit is available again, its
--           current time, and its record's number. Unless both are 0, '+wait,behind,' comes
--           first: how long it takes until the count allows the call, and how far the server's
--           clock is behind the count's time. Formatting numbers is slow, so the usual reply is
--           the same text that is stored.
--
-- decide(at, now, spend, ends, last, number, rest) is given the index of the limit's STRIDE values
-- and the count's record, if it has one. It returns the wait, and then the record's ends, number
-- and rest after the call. It returns nothing if it cannot read the record.

local ARGV = ARGV
local spend = ARGV[1] == '1'
local reply, state, longest, unclaimed = '', '1', 0, #raw - 1
for at = 2, #ARGV, 2 + STRIDE do
  local decided, answer, written
  for name_at = at, ARGV[at + 1] == '' and at or at + 1 do
    local head, record = '|' .. ARGV[name_at] .. ',', false
    local from, to = find(raw, head, 1, true)
    if from then
      local after = find(raw, '|', to, true) or #raw + 1
      record, unclaimed = string.sub(raw, to + 1, after - 1), unclaimed - (after - from)
    end
    -- While only one plan uses the key, a limit's two records are equal, so one decision serves
    -- both.
    if record ~= decided then
      local now, ends, last, number, rest = clock, 0, 0, 0, nil
      if record then
        ends, last, number, rest = string.match(record, '^(%d+),(%d+),(%d+),(.*)')
        if not ends then return redis.error_reply(UNREADABLE) end
        ends, last, number = ends + 0, last + 0, number + 0
        -- If the server's clock has stepped back, time stands still for this count until it catches
        -- up.
        if last > now then now = last end
      end
      local wait
      wait, ends, number, rest = decide(at + 2, now, spend, ends, last, number, rest)
      if not wait then return redis.error_reply(UNREADABLE) end
      decided, answer = record, int(ends) .. ',' .. int(now) .. ',' .. int(number) .. ','
      if wait > 0 then spend = false end
      if spend then written, longest = answer .. rest, math.max(longest, ends) end
      if wait > 0 or now > clock then answer = '+' .. int(wait) .. ',' .. int(now - clock) .. ',' .. answer end
    end
    if spend then state = state .. head .. written end
    reply = reply .. answer
  end
end
if not spend then return reply end

-- Keep the records of other plans that share the key. Each grant puts its own records first, so the
-- ones beyond MAX_OTHERS are the least recently used. Shared and own counts are bounded separately,
-- so that many rates with one period cannot push out the count of another period.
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
