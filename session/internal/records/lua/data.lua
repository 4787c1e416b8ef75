-- Defines functions for the scripts that handle a session's values. It must follow field.lua.

-- A value's weight is its size in bytes, but at least this much. The bound on a session's weight
-- therefore also bounds the number of its values.
local MIN_WEIGHT = 1024

local function weight(name, e) return math.max(#name + #e.raw - e.at + 1, MIN_WEIGHT) end

-- Calls fn with the name and the entry of each unexpired value.
local function each_value(fn)
  for _, name in ipairs(redis.call('HKEYS', KEYS[1])) do
    local e = string.sub(name, 1, 2) == 'f:' and get(name)
    if e then fn(name, e) end
  end
end
