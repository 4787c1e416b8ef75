-- Takes back use from all the limits of a subject. It follows state.lua and the
-- refund file of one algorithm, which defines STRIDE and take_back.
-- KEYS[1]  the subject
-- ARGV[1]  how much to take back
-- ARGV[2…] STRIDE values for each limit, of which the first is its period
-- Reply    an empty string
--
-- take_back(at, n, ends, last, number, rest) gets the index of the limit's arguments
-- and its record. It returns the ends, last, number and rest that the record would
-- have if its latest grants had been smaller by n; only 0 if no use is left; or
-- nothing if the record is unreadable.

local n = ARGV[1] + 0
local index_of = {}
for at = 2, #ARGV, STRIDE do index_of[ARGV[at]] = at end

local state, longest, changed = '1', 0, false
for record in string.gmatch(raw, '|[^|]*') do
  local period, ends, last, number, rest = string.match(record, '^|(%d+),(%d+),(%d+),(%d+),(.*)')
  if not period then return redis.error_reply(UNREADABLE) end
  ends, last, number = ends + 0, last + 0, number + 0
  -- Limiters with other periods may share the key, and their records stay as they are.
  local at = index_of[period]
  if at and ends > clock then
    ends, last, number, rest = take_back(at, n, ends, last, number, rest)
    if not ends then return redis.error_reply(UNREADABLE) end
    changed = true
  end
  if ends > clock then
    state = format('%s|%s,%d,%d,%d,%s', state, period, ends, last, number, rest)
    longest = math.max(longest, ends)
  end
end

if changed and longest > 0 then
  store(state, longest)
elseif changed then
  redis.call('DEL', KEYS[1])
end
return ''
