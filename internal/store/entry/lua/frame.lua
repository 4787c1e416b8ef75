-- This part parses and writes the entry header that docs/format.md specifies. It needs clock.lua
-- before it.
--
-- A parsed entry is a table. raw is the stored bytes, kind is as in package entry, at is the offset
-- of the payload, and tagged says whether a cache with tags wrote it. Each attribute that scripts
-- use is under its letter. The rest are kept unparsed in others.

local function parse(raw)
  local marker, version, kind = string.byte(raw, 1, 3)
  if marker ~= 193 then return {raw = raw, kind = 'v', at = 1} end
  kind = kind and string.char(kind)
  local tagged = kind == 'V' or kind == 'N' or nil
  if tagged then kind = string.lower(kind) end
  if version and version ~= 1 or kind and kind ~= 'v' and kind ~= 'l' and kind ~= 'n' and kind ~= 'h' then
    return {raw = raw, kind = '?', at = 1}
  end
  local e, at = {raw = raw, kind = kind, tagged = tagged}, 4
  while true do
    local tag, high, low = string.byte(raw, at, at + 2)
    if tag == 0 and (kind ~= 'l' or e.t) then
      e.at = at + 1
      return e
    end
    if tag == 0 or not low then break end
    local last = at + 2 + high * 256 + low
    local data = string.sub(raw, at + 3, last)
    tag = string.char(tag)
    if tag == 'd' or tag == 'r' or tag == 'w' then
      e[tag] = #data <= 15 and string.find(data, '^%d+$') and tonumber(data) or 0
      if e[tag] == 0 then break end
    elseif tag == 's' or tag == 't' then
      e[tag] = data ~= '' and data or nil
    elseif tag == 'T' and tagged then
      if #data % 32 ~= 0 then break end
      e.T = data ~= '' and data or nil
    else
      e.others = (e.others or '') .. string.sub(raw, at, last)
    end
    at = last + 1
  end
  return {raw = raw, kind = '!', at = 1}
end

local function set(e, tag, value)
  if e[tag] ~= value and e.kind ~= '!' then e[tag], e.changed = value, true end
end

local function attribute(tag, data)
  if not data then return '' end
  if type(data) == 'number' then data = int(data) end
  return tag .. string.char(math.floor(#data / 256), #data % 256) .. data
end

local function bytes(e)
  if not e.changed then return e.raw end
  local payload = string.sub(e.raw, e.at)
  local head = attribute('d', e.d) .. attribute('r', e.r) .. attribute('s', e.s)
    .. attribute('t', e.t) .. attribute('w', e.w) .. attribute('T', e.T) .. (e.others or '')
  if e.tagged then return '\193\1' .. string.upper(e.kind) .. head .. '\0' .. payload end
  if e.kind == 'v' and head == '' and string.byte(payload, 1) ~= 193 then return payload end
  return '\193\1' .. e.kind .. head .. '\0' .. payload
end

-- This is true if the cache has tags. tagged.lua sets it.
local TAGGED

-- This is NoExpiry in milliseconds, the unit of every TTL in a script.
local FOREVER = 9223372036854
