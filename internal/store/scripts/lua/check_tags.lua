-- This part comes before the scripts that act on a value or a cached ErrNotFound with tags. It ends
-- the script if the caller has not checked the entry's tags, and hides the entry if they are invalid.
-- Reply  a report of UNCHECKED, with the entry's header

do
  local e = get(name, true)
  local state = state_of(name, e)
  if e and e.T and (state == VALUE or state == NOT_FOUND) then
    if e.T ~= checked_tokens then return report(UNCHECKED, state, e, true) end
    if not tokens_are_valid then get = function() return nil end end
  end
end
