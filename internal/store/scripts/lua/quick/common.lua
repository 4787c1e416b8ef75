-- The parts in this folder are fast paths. They come first in a script, and end it in the usual case,
-- because merely defining the functions of the later parts takes longer than the work itself. In any
-- other case they change nothing, and the full script runs. That includes every write of a field on a
-- server without acl_check_cmd, such as Redis 6.2, where we cannot know that the expiry is allowed.

-- Matches a value with a deadline. The rest of its header begins at AFTER_DEADLINE.
local WITH_DEADLINE, AFTER_DEADLINE = '^\193\1vd%z\13(%d%d%d%d%d%d%d%d%d%d%d%d%d)', 20

-- Returns the bytes of a value that expires in ms. rest is what follows the deadline.
local function with_deadline(ms, rest)
  local digits = int(now() + ms)
  return '\193\1vd\0' .. string.char(#digits) .. digits .. rest
end
