-- Deletes fields of a hash.
-- ARGV[2…]  their names
-- Reply     1

local names = {}
for i = 2, #ARGV do names[i - 1] = ARGV[i] end
drop(names)
return 1
