-- Says how large the reply of fetch.lua to the same arguments would be, for named fields.
-- ARGV[3…]  their names
-- Reply     the sum of their lengths

local FIRST_NAME = 3

local size = 0
for i = FIRST_NAME, #ARGV do size = size + redis.call('HSTRLEN', KEYS[1], ARGV[i]) end
return size
