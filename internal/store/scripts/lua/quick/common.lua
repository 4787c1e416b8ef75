-- The parts in this folder come first in a script, and end it in its usual case: merely
-- defining the functions of the later parts takes longer than all that they do. Any other
-- case falls through, with nothing changed. So does a write of a field on a server without
-- acl_check_cmd, such as Redis 6.2, where a refused expiry cannot be foreseen.

-- Matches a value with a deadline. The rest of its frame begins at AFTER_DEADLINE.
local WITH_DEADLINE, AFTER_DEADLINE = '^\193\1vd%z\13(%d%d%d%d%d%d%d%d%d%d%d%d%d)', 20

-- A value that ends in ms, and whose frame goes on with rest.
local function with_deadline(ms, rest)
  local digits = int(now() + ms)
  return '\193\1vd\0' .. string.char(#digits) .. digits .. rest
end
