-- This part finds out whether the server can expire hash fields. Every hash script except hget.lua
-- includes it.
--
-- ARGV[1] is the layout: 'n' requires field expiry, 'a' checks for it at once, and 'f' checks only
-- when the answer matters.
--
-- The check is inside the script so that the answer is about the server that runs the write, even
-- after an upgrade or a failover.

local layout = ARGV[1]

-- Reports whether the reply of a protected call says that the server lacks the command. It raises any
-- other error.
local function is_unknown_command(reply)
  if type(reply) ~= 'table' or not reply.err then return false end
  local message = string.lower(reply.err)
  if string.find(message, 'unknown command', 1, true) or string.find(message, 'unknown redis command', 1, true) then
    return true
  end
  error(reply.err, 0)
end

-- This is 1 if the server can expire fields, -1 if it cannot, and 0 until the script has checked.
local field_expiry = 0

-- Reports whether the server can expire fields.
local function native()
  if field_expiry == 0 then
    field_expiry = is_unknown_command(redis.pcall('HPTTL', KEYS[1], 'FIELDS', '1', 'f')) and -1 or 1
  end
  return field_expiry == 1
end

if layout ~= 'f' and not native() and layout == 'n' then
  return redis.error_reply('NOFIELDEXPIRY on this server')
end
