-- Set of one field, where no NoExpiry field is replaced and nothing is to be pruned.
-- Arguments  those of write.lua, with the condition 'always' and a life that is not NoExpiry or kept
-- Reply      a report of DONE

if redis.acl_check_cmd and redis.acl_check_cmd('PEXPIRE', KEYS[1], '1') then
  local must_be_live, name, ms, raw = ARGV[3] == '1', ARGV[4], ARGV[7], ARGV[9]
  local key_ttl = redis.call('PTTL', KEYS[1])
  local own_ttl = layout ~= 'f' and field_ttl(name)
  local usual
  if own_ttl then
    usual = own_ttl ~= -1 and redis.acl_check_cmd('HPEXPIRE', KEYS[1], '1', 'FIELDS', '1', 'f')
  else
    usual = layout ~= 'n' and key_ttl ~= -1
  end

  -- One sample shows a live value, and in the fallback whether fields have expired.
  local live = not must_be_live
  if usual and key_ttl ~= -2 and (must_be_live or not own_ttl) then
    local sample = redis.call('HRANDFIELD', KEYS[1], own_ttl and '1' or '4', 'WITHVALUES')
    for i = 2, #sample, 2 do
      local deadline = string.match(sample[i], WITH_DEADLINE)
      if deadline and tonumber(deadline) > now() or string.byte(sample[i]) ~= 193 or string.sub(sample[i], 1, 4) == '\193\1vs' then
        live = true
      else
        usual = false
      end
    end
  end

  if usual and live then
    if own_ttl then
      redis.call('HSET', KEYS[1], name, raw)
      redis.call('HPEXPIRE', KEYS[1], ms, 'FIELDS', '1', name)
    else
      redis.call('HSET', KEYS[1], name, with_deadline(ms, string.byte(raw) == 193 and string.sub(raw, 4) or '\0' .. raw))
    end
    local needs_cover = key_ttl >= 0 or not own_ttl
    if needs_cover and key_ttl < tonumber(ms) then redis.call('PEXPIRE', KEYS[1], ms) end
    return {1, support, 0}
  end
end
