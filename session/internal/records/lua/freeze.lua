-- Runs the first step of a Login. It stops all writes to the old session and names its
-- successor, unless an earlier Login has done both.
-- The keys and ARGV[1…3] are described in record.lua.
-- ARGV[4]  the bucket of the user who is logging in
-- ARGV[5]  an ID for the successor
-- ARGV[6]  '1' if the old session is in that bucket too
-- Reply    {'unknown'} if there is no session to replace. Otherwise {'frozen' or 'sealed', the time,
--          the end of the freeze, the successor's bucket, its ID, each value's name, bytes and TTL}

local bucket, new_id, same_user = ARGV[4], ARGV[5], ARGV[6] == '1'

local status, record = check_token()
if status == 'unknown' or not is_current(record) then return {'unknown'} end
if status == 'live' then
  record.stage, record.freeze_end = 'frozen', now() + GRACE
  record.successor = {bucket = bucket, id = new_id}
  redis.call('HSET', KEYS[1], 'successor', successor_text(record, 'frozen'))
elseif record.stage == 'ended' or record.freeze_end <= now() then
  return {'unknown'}
end

local values = {}
if record.successor.bucket == bucket and (same_user or not record.user) then
  each_value(function(name, e)
    local n = #values
    values[n + 1], values[n + 2], values[n + 3] = name, e.raw, own_ttl(name, e)
  end)
end
return {record.stage, now(), record.freeze_end, record.successor.bucket, record.successor.id, values}
