-- Defines functions for a session's own hash fields, which docs/format.md describes. Every script
-- that acts on one session includes it. It must follow clock.lua.
-- KEYS[1]  the session's hash
-- KEYS[2]  the index of its bucket, which exists only if the bucket belongs to a user
-- ARGV[1]  the layout, for native.lua
-- ARGV[2]  the session's ID
-- ARGV[3]  the SHA-256 of the caller's secret, or '' if the script needs none
-- Reply    a list that begins with a status

local id, digest = ARGV[2], ARGV[3]

-- GRACE is how many milliseconds a freeze lasts, and how long a replaced token is recognized.
local GRACE = 30000
-- A session keeps at most this many current secrets, and as many rotated ones.
local MAX_SECRETS = 128

-- Returns the session's record, or nil if the session has ended. The record's stage is nil until a
-- Login begins to replace the session. It is then 'frozen', and later 'sealed' or 'ended'.
local function read_record()
  local stored = redis.call('HMGET', KEYS[1], 'record', 'user', 'secrets', 'rotated', 'successor')
  local deadline, idle = string.match(stored[1] or '', '^1,%d+,(%d+),(%d+),')
  if not deadline then return nil end
  local record = {
    text = stored[1], user = stored[2], secrets = stored[3] or '', rotated = stored[4] or '',
    deadline = tonumber(deadline), idle = tonumber(idle),
  }
  if stored[5] then
    local stage, freeze_end, bucket, successor = string.match(stored[5], '^(%a+),(%d+),(%x+),(%x+)$')
    local lapsed = stage == 'frozen' and tonumber(freeze_end) <= now()
    if not lapsed then
      record.stage, record.freeze_end = stage, tonumber(freeze_end)
      record.successor = {bucket = bucket, id = successor}
    end
  end
  if not record.stage and record.deadline <= now() then return nil end
  return record
end

local function is_listed(member) return redis.call('ZSCORE', KEYS[2], member) end

local function is_current(record) return string.find(record.secrets, digest, 1, true) end

local function was_rotated(record)
  local forgotten = string.match(record.rotated, digest .. ':(%d+)')
  return forgotten and tonumber(forgotten) > now()
end

-- Returns the status of the caller's token, which is 'live', 'replaced' or 'unknown', and the
-- record.
local function check_token()
  local record = read_record()
  if not record then return 'unknown' end
  local current = is_current(record)
  if not current and not was_rotated(record) then return 'unknown' end
  if record.stage then return 'replaced', record end
  if record.user and not is_listed(id) then return 'unknown' end
  return current and 'live' or 'replaced', record
end

-- Restarts the hash's TTL because the session has been used, and returns the new TTL.
local function renew_hash(record)
  local ttl = math.min(record.idle, record.deadline - now())
  redis.call('PEXPIRE', KEYS[1], int(ttl))
  return ttl
end

-- Makes the session the most recently used in its index. Its score is always above all the others,
-- so that uses within one millisecond keep their order.
local function touch_index()
  local latest = tonumber(redis.call('ZRANGE', KEYS[2], '-1', '-1', 'WITHSCORES')[2] or 0)
  redis.call('ZADD', KEYS[2], int(math.max(now() * 1000, latest + 1)), id)
end

-- Renews a live session, and returns its TTL. PEXPIRE comes before ZADD, because a full server lets
-- a script continue if its first write needs no memory.
local function renew(record)
  local ttl = renew_hash(record)
  if record.user then touch_index() end
  return ttl
end

-- Builds the reply for a live session: {'live', the time, the TTL, the hash's names and bytes}.
local function snapshot(ttl) return {'live', now(), ttl, redis.call('HGETALL', KEYS[1])} end
