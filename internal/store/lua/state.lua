-- A part of the scripts that act on what an entry is.
-- ARGV[2]  the cache's schema
-- ARGV[3]  '1' if the hash must be live
-- ARGV[4]  the field's name
-- Reply    a State of package store: alone, or as made by report

local ABSENT, VALUE, STALE, LEASE, NOT_FOUND, FOREIGN, DONE, DEAD = 0, 1, 2, 3, 4, 5, 6, 7
local name = ARGV[4]

local function state(field, e)
  if not e then return ABSENT end
  if e.kind == 'l' then return LEASE end
  if e.kind == '!' then return VALUE end -- and an undecodable one
  if e.kind == '?' or (e.s or '') ~= ARGV[2] then return FOREIGN end
  if e.kind == 'n' then return NOT_FOUND end
  return e.w and life(field, e) <= 0 and STALE or VALUE
end

local function dead() return ARGV[3] == '1' and not live() end

-- Whether a refresh is running, or failed a moment ago.
local function held(e) return e.r and e.r > now() end

-- {state, support, bytes, life, held}
local function report(s, e, brief)
  if not e then return {s, support} end
  local ms = life(name, e)
  return {s, support, brief and '' or e.raw, ms, held(e) and 1 or 0}
end

-- As entry.Digest.
local function digest(e) return redis.sha1hex((e.t or '') .. string.sub(e.raw, e.at)) end

-- Stops a running load or refresh from storing its result.
local function revoke(field, e)
  if e and e.kind == 'l' then
    drop({field})
  elseif e and e.t then
    set(e, 't', nil)
    set(e, 'r', nil)
    put({{name = field, entry = e, life = life(field, e)}})
  end
end
