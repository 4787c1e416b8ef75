-- Takes one decision over all the limits of a subject. It follows the file of one
-- algorithm, which defines STRIDE and judge. docs/format.md describes the state.
-- KEYS[1]  the subject
-- ARGV[1]  '1' to spend, '0' to look
-- ARGV[2…] STRIDE values for each limit, of which the first is its period
-- Reply    for each limit: the wait before it allows the call (0 if it does), the
--          wait until it is whole again, and two numbers that tell what is used
--
-- Times are microseconds, which stay exact in a Lua number.
--
-- judge(at, now, spend, ends, last, rest) gets the index of the limit's arguments
-- and its record, if there is one. It returns the wait, the record's end, the two
-- numbers, and the rest of the new record; or nothing if the record is unreadable.

local UNREADABLE = 'BADSTATE the key holds something other than the state of a rate limiter'

local time = redis.call('TIME')
local clock, spend = time[1] * 1000000 + time[2], ARGV[1] == '1'
local raw = redis.call('GET', KEYS[1])
if raw and string.sub(raw, 1, 2) ~= '1|' then return redis.error_reply(UNREADABLE) end

local reply, state, longest = {0, 0, 0, 0}, '1', 0
local n = 0
for at = 2, #ARGV, STRIDE do
  local now, ends, last, rest = clock, nil, nil, nil
  local from, to = string.find(raw or '', '|' .. ARGV[at] .. ',', 1, true)
  if from then
    local _
    _, to, ends, last, rest = string.find(raw, '^(%d+),(%d+),([^|]*)', to + 1)
    if not to then return redis.error_reply(UNREADABLE) end
    raw, ends, last = string.sub(raw, 1, from - 1) .. string.sub(raw, to + 1), tonumber(ends), tonumber(last)
    -- While the clock is behind the last grant, time stands still for this limit.
    if last > now then now = last end
  end
  local wait, a, b
  wait, ends, a, b, rest = judge(at, now, spend, ends, last, rest)
  if not wait then return redis.error_reply(UNREADABLE) end
  if wait > 0 then
    wait, spend = wait + now - clock, false
  elseif spend then
    state = string.format('%s|%s,%d,%d,%s', state, ARGV[at], ends, now, rest)
    if ends > longest then longest = ends end
  end
  reply[n + 1], reply[n + 2], reply[n + 3], reply[n + 4], n = wait, ends - clock, a, b, n + 4
end
if not spend then return reply end

-- What is left of raw belongs to limiters with other periods, as during a rollout.
if raw and raw ~= '1' then
  for record, ends in string.gmatch(raw, '(|%d+,(%d+),[^|]*)') do
    ends = tonumber(ends)
    if ends > clock then state, longest = state .. record, math.max(longest, ends) end
  end
end
-- Redis counts the TTL from a clock that it has rounded down to the millisecond.
redis.call('SET', KEYS[1], state, 'PX', string.format('%d', math.ceil((longest - clock) / 1000) + 1))
return reply
