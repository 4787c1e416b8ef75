-- This part stores entries as whole keys. field.lua has the same functions for hash fields. The
-- functions here ignore the field's name, and ARGV[1] belongs to tagged.lua.

-- Every report has this number, but only a hash script ever checks for field expiry.
local field_expiry = 0

-- Returns the entry, or nil. A key of another Redis type is an error, unless replacing is set. It then
-- counts as an entry with another schema.
local function get(_, replacing)
  local raw = redis.pcall('GET', KEYS[1])
  if type(raw) ~= 'table' then return raw and parse(raw) end
  if not replacing or not string.find(raw.err, 'WRONGTYPE', 1, true) then error(raw.err, 0) end
  return {raw = '', kind = '?', at = 1}
end

-- Returns how long the entry stays fresh. That is zero or less if it is stale.
local function remaining_ttl(_, e)
  local ttl = redis.call('PTTL', KEYS[1])
  if ttl < 0 or ttl >= FOREVER then return FOREVER end
  return ttl - (e.w or 0)
end

-- Stores items, each of which is a table with the keys name, entry, ttl and stored. stored is true if
-- the entry was read from this key, so that its bytes need to be written only if they have changed.
local function put(items)
  local e, ms, stored = items[1].entry, items[1].ttl, items[1].stored
  if ms == FOREVER then set_attribute(e, 'w', nil) end
  local ttl = ms < FOREVER and int(math.max(ms + (e.w or 0), 1))
  if stored and not e.changed then
    -- Unlike SET, these two commands still work when the server's memory is full.
    if ttl then redis.call('PEXPIRE', KEYS[1], ttl) else redis.call('PERSIST', KEYS[1]) end
  elseif ttl then
    redis.call('SET', KEYS[1], encode(e), 'PX', ttl)
  else
    redis.call('SET', KEYS[1], encode(e))
  end
end

local function drop() redis.call('DEL', KEYS[1]) end

-- IfKeyExists applies only to hashes, so a key always satisfies it.
local function has_value() return true end
