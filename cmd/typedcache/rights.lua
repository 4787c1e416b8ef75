-- This script reports which commands the user may run, without running any of them. It has no keys.
-- ARGV[1]   the key that KEY stands for
-- ARGV[2…]  the commands, each with its arguments
-- Reply     for each, 'allowed', 'denied', 'missing', or 'unknown' if the server cannot say

local key = ARGV[1]

local answers = {}
for i = 2, #ARGV do
  local words = {}
  for word in string.gmatch(ARGV[i], '%S+') do words[#words + 1] = word == 'KEY' and key or word end
  local answer = 'unknown'
  if redis.acl_check_cmd then
    local exists, allowed = pcall(redis.acl_check_cmd, unpack(words))
    answer = not exists and 'missing' or allowed and 'allowed' or 'denied'
  end
  answers[i - 1] = answer
end
return answers
