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
local function native()
  if support == 0 then
    support = unknown(redis.pcall('HPTTL', KEYS[1], 'FIELDS', '1', 'f')) and -1 or 1
  end
  return support == 1
end

if layout ~= 'f' and not native() and layout == 'n' then
  return redis.error_reply('NOFIELDEXPIRY on this server')
end
