-- This part follows key.lua in a cache with tags. The keys of tags may be on other Cluster nodes, so
-- a script cannot check an entry's tags. Its caller checks them, and then runs the script again.
-- ARGV[1]  '+' and tag tokens that were found valid, or '-' and tag tokens that were not

TAGGED = true
local checked_tokens, tokens_are_valid = string.sub(ARGV[1], 2), string.sub(ARGV[1], 1, 1) == '+'
