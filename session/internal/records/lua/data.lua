-- A part of the scripts that handle a session's values. It needs field.lua before it.

-- Each field counts as at least this many bytes, so a bound on bytes bounds their number too.
local MIN_WEIGHT = 1024

local function weight(name, e) return math.max(#name + #e.raw - e.at + 1, MIN_WEIGHT) end

-- Calls fn with the name and the entry of each unexpired value.
local function each_value(fn)
  for _, name in ipairs(redis.call('HKEYS', KEYS[1])) do
    local e = string.sub(name, 1, 2) == 'f:' and get(name)
    if e then fn(name, e) end
  end
end
