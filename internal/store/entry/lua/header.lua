-- This part parses and writes the entry header that docs/format.md specifies. It needs clock.lua
-- before it.
--
-- A parsed entry is a table with these keys:
--   raw     the stored bytes
--   kind    the Kind, as in package entry
--   at      the offset of the payload in raw
--   tagged  true if a cache with tags wrote the entry
--   d       the deadline of a hash field in fallback mode
--   r       the time until which no other refresh may start
--   s       the schema
--   t       the token of the load that has the lease
--   w       the stale window
--   T       the tag tokens
--   others  all other attributes, unparsed

-- Parses stored bytes. It must agree with entry.Parse in Go, also on damaged headers.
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
    local letter, high, low = string.byte(raw, at, at + 2)
    if letter == 0 and (kind ~= 'l' or e.t) then
      e.at = at + 1
      return e
    end
    if letter == 0 or not low then break end
    local last = at + 2 + high * 256 + low
    local data = string.sub(raw, at + 3, last)
    letter = string.char(letter)
    if letter == 'd' or letter == 'r' or letter == 'w' then
      e[letter] = #data <= 15 and string.find(data, '^%d+$') and tonumber(data) or 0
      if e[letter] == 0 then break end
    elseif letter == 's' or letter == 't' then
      e[letter] = data ~= '' and data or nil
    elseif letter == 'T' and tagged then
      if #data % 32 ~= 0 then break end
      e.T = data ~= '' and data or nil
    else
      e.others = (e.others or '') .. string.sub(raw, at, last)
    end
    at = last + 1
  end
  return {raw = raw, kind = '!', at = 1}
end

-- Changes an attribute, or removes it if value is nil. A malformed entry is left as it is.
local function set_attribute(e, letter, value)
  if e[letter] ~= value and e.kind ~= '!' then e[letter], e.changed = value, true end
end

local function encode_attribute(letter, data)
  if not data then return '' end
  if type(data) == 'number' then data = int(data) end
  return letter .. string.char(math.floor(#data / 256), #data % 256) .. data
end

-- Returns the bytes to store for e. They are the payload alone unless the entry needs a header.
local function encode(e)
  if not e.changed then return e.raw end
  local payload = string.sub(e.raw, e.at)
  local head = encode_attribute('d', e.d) .. encode_attribute('r', e.r) .. encode_attribute('s', e.s)
    .. encode_attribute('t', e.t) .. encode_attribute('w', e.w) .. encode_attribute('T', e.T) .. (e.others or '')
  if e.tagged then return '\193\1' .. string.upper(e.kind) .. head .. '\0' .. payload end
  if e.kind == 'v' and head == '' and string.byte(payload, 1) ~= 193 then return payload end
  return '\193\1' .. e.kind .. head .. '\0' .. payload
end

-- This is true if the cache has tags. tagged.lua sets it.
local TAGGED

-- This is NoExpiry in milliseconds, the unit of every TTL in a script.
local FOREVER = 9223372036854
