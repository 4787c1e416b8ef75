-- Stores all the entries, or none of them.
-- The key and ARGV[1…4] are described in state.lua.
-- ARGV[5]   the condition: 'always', 'absent', 'present' or 'digest'
-- ARGV[6]   for 'digest', the digest of the value that must be there
-- ARGV[7]   the TTL
-- ARGV[8]   '1' keeps the TTL of a value that is there
-- ARGV[9…]  the first entry's bytes, then a name and bytes for each further one
-- Reply     a report

local condition, expected, ms, keep_ttl = ARGV[5], ARGV[6], tonumber(ARGV[7]), ARGV[8] == '1'
local FIRST_ENTRY = 9

local function allows(state, old)
  if state == HELD then return condition == 'always' end
  local present = state == VALUE or state == OTHER_SCHEMA
  if condition == 'digest' then return state == VALUE and digest(old) == expected end
  return condition == 'always' or condition == (present and 'present' or 'absent')
end

local refusal = hash_missing() and report(HASH_MISSING)
local items, outdated = {}, {}
for i = FIRST_ENTRY, #ARGV, 2 do
  local item = {name = i == FIRST_ENTRY and name or ARGV[i - 1], entry = parse(ARGV[i]), ttl = ms}
  if condition ~= 'always' or keep_ttl or if_key_exists then
    local old = get(item.name, condition == 'always' or condition == 'present')
    local state = state_of(item.name, old)
    if keep_ttl and (state == VALUE or state == OTHER_SCHEMA) then item.ttl = remaining_ttl(item.name, old) end
    if not allows(state, old) then refusal = refusal or report(REFUSED, state) end
    if state == LEASE or state == STALE then outdated[#outdated + 1] = item.name end
  end
  items[#items + 1] = item
end

if refusal then
  -- The caller has newer data than a running load or a stale value, even though it wrote nothing.
  if #outdated > 0 then drop(outdated) end
  return refusal
end
put(items)
return report(DONE)
