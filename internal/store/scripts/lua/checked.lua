-- Comes before the scripts that act on a tagged value or not-found. It hides one that
-- was found invalid, and ends the script at one whose stamp has not been checked.
-- Reply  a brief report of UNCHECKED

do
  local e = get(name, true)
  local kind = kind_of(name, e)
  if e and e.T and (kind == VALUE or kind == NOT_FOUND) then
    if e.T ~= checked_stamp then return report(UNCHECKED, kind, e, true) end
    if not stamp_is_valid then get = function() return nil end end
  end
end
