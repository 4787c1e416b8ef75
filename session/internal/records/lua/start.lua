-- Starts a session, or adds a secret to the successor that an earlier Login started.
-- KEYS[1…2] and ARGV[1…3] are those of record.lua.
-- KEYS[3]    the mark that this successor has been started
-- ARGV[4]    'new'; 'frozen' for a successor; 'sealed' for one that must exist by now
-- ARGV[5]    the user as an entry, or ''
-- ARGV[6]    the device as an entry
-- ARGV[7…8]  Idle and Lifetime
-- ARGV[9]    '1' if the cookie outlives the browser, or '0'
-- ARGV[10]   MaxPerUser
-- ARGV[11]   'unchecked', or the IDs in the index that have no hash, with commas between
-- ARGV[12]   the ID of the frozen session if it is this user's, or ''
-- ARGV[13]   the end of its freeze
-- ARGV[14]   when the values' lives were read, or 0
-- ARGV[15…]  a name, bytes and life for each value
-- Reply      a snapshot and then the IDs that lost their place in the index; {'ended'} if
--            the successor or the frozen session has; {'lapsed'} if the freeze has; or
--            {'crowded', the IDs in the index} if it is full and unchecked

local kind, user, device = ARGV[4], ARGV[5] ~= '' and ARGV[5], ARGV[6]
local idle, lifetime, remember = tonumber(ARGV[7]), tonumber(ARGV[8]), ARGV[9]
local max_per_user, dead = tonumber(ARGV[10]), ARGV[11]
local own_predecessor, thaw, read_at = ARGV[12] ~= '' and ARGV[12], tonumber(ARGV[13]), tonumber(ARGV[14])
local FIRST_VALUE = 15

local function add_secret(record)
  local secrets = split(record.secrets)
  secrets[#secrets + 1] = digest
  redis.call('HSET', KEYS[1], 'secrets', join_latest(secrets))
  return snapshot(renew(record))
end

-- Returns the values that have not expired on their way here, and their weight.
local function given_values()
  local elapsed = read_at > 0 and math.max(now() - read_at, 0) or 0
  local items, total = {}, 0
  for i = FIRST_VALUE, #ARGV, 3 do
    local name, e, ms = ARGV[i], parse(ARGV[i + 1]), tonumber(ARGV[i + 2])
    if ms < FOREVER then ms = ms - elapsed end
    if ms > 0 then
      items[#items + 1] = {name = name, entry = e, life = ms}
      total = total + weight(name, e)
    end
  end
  return items, total
end

-- Makes room in the index for one more, and returns the IDs of the live sessions that had to go.
local function make_room()
  if own_predecessor then redis.call('ZREM', KEYS[2], own_predecessor) end
  if dead ~= 'unchecked' then
    chunks(split(dead), function(some) redis.call('ZREM', KEYS[2], unpack(some)) end)
  end
  local excess = redis.call('ZCARD', KEYS[2]) + 1 - max_per_user
  if excess <= 0 then return {} end
  local evicted = redis.call('ZRANGE', KEYS[2], 0, int(excess - 1))
  redis.call('ZREMRANGEBYRANK', KEYS[2], 0, int(excess - 1))
  return evicted
end

if kind ~= 'new' then
  local record = read_record()
  if record and not record.stage and is_listed(id) then return add_secret(record) end
  -- Without the mark, a slow second click would undo a logout:
  --   1. both clicks read the frozen session's values;
  --   2. the first starts the successor, and the user logs out of it;
  --   3. the second finds no successor, and starts it again.
  if kind == 'sealed' or redis.call('EXISTS', KEYS[3]) == 1 then return {'ended'} end
  if own_predecessor and thaw <= now() then return {'lapsed'} end
  if own_predecessor and not is_listed(own_predecessor) then return {'ended'} end
end

if user and dead == 'unchecked' then
  local others = redis.call('ZCARD', KEYS[2]) - (own_predecessor and 1 or 0)
  if others >= max_per_user then return {'crowded', redis.call('ZRANGE', KEYS[2], 0, -1)} end
end

-- HSET is the first write, so that a full server refuses the whole script.
check_expiry_rights()
local items, total = given_values()
local record = {idle = idle, deadline = now() + lifetime}
local text = table.concat({'1', int(now()), int(record.deadline), int(idle), remember}, ',')
redis.call('HSET', KEYS[1], 'record', text, 'secrets', digest, 'weight', int(total))
renew_hash(record) -- at once, since a script's writes stay if it fails later
put_fields(items)

local evicted = {}
if user then
  redis.call('HSET', KEYS[1], 'user', user, 'device', device)
  evicted = make_room()
  touch_index()
  if redis.call('PTTL', KEYS[2]) < lifetime then redis.call('PEXPIRE', KEYS[2], int(lifetime)) end
end
-- The mark outlives the freeze, which began before now.
if kind == 'frozen' then redis.call('SET', KEYS[3], '1', 'PX', GRACE) end

-- On Redis 6.2 a very short TTL can delete the hash within this script, and the later
-- writes then make one without a TTL.
local reply = snapshot(renew_hash(record))
reply[#reply + 1] = evicted
return reply
