-- A part of the scripts of a cache with tags, after key.lua. The keys of tags may be on
-- other Cluster nodes, so a script cannot check a stamp. Its caller does, and calls again.
-- ARGV[1]  '+' and a stamp that was found valid, or '-' and one that was not

TAGGED = true
local checked_stamp, stamp_is_valid = string.sub(ARGV[1], 2), string.sub(ARGV[1], 1, 1) == '+'
