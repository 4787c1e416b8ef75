-- Stores all the entries, or none.
-- ARGV[5]   the condition: '', 'absent', 'present', or the digest of what must be there
-- ARGV[6]   the life
-- ARGV[7]   '1' keeps the life of a value that is there
-- ARGV[8…]  the first entry's bytes, then a name and bytes for each further one
-- Reply     a report: DONE, DEAD, or the state that failed the condition

local condition, keep, ms = ARGV[5], ARGV[7] == '1', tonumber(ARGV[6])
local refusal = dead() and report(DEAD)
local items, found = {}, {}
for i = 8, #ARGV, 2 do
  local field, own = i == 8 and name or ARGV[i - 1], ms
  if condition ~= '' or keep or ARGV[3] == '1' then
    local old = get(field, condition == '' or condition == 'present')
    local s = state(field, old)
    local present = s == VALUE or s == FOREIGN
    if keep and present then own = life(field, old) end
    local met = condition == '' or condition == (present and 'present' or 'absent')
      or s == VALUE and #condition == 40 and condition == digest(old)
    if not met then refusal = refusal or report(s) end
    if s == LEASE or s == STALE then found[#found + 1] = field end
  end
  items[#items + 1] = {name = field, entry = parse(ARGV[i]), life = own}
end

if refusal then
  -- The caller knows better than a running load or a stale value, even though it wrote nothing.
  if #found > 0 then drop(found) end
  return refusal
end
put(items)
return report(DONE)
