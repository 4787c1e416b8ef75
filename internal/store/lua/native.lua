-- A part of every hash script but hget.lua: whether the server expires fields itself.
-- ARGV[1]  the layout: 'n' insists that it does, 'a' finds out, 'f' leaves it until it matters.
--
-- Asking inside the script makes the answer true for the very server that runs
-- the write, whatever upgrade or failover came before.

local layout = ARGV[1]

local function unknown(reply)
  if type(reply) ~= 'table' or not reply.err then return false end
  local message = string.lower(reply.err)
  if string.find(message, 'unknown command', 1, true) or string.find(message, 'unknown redis command', 1, true) then
    return true
  end
  error(reply.err, 0)
end

local support = 0 -- 1 yes, -1 no, 0 not asked

-- What HPTTL says of a field, or false on a server without it.
local function field_ttl(name)
  local reply = redis.pcall('HPTTL', KEYS[1], 'FIELDS', '1', name)
  support = unknown(reply) and -1 or 1
  return support == 1 and reply[1]
end

local function native()
  if support == 0 then field_ttl('f') end
  return support == 1
end
