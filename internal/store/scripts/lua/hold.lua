-- Removes entries, and adds one Change's name to their holds or takes it out. Other names stay.
-- A hold is a list of names, each with a deadline. It ends when it has no name left.
-- KEYS[1]   the key of an entry or a tag, or a hash
-- ARGV[1]   the layout, for native.lua
-- ARGV[2]   the name, or '' for none
-- ARGV[3]   its TTL, or 0 to take it out
-- ARGV[4]   how long the entries stay held under the empty name, whose deadline only ever moves later
-- ARGV[5]   how long a hold is kept after its last name has lapsed
-- ARGV[6…]  the fields' names, or '' for the key
-- Reply     1

local holder, ms, lag, keep_lapsed = ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
local FIRST_FIELD = 6

-- Returns the deadlines that the hold on e should have, by name. Names whose deadline has passed
-- are merged into the empty name, which limits the size of a hold.
local function deadlines_for(e)
  local deadlines = {}
  if ms > 0 then deadlines[holder] = now() + ms end
  if lag > 0 then deadlines[''] = now() + lag end
  local names = e and e.kind == 'h' and string.sub(e.raw, e.at) or ''
  for name, digits in string.gmatch(names, '(%w*):(%d+);') do
    local deadline = tonumber(digits)
    if name ~= holder or name == '' then
      local kept_as = deadline > now() and name or ''
      deadlines[kept_as] = math.max(deadlines[kept_as] or 0, deadline)
    end
  end
  return deadlines
end

local held, gone = {}, {}
for i = FIRST_FIELD, #ARGV do
  local names, ttl = {}, 0
  for name, deadline in pairs(deadlines_for(get(ARGV[i], true))) do
    names[#names + 1] = name .. ':' .. int(deadline) .. ';'
    ttl = math.max(ttl, deadline - now() + keep_lapsed)
  end
  if ttl > 0 then
    table.sort(names)
    held[#held + 1] = {name = ARGV[i], entry = parse('\193\1h\0' .. table.concat(names)), ttl = ttl}
  else
    gone[#gone + 1] = ARGV[i]
  end
end

if #held > 0 then
  -- A full server lets a script continue writing once it has written anything, so we begin with a
  -- write that needs no memory. A DEL would work too, but while the key's Cluster slot is migrating,
  -- the script would then be stopped halfway.
  local key_ttl = redis.call('PTTL', KEYS[1])
  if key_ttl < 0 then redis.call('PERSIST', KEYS[1]) else redis.call('PEXPIRE', KEYS[1], int(key_ttl + 1)) end
  put(held)
end
if #gone > 0 then drop(gone) end
return 1
