-- A part of the scripts that act on what an entry is. Their own arguments follow these.
-- ARGV[2]  the cache's schema
-- ARGV[3]  '1' if the hash must be live
-- ARGV[4]  the field's name
-- Reply    an Outcome of package store, alone or in a report

local schema, must_be_live, name = ARGV[2], ARGV[3] == '1', ARGV[4]

local ABSENT, VALUE, STALE, LEASE, NOT_FOUND, FOREIGN, HELD = 0, 1, 2, 3, 4, 5, 6 -- Kind
local REFUSED, DONE, DEAD, UNCHECKED = 0, 1, 2, 3 -- Outcome
local NO_REFRESH, REFRESHING, PAUSED = 0, 1, 2 -- Refresh

local function kind_of(field, e)
  if not e then return ABSENT end
  if e.kind == 'l' then return LEASE end
  if e.kind == 'h' then return HELD end
  if e.kind == '!' then return VALUE end -- and an undecodable one
  if e.kind == '?' or (e.s or '') ~= schema or e.tagged ~= TAGGED then return FOREIGN end
  if e.kind == 'n' then return NOT_FOUND end
  return e.w and life(field, e) <= 0 and STALE or VALUE
end

local function dead() return must_be_live and not live() end

local function refresh_of(e)
  if not e.r or e.r <= now() then return NO_REFRESH end
  return e.t and REFRESHING or PAUSED
end

-- {outcome, support, kind}, and if e is given {…, bytes, life, refresh, brief}.
-- A brief report has the frame without the payload.
local function report(outcome, kind, e, brief)
  if not e then return {outcome, support, kind or ABSENT} end
  local ms = life(name, e)
  return {outcome, support, kind, brief and string.sub(e.raw, 1, e.at - 1) or e.raw, ms, refresh_of(e), brief and 1 or 0}
end

-- As entry.Digest.
local function digest(e) return redis.sha1hex((e.t or '') .. (e.T or '') .. string.sub(e.raw, e.at)) end

-- Puts a lease beside a stale value. The key would take the lease with it when the stale
-- window ends, so the window and the key's TTL grow together, which leaves the value's age as it is.
local function lease_beside(e, token, ms)
  local left = life(name, e)
  if e.w and left + e.w < ms then set(e, 'w', ms - left) end
  set(e, 't', token)
  set(e, 'r', now() + ms)
  put({{name = name, entry = e, life = left}})
end

-- Stops a running load or refresh from storing its result.
local function revoke(e)
  if e and e.kind == 'l' then
    drop({name})
  elseif e and e.t then
    set(e, 't', nil)
    set(e, 'r', nil)
    put({{name = name, entry = e, life = life(name, e)}})
  end
end
