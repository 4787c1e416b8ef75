-- Set of one field, where no NoExpiry field is replaced and nothing is seen to need pruning.
-- Arguments  those of write.lua, with the condition 'always' and a life that is not NoExpiry or kept
-- Reply      DONE, in a report if that tells of field expiry

local written_as = form()
if written_as then
  local must_be_live, name, ms, raw = ARGV[3] == '1', ARGV[4], ARGV[7], ARGV[9]
  local natively, key_ttl = written_as == 'n', redis.call('PTTL', KEYS[1])
  local usual = key_ttl ~= -1 or natively and redis.call('HPTTL', KEYS[1], 'FIELDS', '1', name)[1] ~= -1

  -- A live value shows that the hash is live. An expired one starts the pruning.
  if usual and (must_be_live or not natively and key_ttl ~= -2) then
    local sample = redis.call('HRANDFIELD', KEYS[1], '1', 'WITHVALUES')[2]
    local deadline = sample and string.match(sample, WITH_DEADLINE)
    if deadline then
      usual = tonumber(deadline) > now()
    else
      usual = sample and (string.byte(sample) ~= 193 or string.sub(sample, 1, 4) == '\193\1vs')
    end
  end

  if usual then
    if natively then
      redis.call('HSET', KEYS[1], name, raw)
      redis.call('HPEXPIRE', KEYS[1], ms, 'FIELDS', '1', name)
    else
      redis.call('HSET', KEYS[1], name, with_deadline(ms, string.byte(raw) == 193 and string.sub(raw, 4) or '\0' .. raw))
    end
    local key_must_cover = key_ttl >= 0 or not natively
    if key_must_cover and key_ttl < tonumber(ms) then redis.call('PEXPIRE', KEYS[1], ms) end
    local DONE, HAS_FIELD_EXPIRY, ABSENT = 1, 1, 0
    return natively and {DONE, HAS_FIELD_EXPIRY, ABSENT} or DONE
  end
end
