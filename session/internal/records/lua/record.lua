-- A part of every session script: the session's own fields, as in docs/format.md.
-- It needs clock.lua before it.
-- KEYS[1]  the session's hash
-- KEYS[2]  the index of its bucket, which exists only if the bucket is a user's
-- ARGV[1]  the layout, for native.lua
-- ARGV[2]  the session's ID
-- ARGV[3]  the SHA-256 of the caller's secret, or '' where none is needed
-- Reply    a list that begins with a status

local id, digest = ARGV[2], ARGV[3]

local GRACE = 30000 -- how long a replaced token is told apart from an unknown one
local MAX_SECRETS = 128 -- of the current ones, and of the rotated ones

-- Returns the session's record, or nil if it has ended. Its stage is nil unless a
-- Login has claimed it: then 'frozen', and later 'sealed' or 'ended'.
local function read_record()
  local stored = redis.call('HMGET', KEYS[1], 'record', 'user', 'secrets', 'rotated', 'successor')
  local deadline, idle = string.match(stored[1] or '', '^1,%d+,(%d+),(%d+),')
  if not deadline then return nil end
  local record = {
    text = stored[1], user = stored[2], secrets = stored[3] or '', rotated = stored[4] or '',
    deadline = tonumber(deadline), idle = tonumber(idle),
  }
  if stored[5] then
    local stage, thaw, bucket, successor = string.match(stored[5], '^(%a+),(%d+),(%x+),(%x+)$')
    local lapsed = stage == 'frozen' and tonumber(thaw) <= now()
    if not lapsed then
      record.stage, record.thaw = stage, tonumber(thaw)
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

-- Returns what the caller's token is, 'live', 'replaced' or 'unknown', and the record.
local function check_token()
  local record = read_record()
  if not record then return 'unknown' end
  local current = is_current(record)
  if not current and not was_rotated(record) then return 'unknown' end
  if record.stage then return 'replaced', record end
  if record.user and not is_listed(id) then return 'unknown' end
  return current and 'live' or 'replaced', record
end

-- Gives the hash the TTL of a session that is used now, and returns that.
local function renew_hash(record)
  local ttl = math.min(record.idle, record.deadline - now())
  redis.call('PEXPIRE', KEYS[1], int(ttl))
  return ttl
end

-- Scores never tie, so that uses within one millisecond keep their order.
local function touch_index()
  local latest = tonumber(redis.call('ZRANGE', KEYS[2], '-1', '-1', 'WITHSCORES')[2] or 0)
  redis.call('ZADD', KEYS[2], int(math.max(now() * 1000, latest + 1)), id)
end

-- Renews a live session, and returns its TTL. A full server lets a script go on
-- writing if its first write needs no memory, so PEXPIRE comes before ZADD.
local function renew(record)
  local ttl = renew_hash(record)
  if record.user then touch_index() end
  return ttl
end

-- The reply that opens a session: {'live', time, time to live, names and bytes}.
local function snapshot(ttl) return {'live', now(), ttl, redis.call('HGETALL', KEYS[1])} end
