-- Defines functions for the scripts that change a session's record. It must follow record.lua.

local function split(text)
  local list = {}
  for item in string.gmatch(text, '[^,]+') do list[#list + 1] = item end
  return list
end

-- Joins the last MAX_SECRETS items of list.
local function join_latest(list) return table.concat(list, ',', math.max(#list - MAX_SECRETS + 1, 1)) end

local function successor_text(record, stage)
  return table.concat({stage, int(record.freeze_end), record.successor.bucket, record.successor.id}, ',')
end

local function delete_session()
  redis.call('DEL', KEYS[1])
  redis.call('ZREM', KEYS[2], id)
end

local KEPT_WHEN_RETIRED = {record = true, secrets = true, rotated = true, successor = true}

-- Strips a session that a Login has replaced down to the fields that are needed to recognize its
-- tokens as replaced. The hash is not deleted and created again, because that would stop the script
-- while its Cluster slot migrates.
local function retire(record, stage)
  local ttl = record.stage == 'frozen' and GRACE or math.max(redis.call('PTTL', KEYS[1]), 1)
  -- ZREM comes first, because a full server lets a script continue if its first write needs no
  -- memory.
  redis.call('ZREM', KEYS[2], id)
  for _, name in ipairs(redis.call('HKEYS', KEYS[1])) do
    if not KEPT_WHEN_RETIRED[name] then redis.call('HDEL', KEYS[1], name) end
  end
  redis.call('HSET', KEYS[1], 'rotated', record.rotated, 'successor', successor_text(record, stage))
  redis.call('PEXPIRE', KEYS[1], int(ttl))
end
