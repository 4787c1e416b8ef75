-- Refunds calls to all the counts of a subject. It follows state.lua and the refund file of one
-- algorithm, which defines STRIDE and refund.
-- KEYS[1]   the subject's key
-- ARGV[1]   how many calls to refund
-- ARGV[2…]  for each count, the name of its record, then STRIDE values
-- Reply     an empty string
--
-- refund(at, n, ends, last, number, rest) is given the index of the count's STRIDE values and
-- its record. It returns the ends, last, number and rest that the record would have if its latest
-- grants had been smaller by n. It returns only 0 if no calls are left, and nothing if it cannot
-- read the record.

local n = ARGV[1] + 0
local index_of = {}
for at = 2, #ARGV, 1 + STRIDE do index_of[ARGV[at]] = at + 1 end

local state, longest, changed = '1', 0, false
for record in string.gmatch(raw, '|[^|]*') do
  local name, ends, last, number, rest = string.match(record, '^|(%d+),(%d+),(%d+),(%d+),(.*)')
  if not name then return redis.error_reply(UNREADABLE) end
  ends, last, number = ends + 0, last + 0, number + 0
  -- The records of other plans that share the key are not changed.
  local at = index_of[name]
  if at and ends > clock then
    ends, last, number, rest = refund(at, n, ends, last, number, rest)
    if not ends then return redis.error_reply(UNREADABLE) end
    changed = true
  end
  if ends > clock then
    state = state .. '|' .. table.concat({name, int(ends), int(last), int(number), rest}, ',')
    longest = math.max(longest, ends)
  end
end

if changed and longest > 0 then
  store(state, longest)
elseif changed then
  redis.call('DEL', KEYS[1])
end
return ''
