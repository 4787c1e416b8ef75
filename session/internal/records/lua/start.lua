-- Starts a session, or adds a secret to the successor that an earlier Login started.
-- KEYS[1…2] and ARGV[1…3] are described in record.lua.
-- KEYS[3]    a marker which records that this successor has been started
-- ARGV[4]    'new'; 'frozen' for a successor; or 'sealed' for a successor that must already exist
-- ARGV[5]    the user as an entry, or ''
-- ARGV[6]    the device as an entry
-- ARGV[7…8]  Idle and Lifetime
-- ARGV[9]    '1' if the browser keeps the cookie after it closes, or '0'
-- ARGV[10]   MaxPerUser
-- ARGV[11]   'unchecked', or a comma-separated list of the IDs in the index that have no hash
-- ARGV[12]   the ID of the frozen session if it belongs to this user, or ''
-- ARGV[13]   the end of its freeze
-- ARGV[14]   the time at which the values' TTLs were read, or 0
-- ARGV[15…]  each value's name, bytes and TTL
-- Reply      a snapshot, followed by the IDs that were removed from the index to make room;
--            {'ended'} if the successor or the frozen session has ended;
--            {'lapsed'} if the freeze is over; or
--            {'crowded', the IDs in the index} if the index is full and unchecked

local kind, user, device = ARGV[4], ARGV[5] ~= '' and ARGV[5], ARGV[6]
local idle, lifetime, remember = tonumber(ARGV[7]), tonumber(ARGV[8]), ARGV[9]
local max_per_user, dead = tonumber(ARGV[10]), ARGV[11]
local own_predecessor, freeze_end, read_at = ARGV[12] ~= '' and ARGV[12], tonumber(ARGV[13]), tonumber(ARGV[14])
local FIRST_VALUE = 15

local function add_secret(record)
  local secrets = split(record.secrets)
  secrets[#secrets + 1] = digest
  redis.call('HSET', KEYS[1], 'secrets', join_latest(secrets))
  return snapshot(renew(record))
end

-- Returns the values that have not expired since they were read, and their total weight.
local function given_values()
  local elapsed = read_at > 0 and math.max(now() - read_at, 0) or 0
  local items, total = {}, 0
  for i = FIRST_VALUE, #ARGV, 3 do
    local name, e, ms = ARGV[i], parse(ARGV[i + 1]), tonumber(ARGV[i + 2])
    if ms < FOREVER then ms = ms - elapsed end
    if ms > 0 then
      items[#items + 1] = {name = name, entry = e, ttl = ms}
      total = total + weight(name, e)
    end
  end
  return items, total
end

-- Makes room in the index for one more session, and returns the IDs of the live ones that it ended.
local function make_room()
  if own_predecessor then redis.call('ZREM', KEYS[2], own_predecessor) end
  if dead ~= 'unchecked' then
    each_chunk(split(dead), function(some) redis.call('ZREM', KEYS[2], unpack(some)) end)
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
  -- Without the marker in KEYS[3], a slow second click could undo a logout:
  --   1. Both clicks read the frozen session's values.
  --   2. The first starts the successor, and the user logs out of it.
  --   3. The second finds no successor, and starts it again.
  if kind == 'sealed' or redis.call('EXISTS', KEYS[3]) == 1 then return {'ended'} end
  if own_predecessor and freeze_end <= now() then return {'lapsed'} end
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
-- Set the TTL at once, because a script's writes stay if it fails later.
renew_hash(record)
put_fields(items)

local evicted = {}
if user then
  redis.call('HSET', KEYS[1], 'user', user, 'device', device)
  evicted = make_room()
  touch_index()
  if redis.call('PTTL', KEYS[2]) < lifetime then redis.call('PEXPIRE', KEYS[2], int(lifetime)) end
end
-- The marker outlasts the freeze, because it has the same duration and starts later.
if kind == 'frozen' then redis.call('SET', KEYS[3], '1', 'PX', GRACE) end

-- Set the TTL again. On Redis 6.2 a very short TTL can delete the hash during this script, and the
-- later writes then create one without a TTL.
local reply = snapshot(renew_hash(record))
reply[#reply + 1] = evicted
return reply
