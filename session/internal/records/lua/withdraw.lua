-- Removes a secret that a Login never handed out. It deletes the session too, unless another
-- Login has a secret for it.
-- The keys and ARGV[1…3] are described in record.lua.
-- Reply  {'ended'}

local record = read_record()
local others = {}
for _, secret in ipairs(split(record and record.secrets or '')) do
  if secret ~= digest then others[#others + 1] = secret end
end
if #others == 0 then
  delete_session()
else
  redis.call('HSET', KEYS[1], 'secrets', join_latest(others))
end
return {'ended'}
