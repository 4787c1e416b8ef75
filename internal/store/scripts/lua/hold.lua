-- Removes entries, and puts one name on their holds or takes it off. The other names stay.
-- ARGV[2]   the name, or '' for none
-- ARGV[3]   its life, or 0 to take it off
-- ARGV[4]   the source's lag, for which the entries stay held under the empty name
-- ARGV[5]   how long a hold is kept after its last name has lapsed
-- ARGV[6…]  the fields' names, or '' for the key
-- Reply     1

local holder, ms, lag, kept = ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
local FIRST_FIELD = 6

-- The deadlines that a hold is to have, by name. Lapsed names merge into the empty one, which bounds a hold's size.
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
  local names, life = {}, 0
  for name, deadline in pairs(deadlines_for(get(ARGV[i], true))) do
    names[#names + 1] = name .. ':' .. int(deadline) .. ';'
    life = math.max(life, deadline - now() + kept)
  end
  if life > 0 then
    table.sort(names)
    held[#held + 1] = {name = ARGV[i], entry = parse('\193\1h\0' .. table.concat(names)), life = life}
  else
    gone[#gone + 1] = ARGV[i]
  end
end

if #held > 0 then
  -- A full server lets a script go on writing once it has written. This write keeps the key,
  -- whereas after a DEL the script would stop halfway if its Cluster slot is migrating.
  local ttl = redis.call('PTTL', KEYS[1])
  if ttl < 0 then redis.call('PERSIST', KEYS[1]) else redis.call('PEXPIRE', KEYS[1], int(ttl + 1)) end
  put(held)
end
if #gone > 0 then drop(gone) end
return 1
