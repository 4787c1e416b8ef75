-- This part stores entries as hash fields. It has the same functions as key.lua, and needs
-- clock.lua, native.lua and header.lua before it.
--
-- A script must not touch the hash after deleting its last field. While a Cluster slot migrates,
-- touching a key that does not exist stops the script halfway.

-- A command has at most this many fields, because unpack is unsafe past 1,000 values.
local CHUNK = 500

-- Returns the field's entry, or false if the field is absent or its deadline has passed.
local function get(name)
  local raw = redis.call('HGET', KEYS[1], name)
  local e = raw and parse(raw)
  return not (e and e.d and e.d <= now()) and e
end

-- Returns the field's own remaining TTL, whatever the TTL of the key is.
local function own_ttl(name, e)
  local ms = e.d and e.d - now() or native() and redis.call('HPTTL', KEYS[1], 'FIELDS', 1, name)[1] or -1
  return ms == -1 and FOREVER or ms
end

-- Returns how long the field has left. It also expires when the key does.
local function remaining_ttl(name, e)
  local ms = own_ttl(name, e)
  local key_ttl = redis.call('PTTL', KEYS[1])
  return math.max(key_ttl >= 0 and math.min(ms, key_ttl) or ms, 1)
end

-- Calls fn with slices of list until it returns true.
local function each_chunk(list, fn)
  for first = 1, #list, CHUNK do
    if fn({unpack(list, first, math.min(first + CHUNK - 1, #list))}) then return true end
  end
end

-- Calls fn with batches of the hash's field names and their bytes, until it returns true.
local function scan_fields(fn)
  local cursor = '0'
  repeat
    local page = redis.call('HSCAN', KEYS[1], cursor, 'COUNT', 32)
    local found, names, raws = page[2], {}, {}
    for i = 1, #found, 2 do
      local n = #names + 1
      names[n], raws[n] = found[i], found[i + 1]
      if n == CHUNK or i + 1 == #found then
        if fn(names, raws) then return true end
        names, raws = {}, {}
      end
    end
    cursor = page[1]
  until cursor == '0'
  return false
end

-- Reports whether any field has an unexpired value. It deletes the expired fields that it passes,
-- so that the next call need not scan them again. The deletes wait until the scan has ended,
-- because miniredis's cursor is a position, which a delete would shift.
local function has_value()
  local expired, any_stays = {}, false
  local found = scan_fields(function(names, raws)
    for i, raw in ipairs(raws) do
      local e = parse(raw)
      if e.d and e.d <= now() then
        expired[#expired + 1] = names[i]
      else
        any_stays = true
        if e.kind ~= 'l' and e.kind ~= 'n' and e.kind ~= 'h' then return true end
      end
    end
  end)
  if not any_stays then expired[#expired] = nil end -- Keep the hash's last field.
  each_chunk(expired, function(some) redis.call('HDEL', KEYS[1], unpack(some)) end)
  return found
end

-- Reports whether fields have their deadlines in their headers, rather than TTLs of their own.
local function fallback() return layout == 'f' or not native() end

-- Returns the longest TTL that any of the fields has of its own.
local function longest_ttl(names)
  local ttls = native() and redis.call('HPTTL', KEYS[1], 'FIELDS', #names, unpack(names))
  local raws = redis.call('HMGET', KEYS[1], unpack(names))
  local most = 0
  for i = 1, #names do
    local ms = ttls and ttls[i] or -1
    if raws[i] and ms == -1 then
      local deadline = parse(raws[i]).d
      ms = deadline and deadline - now() or FOREVER
    end
    most = math.max(most, ms)
  end
  return most
end

-- Reports whether any of the fields was stored with NoExpiry.
local function any_forever(names)
  return each_chunk(names, function(some) return longest_ttl(some) == FOREVER end)
end

-- Gives the key a TTL again, unless a field with NoExpiry remains. The fields in the set leaving
-- are about to be deleted, so they do not count.
local function restore_key_ttl(leaving)
  local most = 1
  local forever = scan_fields(function(names)
    local staying = {}
    for _, name in ipairs(names) do
      if not leaving[name] then staying[#staying + 1] = name end
    end
    if #staying == 0 then return false end
    most = math.max(most, longest_ttl(staying))
    return most == FOREVER
  end)
  if not forever then redis.call('PEXPIRE', KEYS[1], int(most)) end
end

-- Removes expired fields by sampling, for as long as the samples find some. The work is bounded by
-- the number of fields that were written, and not by the size of the hash.
local function prune(written)
  local sample, budget = 4, 256 + 2 * written
  while budget > 0 do
    local picked, expired = redis.call('HRANDFIELD', KEYS[1], sample, 'WITHVALUES'), {}
    for i = 1, #picked, 2 do
      local deadline = parse(picked[i + 1]).d
      if deadline and deadline <= now() then expired[#expired + 1] = picked[i] end
    end
    if #expired == 0 then return end
    redis.call('HDEL', KEYS[1], unpack(expired))
    sample, budget = 16, budget - sample
  end
end

-- Stores fields that all have the TTL ms. If timed is true, the server expires them.
local function put_chunk(names, flat, ms, timed, stored)
  if not stored then redis.call('HSET', KEYS[1], unpack(flat)) end
  if not timed or ms == FOREVER then
    if native() then redis.call('HPERSIST', KEYS[1], 'FIELDS', #names, unpack(names)) end
  elseif is_unknown_command(redis.pcall('HPEXPIRE', KEYS[1], int(ms), 'FIELDS', #names, unpack(names))) then
    -- miniredis has HSETEX, but no HPEXPIRE.
    redis.call('HSETEX', KEYS[1], 'PX', int(ms), 'FIELDS', #names, unpack(flat))
  end
end

-- A script's earlier writes remain when it fails, so this checks the rights before any write.
local function check_expiry_rights()
  if redis.acl_check_cmd and not (redis.acl_check_cmd('PEXPIRE', KEYS[1], '1')
    and (not native() or redis.acl_check_cmd('HPEXPIRE', KEYS[1], '1', 'FIELDS', '1', 'f'))) then
    error('NOPERM this user may not run PEXPIRE or HPEXPIRE, so the field would never expire', 0)
  end
end

-- Stores items, each with its own TTL, and leaves the key's TTL alone. With also_timed, a server
-- that can expire fields does so in fallback mode too.
local function put_fields(items, also_timed)
  local in_header = fallback()
  local timed = native() and (not in_header or also_timed)
  local names, flat = {}, {}
  for i, item in ipairs(items) do
    set_attribute(item.entry, 'd', in_header and item.ttl < FOREVER and now() + item.ttl or nil)
    local n = #names + 1
    names[n], flat[2 * n - 1], flat[2 * n] = item.name, item.name, encode(item.entry)
    if n == CHUNK or i == #items or items[i + 1].ttl ~= item.ttl then
      put_chunk(names, flat, item.ttl, timed, item.stored and not item.entry.changed)
      names, flat = {}, {}
    end
  end
end

-- Stores items, and extends the key's TTL so that it outlasts them. The key needs a TTL even if the
-- server expires the fields, because the volatile policies evict only keys that have one.
local function put(items)
  check_expiry_rights()
  local key_ttl, in_header = redis.call('PTTL', KEYS[1]), fallback()
  local all, most = {}, 0
  for i, item in ipairs(items) do
    all[i] = item.name
    most = math.max(most, item.ttl)
  end
  local lost_forever = key_ttl == -1 and most < FOREVER and any_forever(all)
  put_fields(items, key_ttl == -1)

  if most == FOREVER then
    if key_ttl >= 0 then redis.call('PERSIST', KEYS[1]) end
  elseif lost_forever then
    restore_key_ttl({})
  elseif key_ttl ~= -1 and key_ttl < most then
    redis.call('PEXPIRE', KEYS[1], int(most))
  end
  if in_header and key_ttl ~= -2 then prune(#items) end
end

-- Deletes fields. If the last field with NoExpiry is among them, the key gets a TTL again.
local function drop(names)
  if redis.call('PTTL', KEYS[1]) == -1 and any_forever(names) then
    local leaving = {}
    for _, name in ipairs(names) do leaving[name] = true end
    restore_key_ttl(leaving)
  end
  each_chunk(names, function(some) redis.call('HDEL', KEYS[1], unpack(some)) end)
end
