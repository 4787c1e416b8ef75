-- This is the fast path of Set for one field. It applies unless a NoExpiry field is replaced, or the
-- hash is seen to have expired fields that need to be removed.
-- Arguments  those of write.lua, with the condition 'always' and a TTL that is not NoExpiry or kept
-- Reply      DONE, or DONE_NATIVELY

if redis.acl_check_cmd then
  local DONE, DONE_NATIVELY = 1, -1
  local layout, if_key_exists, name, ms, raw = ARGV[1], ARGV[3] == '1', ARGV[4], ARGV[7], ARGV[9]

  -- The check raises an error for a command that the server lacks, much sooner than a call would.
  local natively, usual = false, true
  if layout ~= 'f' then
    local known, allowed = pcall(redis.acl_check_cmd, 'HPEXPIRE', KEYS[1], '1', 'FIELDS', '1', 'f')
    natively, usual = known, known and allowed or not known and layout == 'a'
  end

  local key_ttl = redis.call('PTTL', KEYS[1])
  local field_ttl = usual and natively and key_ttl == -1 and redis.call('HPTTL', KEYS[1], 'FIELDS', '1', name)[1]
  local raises_key_ttl = key_ttl ~= -1 and key_ttl < tonumber(ms)
  if key_ttl == -1 then usual = field_ttl and field_ttl ~= -1 end
  if usual and raises_key_ttl then usual = redis.acl_check_cmd('PEXPIRE', KEYS[1], ms) end

  -- One unexpired value satisfies IfKeyExists. If the sample has expired, the full script prunes the hash.
  if usual and (if_key_exists or not natively and key_ttl ~= -2) then
    local sample = field_ttl and field_ttl > 0 and redis.call('HGET', KEYS[1], name) or redis.call('HRANDFIELD', KEYS[1], '1', 'WITHVALUES')[2]
    if not sample then
      usual = false
    elseif string.byte(sample) == 193 and not string.find(sample, '^\193\1v[sFf]') then
      usual = tonumber(string.match(sample, WITH_DEADLINE) or 0) > now()
    end
  end

  if usual then
    if natively then
      redis.call('HSET', KEYS[1], name, raw)
      redis.call('HPEXPIRE', KEYS[1], ms, 'FIELDS', '1', name)
    else
      redis.call('HSET', KEYS[1], name, with_deadline(ms, string.byte(raw) == 193 and string.sub(raw, 4) or '\0' .. raw))
    end
    if raises_key_ttl then redis.call('PEXPIRE', KEYS[1], ms) end
    return natively and DONE_NATIVELY or DONE
  end
end
