-- The parts in this folder come before all but clock.lua, and end a script in its usual case:
-- merely defining the functions of the later parts takes longer than all that they do.
-- Any other case falls through, with nothing changed.
--
-- They ask acl_check_cmd whether a field can be given its expiry. That raises an error for
-- a command which the server lacks, and is much quicker than being refused the command.
-- A server without it, such as Redis 6.2, always falls through.

-- Matches a value with a deadline. The rest of its frame begins at AFTER_DEADLINE.
local WITH_DEADLINE, AFTER_DEADLINE = '^\193\1vd%z\13(%d%d%d%d%d%d%d%d%d%d%d%d%d)', 20

-- A value that ends in ms, and whose frame goes on with rest.
local function with_deadline(ms, rest)
  local digits = int(now() + ms)
  return '\193\1vd\0' .. string.char(#digits) .. digits .. rest
end

-- 'n' if a field is to be written natively, 'f' for the fallback, or false if it cannot be.
local function form()
  if not (redis.acl_check_cmd and redis.acl_check_cmd('PEXPIRE', KEYS[1], '1')) then return false end
  if ARGV[1] == 'f' then return 'f' end
  local known, allowed = pcall(redis.acl_check_cmd, 'HPEXPIRE', KEYS[1], '1', 'FIELDS', '1', 'f')
  if known then return allowed and 'n' end
  return ARGV[1] == 'a' and 'f'
end
