-- This part is shared by the scripts that depend on an entry's state. Their own arguments follow these.
-- KEYS[1]  the entry's key, or its hash
-- ARGV[1]  the layout for native.lua, or the checked tag tokens for tagged.lua
-- ARGV[2]  the cache's schema
-- ARGV[3]  '1' if the hash must have an unexpired value
-- ARGV[4]  the field's name
-- Reply    a Status of package store, alone or in a report

local schema, if_key_exists, name = ARGV[2], ARGV[3] == '1', ARGV[4]

-- These three lines repeat the constants of the types State, Status and Refresh in package store.
local ABSENT, VALUE, STALE, LEASE, NOT_FOUND, OTHER_SCHEMA, HELD = 0, 1, 2, 3, 4, 5, 6
local REFUSED, DONE, HASH_MISSING, UNCHECKED = 0, 1, 2, 3
local NO_REFRESH, REFRESHING, PAUSED = 0, 1, 2

local function state_of(field, e)
  if not e then return ABSENT end
  if e.kind == 'l' then return LEASE end
  if e.kind == 'h' then return HELD end
  if e.kind == '!' then return VALUE end -- It is malformed, which the caller will notice.
  if e.kind == '?' or (e.s or '') ~= schema or e.tagged ~= TAGGED then return OTHER_SCHEMA end
  if e.kind == 'n' then return NOT_FOUND end
  return e.w and remaining_ttl(field, e) <= 0 and STALE or VALUE
end

local function hash_missing() return if_key_exists and not has_value() end

local function refresh_of(e)
  if not e.r or e.r <= now() then return NO_REFRESH end
  return e.t and REFRESHING or PAUSED
end

-- Returns {status, field_expiry, state}. If e is given, {bytes, TTL, refresh, header_only} follow.
local function report(status, state, e, header_only)
  if not e then return {status, field_expiry, state or ABSENT} end
  local ms = remaining_ttl(name, e)
  return {status, field_expiry, state, header_only and string.sub(e.raw, 1, e.at - 1) or e.raw, ms, refresh_of(e), header_only and 1 or 0}
end

-- Computes the same digest as entry.Digest in Go.
local function digest(e) return redis.sha1hex((e.t or '') .. (e.T or '') .. string.sub(e.raw, e.at)) end

-- Puts a lease beside a stale value. The lease would expire with the key at the end of the stale
-- window. So the window and the key's TTL are extended by the same amount, which keeps the value's age.
local function lease_beside(e, token, ms)
  local left = remaining_ttl(name, e)
  if e.w and left + e.w < ms then set_attribute(e, 'w', ms - left) end
  set_attribute(e, 't', token)
  set_attribute(e, 'r', now() + ms)
  put({{name = name, entry = e, ttl = left}})
end

-- Stops a running load or refresh from storing its result.
local function revoke(e)
  if e and e.kind == 'l' then
    drop({name})
  elseif e and e.t then
    set_attribute(e, 't', nil)
    set_attribute(e, 'r', nil)
    put({{name = name, entry = e, ttl = remaining_ttl(name, e)}})
  end
end
